"""An MCP server that needs OAuth, in front of a provider whose token endpoint can misbehave."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from tests.support.waiting import GUARD

READ, WRITE = "mcp:read", "mcp:write"
#: Each tool, with the scope that it needs.
TOOLS = {"whoami": READ, "write": WRITE}
#: A redirect that no command listens at, so that `login` returns at once.
ELSEWHERE = "https://app.example/callback"
CLIENT_ID, CLIENT_SECRET = "known", "known-client-secret"


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: dict
    body: bytes

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode() if self.method == "POST" else self.query))


def reply(status, body=None, **headers):
    fields = [(name.replace("_", "-"), value) for name, value in headers.items()]
    data = b"" if body is None else json.dumps(body).encode()
    return status, [("content-type", "application/json"), *fields], data


@dataclass
class Gate:
    """Holds one token request until it is opened."""

    after_rotation: bool
    reached: threading.Event = field(default_factory=threading.Event)
    opened: threading.Event = field(default_factory=threading.Event)

    def wait(self):
        assert self.reached.wait(GUARD), "no token request came"

    def open(self):
        self.opened.set()

    def hold(self):
        self.reached.set()
        self.opened.wait(300)


class Site:
    """Subclasses are the provider: `provide`, `holder` and `approve`."""

    def __init__(self, *, access_ttl=3600, host="127.0.0.1"):
        #: For tokens issued from now on.
        self.access_ttl = access_ttl
        #: Every request so far, and the status of each refresh that reached the provider.
        self.requests, self.refreshes = [], []
        #: Every token handed out, for tests that look for leaks.
        self.issued = []
        #: A path here is answered with this `reply`, or by this function of the request.
        self.overrides = {}
        #: The MCP methods that need no token.
        self.anonymous = ()
        self._gates = []
        self.http = _Server((host, 0), _Handler)
        self.http.site = self
        self.url = f"http://{host}:{self.http.server_port}"

    @property
    def mcp_url(self):
        return f"{self.url}/mcp"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.http.shutdown()
        self.http.server_close()

    def entry(self, **oauth):
        """A definition of this server. `login` prints its URL and returns; finish with --code."""
        settings = {key: v for key, v in ({"redirectUrl": ELSEWHERE} | oauth).items() if v}
        entry = {"url": self.mcp_url, "transport": "streamable-http", "auth": "oauth"}
        return entry | {"oauth": settings}

    def log_in(self, machine, name, *, account="alice", env=None):
        """The whole login with the CLI, for a server saved as `entry()`."""
        url = authorization_url(machine.run("login", name, env=env).stdout)
        return machine.run("login", name, "--code", self.approve(url, account), env=env)

    def gate(self, *, after_rotation):
        self._gates.append(Gate(after_rotation))
        return self._gates[-1]

    def sent_to(self, path):
        return [request for request in self.requests if request.path == path]

    def handle(self, request):
        self.requests.append(request)
        if override := self.overrides.get(request.path):
            return override(request) if callable(override) else override
        if request.path == "/mcp":
            return self._mcp(request)
        if request.path.startswith("/.well-known/oauth-protected-resource"):
            return reply(200, self.resource_metadata())
        return self._token(request) if request.path == "/token" else self.provide(request)

    def resource_metadata(self):
        listed = {"authorization_servers": [self.url], "scopes_supported": [READ]}
        return {"resource": self.mcp_url, **listed}

    def _token(self, request):
        gate = self._gates.pop(0) if self._gates else None
        if gate and not gate.after_rotation:
            gate.hold()
        status, headers, body = self.provide(request)
        if request.form.get("grant_type") == "refresh_token":
            self.refreshes.append(status)
        self.issued += [value for key, value in json.loads(body).items() if key.endswith("_token")]
        if gate and gate.after_rotation:
            gate.hold()
        return status, headers, body

    def _mcp(self, request):
        if request.method != "POST":
            return reply(405)
        message = json.loads(request.body)
        method, params = message.get("method"), message.get("params", {})
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        account, scope = (token and self.holder(token)) or ("", "")
        hint = f'resource_metadata="{self.url}/.well-known/oauth-protected-resource"'
        if not account and method not in self.anonymous:
            return reply(401, www_authenticate=f"Bearer {hint}")
        if method == "tools/call" and (needed := TOOLS[params["name"]]) not in scope.split():
            challenge = f'Bearer error="insufficient_scope", scope="{needed}", {hint}'
            return reply(403, www_authenticate=challenge)
        if "id" not in message:
            return reply(202)
        results = {
            "initialize": {
                "protocolVersion": params.get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "protected", "version": "1"},
            },
            "tools/list": {
                "tools": [{"name": n, "inputSchema": {"type": "object"}} for n in TOOLS]
            },
            "tools/call": {"content": [{"type": "text", "text": account}]},
            "ping": {},
        }
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        outcome = {"result": results[method]} if method in results else unknown
        return reply(200, {"jsonrpc": "2.0", "id": message["id"], **outcome})


def authorization_url(output):
    return next(line for line in output.splitlines() if line.startswith("http"))


class _Server(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = int(headers.get("content-length", 0))
        if len(sent := self.rfile.read(length)) < length:
            return
        status, fields, body = self.server.site.handle(
            Request(self.command, path, query, headers, sent)
        )
        self.send_response_only(status)
        for name, value in [*fields, ("content-length", str(len(body)))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_DELETE = do_CONNECT = do_GET

    def handle(self):
        with suppress(OSError):  # Tests kill clients in mid-request.
            super().handle()
