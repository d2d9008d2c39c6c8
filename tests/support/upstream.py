"""An MCP server that does as it is told, faults included. It needs only the standard library.

As a program it serves stdio, with its options as JSON in the first argument. `upstream_http.py`
puts the same `Upstream` behind HTTP.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import time

APP_URI, APP_TYPE = "ui://board/main", "text/html;profile=mcp-app"
TOOLS = "echo reply about wait ask say grow fail exit spawn".split()  # noqa: SIM905
APP_TOOLS = [
    {"name": "show", "_meta": {"ui": {"resourceUri": APP_URI}}},
    {"name": "app_only", "_meta": {"ui": {"visibility": ["app"]}}},
    {"name": "model_only", "_meta": {"ui": {"visibility": ["model"]}}},
]


def entry(log=None, **options):
    """A definition that starts this program. Each start and each call adds a line to `log`."""
    options = options | ({"log": str(log)} if log else {})
    return {"command": sys.executable, "args": ["-SI", __file__, json.dumps(options)]}


def logged(log, kind):
    lines = log.read_text().splitlines() if log.exists() else []
    return [line.partition(" ")[2] for line in lines if line.startswith(f"{kind} ")]


class Refusal(Exception):
    pass


class Upstream:
    def __init__(self, options):
        self.options = options
        named = [{"name": t} if isinstance(t, str) else t for t in options.get("tools", TOOLS)]
        named += APP_TOOLS * ("app" in options)
        self.tools = options.get("raw_tools") or [
            {"inputSchema": {"type": "object"}} | tool for tool in named
        ]
        self.opening, self.seen, self.replies = {}, [], queue.Queue()
        self.waiting, self.most_waiting = {}, 0
        self.note("start", os.getpid())

    def note(self, kind, what):
        if "log" in self.options:
            with open(self.options["log"], "a") as log:  # noqa: PTH123
                log.write(f"{kind} {what}\n")

    def handle(self, message, send):
        method, params = message.get("method"), message.get("params") or {}
        self.seen.append(message)
        if not method:
            self.replies.put(message)
        elif method == "notifications/cancelled" and params["requestId"] in self.waiting:
            self.note("cancelled", params["requestId"])
            self.waiting[params["requestId"]].set()
        elif "id" in message:
            try:
                body = {"result": self.answer(message["id"], method, params, send)}
            except Refusal as refusal:
                body = {"error": dict(zip(("code", "message", "data"), refusal.args, strict=False))}
            send({"id": message["id"]} | body)

    def answer(self, request_id, method, params, send):
        scheme = self.options.get("scheme", "note")
        if method == "initialize":
            return self.introduce(params)
        if method == "tools/list":
            return self.page(params.get("cursor"))
        if method == "tools/call":
            self.note("call", params["name"])
            tool = getattr(self, f"tool_{params['name']}", self.tool_echo)
            return tool(request_id, params, send, **params.get("arguments", {}))
        if method == "resources/read":
            return self.read(params["uri"], scheme)
        fixed = {
            "resources/list": {"resources": [{"uri": f"{scheme}://one", "name": "one"}]},
            "resources/templates/list": {
                "resourceTemplates": [{"uriTemplate": f"{scheme}://by/{{id}}", "name": "by"}]
            },
            "prompts/list": {"prompts": [{"name": "greet"}]},
            "prompts/get": {"messages": [], "description": json.dumps(params)},
            "completion/complete": {"completion": {"values": [json.dumps(params.get("ref"))]}},
            **dict.fromkeys(("ping", "logging/setLevel"), {}),  # noqa: RUF024
            **dict.fromkeys(("resources/subscribe", "resources/unsubscribe"), {}),  # noqa: RUF024
        }
        fixed |= self.options.get("answers", {})
        if method not in fixed:
            raise Refusal(-32601, "no such method")
        return fixed[method]

    def introduce(self, params):
        self.opening = params
        offered = {"tools": {"listChanged": True}, "logging": {}}
        if "scheme" in self.options:
            offered |= {"resources": {"subscribe": True}, "prompts": {}, "completions": {}}
        return {
            "protocolVersion": self.options.get("revision", "2025-11-25"),
            "capabilities": offered,
            "serverInfo": {"name": self.options.get("name", "upstream"), "version": "1"},
            "instructions": self.options.get("instructions", ""),
        }

    def page(self, cursor):
        """With `cursors`, a tool a page; the last page names the last cursor, if one is left."""
        if not (cursors := self.options.get("cursors")):
            return {"tools": self.tools}
        at = 0 if cursor is None else cursors.index(cursor) + 1
        return {"tools": self.tools[at : at + 1], "nextCursor": [*cursors, None][at]}

    def read(self, uri, scheme):
        if uri == APP_URI and (app := self.options.get("app")) is not None:
            html = "<p>board</p>" + " " * app.get("padding", 0)
            ui = {"_meta": {"ui": {"csp": {"connectDomains": ["https://api.example"]}}}}
            return {
                "contents": [{"uri": uri, "mimeType": app.get("type", APP_TYPE), "text": html} | ui]
            }
        if not uri.startswith(scheme):
            raise Refusal(self.options.get("missing", -32002), "no such resource")
        return {"contents": [{"uri": uri, "text": f"from {scheme}"}]}

    def tool_echo(self, request_id, params, send, /, **arguments):
        return {"content": [], "structuredContent": params}

    def tool_reply(self, request_id, params, send, result):
        return result

    def tool_about(self, request_id, params, send):
        facts = {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)}  # noqa: PTH109
        facts |= {"opening": self.opening, "most_waiting": self.most_waiting, "seen": self.seen[:]}
        return {"content": [], "structuredContent": facts}

    def tool_wait(self, request_id, params, send, path=None, seconds=60):
        """Until it is cancelled, `path` exists or `seconds` are over."""
        ended = self.waiting[request_id] = threading.Event()
        self.most_waiting = max(self.most_waiting, len(self.waiting))
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not ended.wait(0.01):
            if path and os.path.exists(path):  # noqa: PTH110
                break
        del self.waiting[request_id]
        return {"content": [], "structuredContent": {"pid": os.getpid()}}

    def tool_ask(self, request_id, params, send, method, times=1):
        replies = []
        for number in range(times):
            send({"id": f"q{number}", "method": method, "params": {"number": number}})
            replies.append(self.replies.get(timeout=30))
        return {"content": [], "structuredContent": {"replies": replies}}

    def tool_say(self, request_id, params, send, messages):
        for message in messages:
            send(message)
        return {"content": [], "structuredContent": {}}

    def tool_raw(self, request_id, params, send, text, byte=0x80, replies=0):
        """Writes `text` as it is, but for the words ID and BYTE."""
        send(text.replace("ID", str(request_id)).replace("BYTE", chr(0xDC00 + byte)))
        for _ in range(replies):
            self.replies.get(timeout=30)
        return {"content": [], "structuredContent": {}}

    def tool_grow(self, request_id, params, send):
        self.tools.append({"name": "grown", "inputSchema": {"type": "object"}})
        send({"method": "notifications/tools/list_changed"})
        return {"content": [], "structuredContent": {}}

    def tool_fail(self, request_id, params, send, code=-32603):
        raise Refusal(code, "it failed", {"detail": 1})

    def tool_exit(self, request_id, params, send, code=3):
        print("out of luck", file=sys.stderr, flush=True)
        os._exit(code)

    def tool_spawn(self, request_id, params, send):
        """A plain child, one in a session of its own, a bare one, and one deaf to SIGTERM."""
        deaf = ["sh", "-c", "trap '' TERM; exec sleep 300"]
        kinds = [{}, {"start_new_session": True}, {"env": {}}, {"args": deaf}]
        pids = [subprocess.Popen(**{"args": ["sleep", "300"]} | kind).pid for kind in kinds]
        return {"content": [], "structuredContent": {"pids": [os.getpid(), *pids]}}


def serve_stdio(options):
    upstream, writing = Upstream(options), threading.Lock()

    def send(message):
        line = message if isinstance(message, str) else json.dumps({"jsonrpc": "2.0"} | message)
        with writing:
            print(line, flush=True)

    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    print(options.get("banner", ""), end="", flush=True)
    for line in sys.stdin:
        message = json.loads(line)
        if options.get("chatty"):
            send(f"received: {line.strip()}\nin short: {line.strip()[:40]}")
        while "gate" in options and not os.path.exists(options["gate"]):  # noqa: PTH110
            time.sleep(0.01)
        if message.get("method") == "tools/call":
            threading.Thread(target=upstream.handle, args=(message, send), daemon=True).start()
        else:
            upstream.handle(message, send)


if __name__ == "__main__":
    serve_stdio(json.loads(sys.argv[1]))
