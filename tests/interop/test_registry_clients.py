"""The real OpenClaw accepts what we write, and the real clients use what we export."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.registry.recorded.replay import CASES, needs_reference_servers, replay
from tests.support import upstream
from tests.support.peers import peer
from tests.support.upstream_http import HttpUpstream


@pytest.mark.parametrize("case", [*filter(needs_reference_servers, CASES)], ids=lambda c: c["name"])
def test_a_recorded_case_holds_with_the_reference_servers(case, machine):
    assert replay(case, machine, bin_dir=Path(peer("mcp-server-memory")).parent) == []


def test_openclaw_accepts_the_file_after_every_kind_of_write(machine):
    machine.write_config(
        "\ufeff// mine\r\n{ gateway: { port: 19001 },\r\n  mcp: { servers: {\r\n"
        "    old: { command: 'run', timeout: 20, workingDirectory: '/srv', disabled: false },\r\n"
        "    gone: { url: 'ftp://example.com' }, // broken\r\n  } },\r\n}\r\n"
    )
    theirs = machine.root / "theirs.json"
    foreign = {
        "httpUrl": "https://example.com/a",
        "includeTools": ["a"],
        "oauth": {"scopes": ["a"]},
    }
    theirs.write_text(json.dumps({"mcpServers": {"imported": foreign}}))
    machine.run("unset", "gone")
    machine.run("doctor", "--fix", check=False)
    machine.run("import", theirs)
    machine.run(
        "set", "é 1", '{"type":"http","url":"https://example.com/${secret:k}","timeout":1.5}'
    )
    machine.run("add", "local", "--command", "run", "--env", "A=1", "--shared", "--no-probe")
    machine.run("tools", "local", "--include", "b,a")
    machine.run("config", "set", "mcp.apps.enabled", "true", "--strict-json")

    done = subprocess.run(
        [peer("openclaw"), "mcp", "list", "--json"],
        env=machine.env | {"OPENCLAW_NO_AUTO_UPDATE": "1", "DO_NOT_TRACK": "1"},
        capture_output=True,
        text=True,
    )

    assert json.loads(done.stdout) == machine.json("list", "--reveal")


@pytest.fixture
def http():
    with HttpUpstream() as server:
        yield server


@pytest.fixture
def servers(machine, http):
    """Two that a client runs itself, and one whose filter takes the hub."""
    machine.env["DOCS_TOKEN"] = "token-from-the-environment"
    entries = {
        "direct": upstream.entry() | {"env": {"N": 1}, "requestTimeoutMs": 20000},
        "remote": http.entry(headers={"Authorization": "Bearer ${DOCS_TOKEN}"}),
        "filtered": upstream.entry() | {"toolFilter": {"include": ["ech*"]}},
    }
    machine.write_config({"mcp": {"servers": entries}})
    return set(entries)


def got_the_token(http):
    wanted = "Bearer token-from-the-environment"
    return any(wanted in headers.values() for _, _, headers in http.requests)


def first_line(process, wanted):
    try:
        return next(message for message in map(json.loads, process.stdout) if wanted(message))
    finally:
        process.kill()
        process.wait()


def start(machine, command, **env):
    return subprocess.Popen(
        command,
        env=machine.env | env,
        cwd=machine.root,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def test_claude_code_uses_the_export(machine, servers, http):
    machine.run("export", "claude", "--write")
    quiet = (
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "DISABLE_TELEMETRY",
        "DISABLE_AUTOUPDATER",
        "DISABLE_ERROR_REPORTING",
    )
    command = [peer("claude"), "-p", "hi", "--output-format", "stream-json", "--verbose"]
    claude = start(machine, command, ANTHROPIC_BASE_URL=http.base, **dict.fromkeys(quiet, "1"))
    claude.stdin.close()

    first = first_line(claude, lambda message: "mcp_servers" in message)

    assert {s["name"] for s in first["mcp_servers"] if s["status"] == "connected"} == servers
    assert [tool for tool in first["tools"] if "__filtered__" in tool] == ["mcp__filtered__echo"]
    assert got_the_token(http)


def test_gemini_uses_the_export(machine, servers, http):
    settings = machine.home / ".gemini" / "settings.json"
    settings.parent.mkdir()
    general = {"enableAutoUpdate": False, "enableAutoUpdateNotification": False}
    settings.write_text(
        json.dumps({"privacy": {"usageStatisticsEnabled": False}, "general": general})
    )
    machine.run("export", "gemini", "--write")

    done = subprocess.run(
        [peer("gemini"), "mcp", "list"],
        env=machine.env | {"GEMINI_CLI_TRUST_WORKSPACE": "true"},
        cwd=machine.root,
        capture_output=True,
        text=True,
    )

    lines = (done.stdout + done.stderr).splitlines()
    assert {line.split()[1].rstrip(":") for line in lines if "- Connected" in line} == servers, (
        lines
    )
    assert got_the_token(http)


def test_codex_uses_the_export(machine, servers, http):
    config = machine.home / ".codex" / "config.toml"
    config.parent.mkdir()
    config.write_text(
        "check_for_update_on_startup = false\nanalytics.enabled = false\n"
        'feedback.enabled = false\notel.metrics_exporter = "none"\n'
    )
    machine.run("tools", "direct", "--include", "echo,about")
    machine.run("configure", "direct", "--approval", "approve", "--parallel")
    machine.run("export", "codex", "--write")
    codex = start(machine, [peer("codex"), "app-server"])
    hello = {"clientInfo": {"name": "test", "version": "1"}}
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "initialized"},
        {"id": 2, "method": "mcpServerStatus/list", "params": {}},
    ):
        print(json.dumps(message), file=codex.stdin, flush=True)

    listed = first_line(codex, lambda message: message.get("id") == 2)["result"]["data"]

    tools = {server["name"]: sorted(server["tools"]) for server in listed}
    assert (tools["direct"], tools["filtered"]) == (["about", "echo"], ["echo"])
    assert "echo" in tools["remote"]
    assert got_the_token(http)
