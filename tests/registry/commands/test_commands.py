import hashlib
import json

import pytest

from tests.support import upstream
from tests.support.oidc_mock import MockProvider
from tests.support.upstream_http import HttpUpstream


def test_add_saves_the_transport_that_it_had_to_fall_back_to(machine):
    with HttpUpstream() as server:
        done = machine.run("add", "docs", "--url", f"{server.base}/mcp", "--cwd", "/srv")
    assert machine.json("show", "docs") == server.entry()
    assert "only goes with --command: cwd" in done.stderr


def test_an_empty_list_removes_that_list_alone_and_a_server_can_be_shared(machine):
    entry = {"command": "run", "toolFilter": {"include": ["a"], "exclude": ["b"]}}
    machine.write_config({"mcp": {"servers": {"a": entry}}})
    machine.run("tools", "a", "--include", "")
    machine.run("configure", "a", "--shared")
    wanted = {"command": "run", "toolFilter": {"exclude": ["b"]}, "clawspan": {"shared": True}}
    assert machine.json("show", "a") == wanted


def test_config_takes_text_unless_json_is_demanded(machine):
    machine.run("config", "set", "mcp.servers.a.command", "npx -y")
    assert machine.run(
        "config", "set", "mcp.servers.a.cwd", "x", "--strict-json", check=False
    ).returncode
    assert machine.run("config", "get", "mcp.servers.a.command").stdout == "npx -y\n"


def test_text_reports_name_each_server_and_cannot_steer_the_terminal(machine):
    servers = {"good": upstream.entry(), "bad\x1b[2J": {"command": "absent-program"}}
    machine.write_config({"mcp": {"servers": servers}})
    for command in (["list"], ["status", "-v"], ["doctor"], ["probe"]):
        done = machine.run(*command, check=False)
        assert "good" in done.stdout
        assert "bad\\x1b[2J" in done.stdout
        assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize("line", [f"clawspan {x} d" for x in ("show", "mcp show", "call", "login")])
def test_the_shell_completes_names(machine, line):
    machine.write_config({"mcp": {"servers": {"docs": {}, "other": {}}}})
    asking = {
        "_CLAWSPAN_COMPLETE": "complete_bash",
        "COMP_WORDS": line,
        "COMP_CWORD": str(line.count(" ")),
    }
    assert machine.run(env=asking).stdout.split() == ["docs"]


def test_changes_are_audited_without_their_content(machine):
    machine.run("set", "a", '{"command": "run", "env": {"TOKEN": "hunter2"}}')
    machine.run("unset", "absent", check=False)
    trail = machine.run("audit").stdout
    assert "server.set\ta\tok" in trail
    assert "server.unset\tabsent\tunknown_server" in trail
    assert "hunter2" not in trail


@pytest.mark.parametrize(
    "change",
    [
        ("unset", "docs"),
        ("configure", "docs", "--clear-auth"),
        ("config", "set", "mcp.servers.docs.url", "https://example.com"),
    ],
)
def test_a_login_ends_with_its_definition(machine, change):
    with MockProvider() as provider:
        config = {"mcp": {"servers": {"docs": provider.entry()}}}
        machine.write_config(config)
        provider.log_in(machine, "docs")
    machine.run("configure", "docs", "--timeout", "5")
    assert "oauth authorized" in machine.run("status").stdout
    machine.run(*change)
    machine.write_config(config)
    assert "oauth unauthenticated" in machine.run("status").stdout


def test_doctor_fix_imports_a_retired_login(machine):
    entry = {"url": "https://example.com/mcp", "auth": "oauth", "ssl_verify": True}
    machine.write_config({"mcp": {"servers": {"docs": entry}}})
    key = hashlib.sha256(b"docs\0https://example.com/mcp").hexdigest()[:16]
    retired = machine.config_path.parent / "mcp-oauth" / f"docs-{key}.json"
    retired.parent.mkdir()
    retired.write_text(json.dumps({"tokens": {"access_token": "a", "token_type": "Bearer"}}))

    report = machine.json("doctor", "--fix")

    assert (len(report["repairs"]), report["servers"][0]["issues"]) == (2, [])


def test_probe_names_an_entry_that_it_cannot_try(machine):
    machine.write_config({"mcp": {"servers": {"empty": {}}}})
    done = machine.run("probe", "--json", check=False)
    assert [each["serverName"] for each in json.loads(done.stdout)["unusable"]] == ["empty"]
    assert "neither a command nor a url" in done.stderr


def test_launch_masks_more_than_doctor_calls_a_secret(machine):
    servers = {
        "a": {"command": "cat", "args": ["--no-auth", "z", "--token", "--next"]},
        "b": {"url": "HTTPS://Example.com:443?q=a b&key=k&t=${secret:t}", "enabled": False},
    }
    machine.write_config({"mcp": {"servers": servers}})
    assert [server["launch"] for server in machine.json("status")["servers"]] == [
        "cat --no-auth *** --token ***",
        "https://example.com/?q=a%20b&key=***&t=${secret:t}",
    ]
    assert machine.json("doctor", "a")["servers"][0]["issues"] == []


def test_saving_an_entry_that_cannot_be_used_earns_a_warning(machine):
    assert "a command or a url" in machine.run("set", "a", '{"a": {"command": "run"}}').stderr
    assert machine.run("set", "a", '{"command": "run"}').stderr == ""


def test_configure_overwrites_no_entry_and_names_its_own_flag(machine):
    servers = {"text": "npx server", "absent": {"command": "absent-program"}}
    machine.write_config({"mcp": {"servers": servers}})
    assert "not an object" in machine.run("configure", "text", "--disable", check=False).stderr
    assert "Without --probe" in machine.run("configure", "absent", "--probe", check=False).stderr
    assert machine.json("list") == servers


def test_a_header_in_curls_form_is_refused_even_if_its_value_has_an_equals_sign(machine):
    flags = ("--url", "https://example.com", "--no-probe", "--header")
    done = machine.run("add", "a", *flags, "Authorization: Basic aHVudGVyMg==", check=False)
    assert "NAME=VALUE" in done.stderr
    assert machine.json("list") == {}
    machine.run("add", "a", *flags, "Referer=https://example.com/?a=b")


def test_add_tells_a_whole_command_line_from_a_program_that_is_missing_or_slow(machine):
    said = machine.run("add", "a", "--command", "sh -c true", check=False).stderr
    assert "--arg" in said
    assert "--connect-timeout" not in said
