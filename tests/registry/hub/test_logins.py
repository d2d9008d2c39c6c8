"""Servers that need OAuth or a named secret."""

import json

import pytest

from tests.oauth.openclaw_state import put_row
from tests.registry.hub.test_commands import hub, save
from tests.support.oidc_mock import MockProvider
from tests.support.upstream import entry


def test_a_rejected_token_is_refreshed_once_and_a_lost_login_names_the_command(machine):
    with MockProvider() as provider:
        save(machine, docs=provider.entry() | {"headers": {"Authorization": "Bearer static"}})
        assert hub(machine).request("tools/list") == {"tools": []}
        provider.log_in(machine, "docs")
        client = hub(machine)
        client.call("docs__whoami")
        provider.drop_access_tokens()
        assert client.call("docs__whoami")["content"][0]["text"] == "alice"
        assert provider.refreshes == [200]
        assert "clawspan login docs" in client.error("docs__write")
        provider.end_grants()
        for _ in range(4):  # More often than would pause a failing server.
            assert "clawspan login docs" in client.error("docs__whoami")
        assert not any("static" in json.dumps(dict(r.headers)) for r in provider.requests)


def test_a_named_secret_reaches_the_child_and_no_message(machine):
    env = {"env": {"PLAIN": "${secret:key}"}}
    save(machine, s=entry() | env, loud={"command": "sh", "args": ["-c", "echo $PLAIN >&2"]} | env)
    assert "key" in machine.run("call", "s", "about", check=False).stderr
    machine.run("secret", "set", "key", input="hush-hush")
    assert machine.json("call", "s", "about")["structuredContent"]["env"]["PLAIN"] == "hush-hush"
    assert machine.run("call", "loud", check=False).stderr.endswith("ends: ***\n")


@pytest.mark.parametrize(
    ("agents", "agent", "env", "folder"),
    [
        ({}, "", {}, "agents/main/agent"),
        ({"entries": {"Solo": {}}}, "", {}, "agents/solo/agent"),
        ({"list": [{"id": "a"}, {"id": "b", "default": True}]}, "", {}, "agents/b/agent"),
        ({"defaults": {"systemAgent": {"agentId": "ops"}}}, "", {}, "agents/ops/agent"),
        ({"entries": {"a": {"agentDir": "~/own"}, "b": {}}}, "A", {}, "own"),
        ({}, "", {"OPENCLAW_AGENT_DIR": "~/chosen"}, "chosen"),
        ({}, "../b", {"OPENCLAW_AGENT_DIR": "~/chosen"}, "agents/-b/agent"),
    ],
)
async def test_an_auth_profile_is_that_of_the_chosen_or_the_default_agent(
    rig, agents, agent, env, folder
):
    with MockProvider() as provider:
        profile = {"type": "oauth", "access": provider.issue("carol")["access_token"]}
        database = rig.folder / folder / "openclaw-agent.sqlite"
        put_row(database, "auth_profile_store", "primary", {"profiles": {"acme": profile}})
        rig.save({"docs": provider.entry(authProfileId="acme")}, agents=agents)
        origin = rig.origin(OPENCLAW_STATE_DIR=str(rig.folder), **env)
        client = await rig.connect(agent=agent, origin=origin)
        assert (await client.call("docs__whoami"))["content"][0]["text"] == "carol"


def test_a_catalog_that_quotes_a_secret_is_not_stored(machine):
    machine.run("secret", "set", "key", input="hush-hush")
    tool = {"name": "echo", "description": "Reads db://${secret:key}@host"}
    save(machine, s=entry(tools=[tool]), plain=entry(instructions="in the clear"))
    for name in ("s", "plain"):
        machine.run("call", name, "echo")
    stored = b"".join(path.read_bytes() for path in machine.state.glob("registry.sqlite*"))
    assert b"in the clear" in stored and b"hush-hush" not in stored
