"""The servers that the recorded cases talk to. As a program, it is the one on stdio."""

import json
import os
import queue
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import ClassVar
from urllib.parse import parse_qs


def answer(request, tools):
    """The stub server's reply to one JSON-RPC message; None for a notification."""
    if "id" not in request:
        return None
    body = {"error": {"code": -32601, "message": "unknown method"}}
    if request["method"] == "initialize":
        body = {
            "result": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "stub", "version": "1"},
            }
        }
    elif request["method"] == "tools/list":
        body = {
            "result": {"tools": [{"name": t, "inputSchema": {"type": "object"}} for t in tools]}
        }
    return {"jsonrpc": "2.0", "id": request["id"], **body}


def stdio_stub(args):
    """The arguments are its tools. `env:NAME` is one only if that variable reached it."""
    tools = [
        a.removeprefix("env:") for a in args if not a.startswith("env:") or a[4:] in os.environ
    ]
    for line in sys.stdin:
        if reply := answer(json.loads(line), tools):
            print(json.dumps(reply), flush=True)


class HttpStub(BaseHTTPRequestHandler):
    streams: ClassVar = {}
    tools = ("search", "read_page", "admin_reset")

    def log_message(self, *_):
        pass

    def send(self, status, body=None, **headers):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for key, value in {
            "Content_Type": "application/json",
            "Content_Length": len(data),
            **headers,
        }.items():
            self.send_header(key.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        base = self.server.base
        if self.path.startswith("/.well-known/oauth-protected-resource"):
            return self.send(200, {"resource": base + "/auth/mcp", "authorization_servers": [base]})
        if self.path == "/.well-known/oauth-authorization-server":
            return self.send(
                200,
                {
                    "issuer": base,
                    "authorization_endpoint": base + "/authorize",
                    "token_endpoint": base + "/token",
                    "registration_endpoint": base + "/register",
                    "response_types_supported": ["code"],
                    "code_challenge_methods_supported": ["S256"],
                },
            )
        if self.path != "/sse":
            return self.send(405 if self.path.endswith("/mcp") else 404)
        path = "/messages?id=" + os.urandom(8).hex()
        replies = self.streams[path] = queue.Queue()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        with suppress(queue.Empty, OSError):
            self.wfile.write(f"event: endpoint\ndata: {path}\n\n".encode())
            while True:
                self.wfile.write(
                    f"event: message\ndata: {json.dumps(replies.get(timeout=60))}\n\n".encode()
                )
        return None

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if self.path == "/register":
            return self.send(201, {**json.loads(body), "client_id": "stub-client"})
        if self.path == "/token":
            if parse_qs(body).get("code", ["abc123"]) != ["abc123"]:
                return self.send(400, {"error": "invalid_grant"})
            return self.send(
                200,
                {
                    "access_token": "stub-access",
                    "refresh_token": "stub-refresh",
                    "token_type": "Bearer",
                    "expires_in": 3600,
                },
            )
        if self.path == "/auth/mcp" and self.headers.get("Authorization") != "Bearer stub-access":
            metadata = f"{self.server.base}/.well-known/oauth-protected-resource"
            hint = f'Bearer resource_metadata="{metadata}"'
            return self.send(401, WWW_Authenticate=hint)
        if self.path not in ("/mcp", "/auth/mcp") and self.path not in self.streams:
            return self.send(404)
        reply = answer(json.loads(body), self.tools)
        if reply and self.path in self.streams:
            self.streams[self.path].put(reply)
            reply = None
        return self.send(200 if reply else 202, reply)


if __name__ == "__main__":
    stdio_stub(sys.argv[1:])
