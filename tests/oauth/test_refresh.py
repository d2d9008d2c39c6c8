"""Replicas in one process. `tests/faults/test_oauth_refresh.py` kills and pauses real ones."""

import asyncio
import time

import pytest
from msgspec.structs import replace

from clawspan_common.errors import FailedPrecondition, Unavailable
from clawspan_oauth.logins import refresher
from clawspan_oauth.logins.book import PREFIX, Book
from clawspan_oauth.logins.state import Grant, Login, Outage, Step, next_step
from clawspan_oauth.provider import deadlines
from clawspan_oauth.vault.keyring import Keyring
from clawspan_oauth.vault.sealed import SealedRecords
from tests.oauth.replicas import LoginClient
from tests.support.oidc_site import reply
from tests.support.waiting import GUARD, eventually


@pytest.fixture
def skip_ahead(monkeypatch):
    """Moves the wall clock, which the mock provider shares."""
    real = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: real() + seconds)


@pytest.mark.parametrize(
    ("now", "changes", "rejected", "step"),
    [
        (0, {}, "", Step.SERVE),
        (3299, {}, "older", Step.SERVE),
        (3301, {}, "", Step.REFRESH_AHEAD),
        (3596, {}, "", Step.REFRESH),
        (0, {}, "token", Step.REFRESH),
        (3596, {"outage": Outage("down", 1, 3800)}, "", Step.SERVE),
        (3601, {"outage": Outage("down", 1, 3800)}, "", Step.FAIL),
        (0, {"outage": Outage("down", 1, 3800)}, "token", Step.REFRESH),
        (4001, {"outage": Outage("down", 1, 4000)}, "", Step.REFRESH),
        (3596, {"refusal": "no"}, "", Step.SERVE),
        (0, {"refusal": "no"}, "token", Step.FAIL),
    ],
)
def test_what_a_caller_gets_follows_from_the_login_and_the_time(now, changes, rejected, step):
    times = {"issued_at": 0, "expires_at": 3600}
    grant = Grant(access_token="token", refresh_token="r", authorization_server={}, **times)
    assert next_step(Login(grant=grant, **changes), rejected, now) is step


@pytest.mark.parametrize("cause", ["expired", "rejected"])
async def test_a_crowd_causes_one_redemption(on_both_stores, replicas, provider, skip_ahead, cause):
    crowd = [await replicas.login(provider) for _ in range(4)]
    old = await crowd[0].log_in()
    if cause == "expired":
        skip_ahead(3601)
    asking = (each.token(old if cause == "rejected" else "") for each in crowd * 50)
    (new,) = set(await asyncio.gather(*asking))
    assert new != old and provider.holder(new)
    assert provider.refreshes == [200]


async def test_near_expiry_callers_get_the_old_token_while_it_is_refreshed(
    docs, provider, skip_ahead
):
    old, gate = await docs.log_in(), provider.gate(after_rotation=False)
    skip_ahead(3400)
    assert await docs.token() == old
    await asyncio.to_thread(gate.wait)
    assert await docs.token() == old
    gate.open()

    async def renewed():
        return await docs.token() != old

    await eventually(renewed)
    assert provider.refreshes == [200]


async def test_new_tokens_are_stored_although_the_caller_cancels_and_the_service_stops(
    on_both_stores, docs, replicas, provider
):
    old, gate = await docs.log_in(), provider.gate(after_rotation=True)
    asking = asyncio.create_task(docs.token(old))
    await asyncio.to_thread(gate.wait)
    asking.cancel()
    asyncio.get_running_loop().call_later(0.05, gate.open)
    await replicas.aclose()
    restarted = await replicas.login(provider)
    new = await restarted.token()
    assert new != old and provider.holder(await restarted.token(new))
    assert provider.refreshes == [200, 200]


async def test_a_logout_that_races_a_refresh_ends_the_new_tokens(
    on_both_stores, docs, replicas, provider
):
    old, gate = await docs.log_in(), provider.gate(after_rotation=True)
    other = await replicas.login(provider)
    asking = asyncio.create_task(docs.token(old))
    await asyncio.to_thread(gate.wait)
    asyncio.get_running_loop().call_later(0.05, gate.open)
    assert (await other.logout()).revoked
    await asyncio.gather(asking, return_exceptions=True)
    assert not any(map(provider.holder, provider.issued))
    with pytest.raises(FailedPrecondition, match="needs a login"):
        await docs.token()


@pytest.mark.parametrize("answer", [reply(500), reply(429), reply(403), (200, [], b"<html>")])
async def test_a_failing_provider_costs_no_tokens_and_is_left_in_peace(
    docs, provider, skip_ahead, monkeypatch, answer
):
    old, now = await docs.log_in(), time.time()
    monkeypatch.setattr(time, "time", lambda: now)  # Else a stall would end the pause of 1 s.
    provider.overrides["/token"] = answer
    for _ in range(3):
        with pytest.raises(Unavailable, match="login is kept"):
            await docs.token(old)
    assert len(provider.sent_to("/token")) == 2
    assert (await docs.token(), (await docs.status()).state) == (old, "authorized")
    provider.overrides.clear()
    skip_ahead(2)
    assert provider.holder(await docs.token(old))


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (reply(200, {"error": "bad_refresh_token"}), "bad_refresh_token"),  # GitHub
        (reply(400, {"error": "invalid_request"}), "invalid_request"),  # Databricks
        (reply(400, {"error_code": "refresh_token_not_found"}), "HTTP 400"),  # Supabase
    ],
)
async def test_a_refusal_in_other_words_asks_for_a_login_but_costs_no_tokens(
    docs, provider, skip_ahead, answer, said
):
    old = await docs.log_in()
    provider.overrides["/token"] = answer
    for _ in range(2):
        with pytest.raises(FailedPrecondition, match=f"new login.*{said}.*`clawspan login docs`"):
            await docs.token(old)
    assert (await docs.token(), (await docs.status()).state) == (old, "requires-authorization")
    provider.overrides.clear()
    skip_ahead(31)
    assert provider.holder(await docs.token(old))
    assert (await docs.status()).state == "authorized"


async def test_a_provider_that_times_out_costs_no_tokens(docs, provider, skip_ahead, monkeypatch):
    old, gate = await docs.log_in(), provider.gate(after_rotation=False)
    asking = asyncio.create_task(docs.token(old))
    await asyncio.to_thread(gate.wait)
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="did not answer"):
        patch.setattr(deadlines, "TICK", 0)
        await asking
    skip_ahead(2)
    assert provider.holder(await docs.token(old))


async def test_invalid_grant_means_log_in_again_and_is_not_retried(docs, provider):
    old = await docs.log_in()
    provider.end_grants()
    for _ in range(2):
        with pytest.raises(FailedPrecondition, match=r"invalid_grant.*`clawspan login docs`"):
            await docs.token(old)
    assert provider.refreshes == [400]
    assert (await docs.status()).state == "requires-authorization"


async def test_a_restart_forgets_neither_expiry_nor_token_endpoint(
    on_both_stores, docs, replicas, provider, skip_ahead
):
    old, expires_at = await docs.log_in(), (await docs.status()).expires_at
    await replicas.aclose()
    restarted = await replicas.login(provider)
    assert (await restarted.status()).expires_at == expires_at
    provider.requests.clear()
    skip_ahead(3601)
    assert await restarted.token() != old
    assert [request.path for request in provider.requests] == ["/token"]
    assert provider.requests[0].form["resource"] == provider.mcp_url


async def test_a_refresh_token_that_is_not_rotated_is_kept(docs, provider):
    old = await docs.log_in()
    provider.overrides["/token"] = reply(200, {"access_token": "second"})
    assert await docs.token(old) == "second"
    provider.overrides.clear()
    assert provider.holder(await docs.token("second"))


@pytest.mark.parametrize("cause", ["expired", "rejected"])
async def test_without_a_refresh_token_the_end_of_the_token_asks_for_a_login(
    docs, provider, skip_ahead, cause
):
    provider.issues_refresh_tokens = False
    old = await docs.log_in()
    skip_ahead(3601 if cause == "expired" else 0)
    with pytest.raises(FailedPrecondition, match=cause):
        await docs.token(old if cause == "rejected" else "")
    assert (await docs.status()).state == "requires-authorization"


async def test_a_dead_holder_is_waited_out_although_the_clock_was_set_back(
    replicas, provider, skip_ahead, monkeypatch
):
    context = await replicas.start()
    docs, book = (
        LoginClient(context.peers, provider),
        Book(SealedRecords(context.store, Keyring(replicated=False))),
    )
    old = await docs.log_in()
    (key,) = await book.scan(PREFIX)
    await book.update(key, lambda login: replace(login, redeeming=1))
    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() - 3600 * 10**9)
    skip_ahead(-3600)
    monkeypatch.setattr(deadlines, "REQUEST", 1.0)
    monkeypatch.setattr(refresher, "LAST_CALL", 0)
    async with asyncio.timeout(GUARD):
        assert await docs.token(rejected=old) != old
    assert provider.refreshes == [200]
