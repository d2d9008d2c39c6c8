import json
import socket

import pytest

from clawspan_cli.simulated.driver import SimulatedGateway
from clawspan_cli.simulated.methods import administering

LOGIN = {"url": "https://example.com/mcp", "auth": "oauth", "headers": {"X-Team": "${TEAM}"}}
PLAIN = {"command": "run", "args": ["a", "b"], "env": {"TOKEN": "hunter2"}}


@pytest.fixture
def gateway(machine):
    with SimulatedGateway(config={"mcp": {"servers": {"theirs": {"command": "x"}}}}) as gateway:
        token = machine.root / "token"
        token.write_text(gateway.token)
        machine.run("gateway", "add", "far", "--url", gateway.url, "--token-file", token)
        yield gateway


def publish(machine, *options):
    (report,) = machine.json("publish", "--gateway", "far", *options)["gateways"]
    return [change["name"] for change in report["changes"]]


def servers(gateway):
    return gateway.state.config["mcp"]["servers"]


def test_only_our_own_entries_are_added_changed_and_removed(machine, gateway):
    machine.write_config(
        {"mcp": {"servers": {"a": PLAIN, "b": PLAIN, "theirs": PLAIN, "c": LOGIN}}}
    )
    shown = machine.run("publish", "--gateway", "far", "--dry-run").stdout
    assert ("add a" in shown, "--hub" in shown, "hunter2" in shown) == (True, True, False)
    assert list(servers(gateway)) == ["theirs"]
    assert publish(machine) == ["a", "b"]
    assert publish(machine) == []

    changed = {"command": "run", "args": ["a"], "env": {"TOKEN": "rotated"}}
    machine.write_config({"mcp": {"servers": {"a": changed}}})
    assert publish(machine) == ["a", "b"]
    servers(gateway)["a"]["command"] = "drifted"
    assert publish(machine) == ["a"]

    assert servers(gateway).pop("a").items() >= changed.items()
    assert servers(gateway) == {"theirs": {"command": "x"}}


def test_a_hub_entry_has_a_token_for_its_server_for_as_long_as_it_is_published(machine, gateway):
    machine.write_config({"mcp": {"servers": {"my docs": LOGIN}}})
    done = machine.run("publish", "--gateway", "far", "--hub", "https://claws.example.com")
    entry = servers(gateway)["my docs"]
    assert entry["url"] == "https://claws.example.com/mcp/tools/my%20docs"
    assert entry["headers"]["Authorization"].split()[1] not in done.stdout
    (token,) = machine.json("token", "list")["tokens"]
    assert (token["scopes"], token["servers"]) == (["call"], ["my docs"])
    assert publish(machine) == []

    machine.run("token", "revoke", token["name"])
    assert publish(machine) == ["my docs"]
    machine.run("unset", "my docs")
    assert publish(machine) == ["my docs"]
    assert machine.json("token", "list")["tokens"] == []


def test_a_dry_run_says_that_a_limited_token_cannot_publish_a_hub_entry(machine, gateway):
    machine.write_config({"mcp": {"servers": {"docs": LOGIN}}})
    token = machine.json("token", "create", "far", "--scope=admin", "--gateway=far")["token"]
    machine.run("down")
    remote = {"CLAWSPAN_REMOTE": machine.serve("all").address, "CLAWSPAN_TOKEN": token}
    flags = ("--dry-run", "--hub", "https://claws.example.com")
    assert "without limits" in machine.run("publish", *flags, env=remote, check=False).stdout


def test_a_gateway_that_is_down_is_reported_beside_the_others(machine, gateway):
    with SimulatedGateway() as other:
        token = machine.root / "other-token"
        token.write_text(other.token)
        machine.run("gateway", "add", "down", "--url", other.url, "--token-file", token)
    machine.write_config({"mcp": {"servers": {"a": PLAIN}}})
    done = machine.run("publish", "--gateway", "down,far", check=False)
    assert (done.returncode, "down: FAILED" in done.stdout) == (1, True)
    assert "a" in servers(gateway)


def test_in_the_gateways_own_file_the_original_stays_what_our_commands_edit(machine):
    with socket.socket() as stopped:
        stopped.bind(("127.0.0.1", 0))
        own = {"port": stopped.getsockname()[1], "auth": {"token": "t"}}
        machine.write_config({"gateway": own, "mcp": {"servers": {"docs": LOGIN, "a": PLAIN}}})

        def written():
            return json.loads(machine.config_path.read_text())["mcp"]["servers"]

        machine.run("publish")
        machine.run("configure", "docs", "--disable", "--oauth-scope", "read")
        edited = LOGIN | {"enabled": False, "oauth": {"scope": "read"}}
        front = written()["docs"]
        assert (front["args"], front["enabled"], front["env"]["TEAM"]) == (
            ["hub", "docs"],
            False,
            "${TEAM}",
        )
        assert front["clawspan"]["original"] == machine.json("show", "docs") == edited
        assert written()["a"] == PLAIN

        machine.run("configure", "docs", "--clear-auth", "--enable")
        machine.run("publish")
        assert written()["docs"] == {"url": LOGIN["url"], "headers": LOGIN["headers"]}


def test_the_own_gateway_need_not_have_seen_the_last_edit(machine, monkeypatch):
    monkeypatch.setattr(administering, "CONFIG_PATH", str(machine.config_path))
    with SimulatedGateway() as behind:
        own = {"port": int(behind.url.rpartition(":")[2]), "auth": {"token": behind.token}}
        machine.write_config({"gateway": own, "mcp": {"servers": {"docs": LOGIN}}})
        machine.run("publish")
    written = json.loads(machine.config_path.read_text())["mcp"]["servers"]
    assert written["docs"]["args"] == ["hub", "docs"]


def test_a_named_gateway_on_the_same_file_gets_time_to_see_the_last_edit(machine, monkeypatch):
    config, path = {"mcp": {"servers": {"docs": LOGIN}}}, str(machine.config_path)
    views = iter([{}, config])
    monkeypatch.setattr(administering, "_view", lambda _: {"path": path, "config": next(views)})
    machine.write_config(config)
    with SimulatedGateway() as behind:
        (machine.root / "token").write_text(behind.token)
        token = ("--token-file", str(machine.root / "token"))
        machine.run("gateway", "add", "home", "--url", behind.url, *token)
        machine.run("publish", "--gateway", "home")
    written = json.loads(machine.config_path.read_text())["mcp"]["servers"]
    assert written["docs"]["args"] == ["hub", "docs"]
