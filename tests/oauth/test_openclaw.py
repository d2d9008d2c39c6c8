"""OpenClaw's stores. `tests/interop/test_oauth_openclaw.py` has the real program use them."""

import json
import time
from pathlib import Path

import pytest

from clawspan.v1 import oauth_pb2 as pb
from clawspan_common.errors import FailedPrecondition, NotFound
from clawspan_common.origin import here
from clawspan_oauth.openclaw.sessions import store_key
from tests.oauth.openclaw_state import put_row, session

AGENT = "agents/main/agent"


@pytest.fixture
def state(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    return Path.home() / ".openclaw"


def save_session(state, docs, stored):
    put_row(state / "state/openclaw.sqlite", "mcp_oauth_stores", store_key(docs.target), stored)


def retire(state, docs, text):
    path = state / "mcp-oauth" / f"{store_key(docs.target)}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


async def import_retired(docs):
    request = pb.ImportRetiredLoginsRequest(targets=[docs.target], origin=here())
    (result,) = (await docs.rpc.ImportRetiredLogins(request)).logins
    return result


def profiles(**changes):
    profile = {"type": "oauth", "provider": "acme", "access": "current", "refresh": "theirs"}
    return {"profiles": {"acme:mcp": profile | {"expires": time.time() * 1000 + 9e5} | changes}}


@pytest.fixture
async def by_profile(replicas, provider):
    return await replicas.login(provider, auth_profile_id="acme:mcp", agent_folder=str(AGENT))


async def test_a_profile_is_found_where_openclaw_looks_in_its_order(state, by_profile):
    (state / AGENT).mkdir(parents=True)
    (state / AGENT / "auth-profiles.json").write_text(json.dumps(profiles(access="file")))
    assert await by_profile.token() == "file"
    shared = state / "state/openclaw.sqlite"
    put_row(shared, "config_machine_state", "authProfiles.store", profiles(access="shared"))
    assert await by_profile.token() == "shared"
    put_row(state / AGENT / "openclaw-agent.sqlite", "auth_profile_store", "primary", profiles())
    assert await by_profile.token() == "current"
    assert (await by_profile.status()).state == "authorized"


@pytest.mark.parametrize(
    ("own", "shared", "adopted"),
    [
        ({}, {"email": "ann@example.com"}, True),
        ({"email": "Ann@example.com"}, {"email": "ann@example.com"}, True),
        ({"accountId": "1", "email": "a"}, {"accountId": "1", "email": "b"}, True),
        ({"accountId": "1", "email": "a"}, {"accountId": "2", "email": "a"}, False),
        ({"email": "ann@example.com"}, {}, False),
        ({}, {"provider": "other"}, False),
        ({}, {"access": 5}, False),
    ],
)
async def test_an_agents_stale_copy_yields_to_the_shared_profile_of_the_same_account(
    state, by_profile, own, shared, adopted
):
    stale, fresh = profiles(access="stale", expires=1, **own), profiles(**shared)
    put_row(state / AGENT / "openclaw-agent.sqlite", "auth_profile_store", "primary", stale)
    put_row(state / "state/openclaw.sqlite", "config_machine_state", "authProfiles.store", fresh)
    if adopted:
        assert await by_profile.token() == "current"
    else:
        with pytest.raises(FailedPrecondition, match="has expired"):
            await by_profile.token()


@pytest.mark.parametrize(
    ("store", "rejected", "said"),
    [
        (profiles(expires=1), "", "has expired.*`openclaw mcp probe docs`.*--provider acme"),
        (profiles(), "current", "was rejected.*only OpenClaw may refresh"),
        (profiles(type="api_key"), "", "its type is api_key"),
        (profiles(access=5), "", "malformed"),
        ({"profiles": {}}, "", "none of that id"),
        (None, "", "host has no OpenClaw auth profiles"),
    ],
)
async def test_a_profile_that_cannot_be_used_says_why_and_is_never_redeemed(
    state, by_profile, provider, store, rejected, said
):
    if store:
        put_row(state / AGENT / "openclaw-agent.sqlite", "auth_profile_store", "primary", store)
    with pytest.raises(FailedPrecondition, match=said):
        await by_profile.token(rejected)
    assert provider.requests == []


@pytest.mark.parametrize("dropped", ["", "discoveryState", "tokenExpiresAt"])
async def test_a_retired_file_becomes_a_login_that_refreshes(state, docs, provider, dropped):
    stored = {key: value for key, value in session(provider).items() if key != dropped}
    path = retire(state, docs, "\ufeff" + json.dumps(stored) + "\r\n")
    assert (await docs.status()).retired_login
    assert (await import_retired(docs)).imported and not path.exists()
    assert (await docs.status()).expires_at == pytest.approx(time.time() * 1000 + 3.6e6, abs=6e4)
    assert provider.holder(await docs.token(rejected=await docs.token()))[0] == "carol"


@pytest.mark.parametrize("since", ["our login", "our logout", "their login", "their logout"])
async def test_whatever_happened_since_beats_a_retired_file(state, docs, provider, since):
    path = retire(state, docs, json.dumps(session(provider)))
    if since.startswith("our"):
        await (docs.log_in() if since == "our login" else docs.logout())
    else:
        cleared = {"credentialState": "cleared"}
        save_session(state, docs, session(provider) if since == "their login" else cleared)
    before = await docs.status()
    assert not before.retired_login and not (await import_retired(docs)).imported
    assert path.exists() and await docs.status() == before


@pytest.mark.parametrize("text", ["{", "[]", "{}", '{"tokens": {"access_token": "a\\nb"}}'])
async def test_a_broken_retired_file_is_named_and_left(state, docs, text):
    path = retire(state, docs, text)
    result = await import_retired(docs)
    assert not result.imported and str(path) in result.message and path.exists()


async def test_tokens_from_another_provider_are_not_sent_to_the_present_one(state, docs, provider):
    stored = session(provider) | {"tokensAuthorizationServerUrl": "https://former.example"}
    retire(state, docs, json.dumps(stored))
    await import_retired(docs)
    with pytest.raises(FailedPrecondition, match="moved to another provider"):
        await docs.token(rejected=await docs.token())
    assert not provider.sent_to("/token")


async def test_without_its_cli_openclaws_login_is_taken_with_a_warning(state, docs, provider):
    with pytest.raises(NotFound, match="holds no login"):
        await docs.start(from_openclaw=True)
    save_session(state, docs, session(provider))
    status = await docs.status()
    assert status.openclaw_login and "--from-openclaw" in status.problem
    options = pb.LoginOptions(from_openclaw=True)
    started = await docs.rpc.StartLogin(
        pb.StartLoginRequest(target=docs.target, options=options, origin=here())
    )
    assert "`openclaw mcp logout docs`" in started.warnings[0]
    assert await docs.account() == "carol"
    assert "not on PATH" in (await docs.logout()).warnings[0]


async def test_a_login_that_openclaw_does_not_let_go_of_is_not_taken(
    state, docs, provider, tmp_path
):
    (tmp_path / "openclaw").write_text("#!/bin/sh\nexit 3\n")
    (tmp_path / "openclaw").chmod(0o700)
    save_session(state, docs, session(provider))
    with pytest.raises(FailedPrecondition, match="exited with 3"):
        await docs.start(from_openclaw=True)
    assert not (await docs.status()).has_tokens
