"""Separate processes against the real `oidc-provider`."""

import asyncio

import pytest

from clawspan_common.rpc.endpoints import Endpoint
from clawspan_common.rpc.peers import Peers
from tests.oauth.replicas import LoginClient
from tests.support.machine import ROOT_TOKEN
from tests.support.oidc import OidcProvider
from tests.support.oidc_site import CLIENT_ID, CLIENT_SECRET, authorization_url
from tests.support.waiting import GUARD, eventually, until

KEY = {"CLAWSPAN_SECRET_KEY": "a-key-for-tests-0123456789abcdef"}


@pytest.fixture
def provider():
    with OidcProvider() as provider:
        yield provider


async def test_two_replicas_share_a_login_and_200_callers_cause_one_redemption(
    machine, provider, store_env
):
    addresses = [machine.serve("oauth", env=store_env | KEY).address for _ in range(2)]
    peers = [Peers(lambda name, at=at: Endpoint(name, at, ROOT_TOKEN)) for at in addresses]
    first, second = (LoginClient(each, provider) for each in peers)
    provider.access_ttl = 2
    await second.finish(provider.approve(await first.start()))
    provider.access_ttl, (expired, _) = 3600, provider.issued
    await eventually(lambda: not provider.holder(expired))
    callers = (replica.token(rejected=expired) for replica in [first, second] * 100)
    (token,) = set(await asyncio.gather(*callers))
    assert provider.holder(token)[0] == "alice" and provider.refreshes == [200]
    assert (await first.logout()).revoked and not provider.holder(token)
    for each in peers:
        await each.close()


def test_commands_that_run_at_once_on_sqlite_cause_one_redemption(machine, provider):
    machine.write_config({"mcp": {"servers": {"docs": provider.entry()}}})
    provider.access_ttl = 1
    provider.log_in(machine, "docs")
    provider.access_ttl = 3600
    until(lambda: not provider.holder(provider.issued[0]))
    probes = [machine.spawn("probe", "docs", "--json") for _ in range(6)]
    assert all(b"docs__whoami" in probe.communicate(timeout=3 * GUARD)[0] for probe in probes)
    assert provider.refreshes == [200]


def test_a_pre_registered_client_logs_in_steps_up_and_works_unattended(machine, provider):
    machine.write_config({"mcp": {"servers": {"docs": provider.entry()}}})
    (machine.root / "secret").write_text(CLIENT_SECRET)
    started = machine.run(
        "login", "docs", "--client-id", CLIENT_ID, "--client-secret-file", "secret"
    )
    machine.run("login", "docs", "--code", provider.approve(authorization_url(started.stdout)))
    assert "more scope" in machine.run("call", "docs", "write", check=False).stderr
    provider.log_in(machine, "docs")
    assert machine.run("call", "docs", "write").stdout.strip() == "alice"
    machine.run("login", "docs", "--client-credentials")
    assert machine.run("call", "docs", "whoami").stdout.strip() == CLIENT_ID
    assert not provider.sent_to("/reg")
