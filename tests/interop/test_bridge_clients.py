"""Real MCP clients on `clawspan mcp serve` and the real Gateway, with their outside traffic off."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.bridge.contract import Chat
from tests.support.peers import peer

NINE = """conversations_list conversation_get messages_read attachments_fetch events_poll
events_wait messages_send permissions_list_open permissions_respond"""
TOOLS = set(NINE.split())


@pytest.fixture
def entry(machine, real_gateway):
    """An `openclaw mcp serve` entry with its command changed. Anything outside meets a dead end."""
    proxies = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
    machine.env |= dict.fromkeys(proxies, real_gateway.stand_in_url) | {"NO_PROXY": "127.0.0.1"}
    found_by = {"OPENCLAW_CONFIG_PATH": str(real_gateway.config_path)}
    found_by["CLAWSPAN_STATE_DIR"] = str(machine.state)
    server = {"command": "clawspan", "args": ["mcp", "serve"], "env": found_by}
    (machine.root / "mcp.json").write_text(json.dumps({"mcpServers": {"openclaw": server}}))
    return server


@pytest.fixture
def chat(real_gateway):
    chat = Chat(real_gateway)
    chat.say("hello")
    return chat


def run(machine, *command, env):
    options = {"cwd": machine.root, "stdin": subprocess.DEVNULL, "timeout": 100}
    done = subprocess.run(command, env=machine.env | env, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Model(BaseHTTPRequestHandler):
    """Stands in for the Messages API: it makes the server's `call` once, then ends its turn."""

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        calling = self.server.call["name"] in request and "toolu_1" not in request
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": "done"}
        if calling:
            block = {"type": "tool_use", "id": "toolu_1", **self.server.call, "input": {}}
            arguments = json.dumps(self.server.call["input"])
            delta = {"type": "input_json_delta", "partial_json": arguments}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{calling}", "role": "assistant", "model": "stand-in", "content": []}
        stop = {"stop_reason": "tool_use" if calling else "end_turn"}
        events = {
            "message_start": {"message": message | {"type": "message", "usage": usage}},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": stop, "usage": usage},
            "message_stop": {},
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for name, body in events.items():
            data = json.dumps({"type": name, **body})
            self.wfile.write(f"event: {name}\ndata: {data}\n\n".encode())

    def log_message(self, *_):
        pass


def test_claude_code_lists_the_tools_and_sends_a_message(machine, entry, chat):
    tool = "mcp__openclaw__messages_send"
    quiet = "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_TELEMETRY DISABLE_AUTOUPDATER"
    env = dict.fromkeys([*quiet.split(), "DISABLE_ERROR_REPORTING"], "1")
    machine.env = {
        k: v for k, v in machine.env.items() if not k.startswith(("ANTHROPIC", "CLAUDE"))
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        model.call = {"name": tool, "input": {"session_key": chat.key, "text": "from Claude Code"}}
        threading.Thread(target=model.serve_forever, daemon=True).start()
        env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{model.server_port}"
        env["ANTHROPIC_API_KEY"] = "stand-in"
        flags = "-p hi --strict-mcp-config --mcp-config mcp.json --output-format stream-json"
        try:
            printed = run(
                machine,
                peer("claude"),
                *flags.split(),
                "--verbose",
                "--allowedTools",
                tool,
                env=env,
            )
        finally:
            model.shutdown()
    start = next(e for e in map(json.loads, printed.splitlines()) if e.get("subtype") == "init")
    assert [server["status"] for server in start["mcp_servers"]] == ["connected"]
    assert {f"mcp__openclaw__{name}" for name in TOOLS} <= set(start["tools"])
    assert chat.last("sendMessage")["text"] == "from Claude Code"


CODEX_CONFIG = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
model_provider = "none"
model_providers.none = {{ name = "none", base_url = "{dead_end}" }}
[mcp_servers.openclaw]
command = "{command}"
args = {args}
[mcp_servers.openclaw.env]
"""


def test_codex_lists_the_tools_and_sends_a_message(machine, entry, chat, real_gateway):
    config = CODEX_CONFIG.format(**entry, dead_end=real_gateway.stand_in_url)
    config += "".join(f'{name} = "{value}"\n' for name, value in entry["env"].items())
    (home := machine.home / ".codex").mkdir()
    (home / "config.toml").write_text(config)
    env = machine.env | {"CODEX_HOME": str(home)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [peer("codex"), "app-server"], env=env, cwd=machine.root, **pipes
    ) as codex:

        def write(**frame):
            print(json.dumps(frame), file=codex.stdin, flush=True)

        def ask(method, **params):
            write(id=method, method=method, params=params)
            answer = next(f for f in map(json.loads, codex.stdout) if f.get("id") == method)
            assert "result" in answer, answer
            return answer["result"]

        ask("initialize", clientInfo={"name": "test", "version": "1"})
        write(method="initialized")
        (server,) = ask("mcpServerStatus/list")["data"]
        assert set(server["tools"]) >= TOOLS
        thread = ask("thread/start")["thread"]["id"]
        call = {
            "tool": "messages_send",
            "arguments": {"session_key": chat.key, "text": "from Codex"},
        }
        ask("mcpServer/tool/call", threadId=thread, server="openclaw", **call)
    assert chat.last("sendMessage")["text"] == "from Codex"


def test_the_inspector_lists_the_tools_and_reads_a_conversation(machine, entry, chat):
    def inspect(*flags):
        command = (peer("mcp-inspector"), "--cli", "--config", "mcp.json", "--server", "openclaw")
        env = {"MCP_INSPECTOR_SECRET_STORE": "memory"}
        return json.loads(run(machine, *command, "--method", *flags, env=env))

    assert {tool["name"] for tool in inspect("tools/list")["tools"]} >= TOOLS
    flags = ("--tool-name", "messages_read", "--tool-arg", f"session_key={chat.key}")
    assert inspect("tools/call", *flags)["structuredContent"]["messages"][0]["content"] == "hello"
