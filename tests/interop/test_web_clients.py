"""Real MCP clients reach the hub over HTTP."""

import json
import subprocess

import pytest

from tests.interop.test_registry_clients import first_line, start
from tests.support.peers import peer
from tests.support.upstream import entry
from tests.support.upstream_http import HttpUpstream
from tests.support.web import Ui, create_token

QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
)


@pytest.fixture
def served(machine):
    """The web service's URL, and a token."""
    machine.write_config({"mcp": {"servers": {"a": entry(tools=["echo"])}}})
    return Ui(machine).url, create_token(machine, "client", "call")


def test_claude_code_uses_an_exported_url(machine, served):
    url, token = served
    machine.run("export", "claude", "--via-hub", "--hub-url", url, "--write")
    command = [peer("claude"), "-p", "hi", "--output-format", "stream-json", "--verbose"]
    with HttpUpstream() as no_model:
        env = dict.fromkeys(QUIET, "1") | {"ANTHROPIC_BASE_URL": no_model.base}
        claude = start(machine, command, CLAWSPAN_TOKEN=token, **env)
        claude.stdin.close()
        first = first_line(claude, lambda message: "mcp_servers" in message)
    assert "mcp__clawspan__a__echo" in first["tools"], first["mcp_servers"]


def test_the_inspector_calls_a_tool(machine, served):
    url, token = served
    command = [peer("mcp-inspector"), "--cli", f"{url}/mcp/tools/a", "--transport", "http"]
    command += ["--header", f"Authorization: Bearer {token}", "--method", "tools/call"]
    command += ["--tool-name", "echo", "--tool-arg", "word=hello"]
    env = machine.env | {"MCP_INSPECTOR_SECRET_STORE": "memory"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["structuredContent"]["arguments"] == {"word": "hello"}
