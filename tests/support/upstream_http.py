"""`Upstream` on loopback: Streamable HTTP at /mcp, SSE at /sse, and redirects."""

import json
import queue
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.upstream import Upstream


class HttpUpstream(ThreadingHTTPServer):
    """`style` is how a POST is answered: "json", "events", or "resumed" on a later GET."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, style="json", tls=None, **options):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.base = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.upstream, self.style = Upstream(options), style
        #: Each request's method, path and headers.
        self.requests = []
        self.sessions, self.redirects = set(), {}
        #: A status and a body that answer every request, or a function of a message to them.
        self.refusal = None
        #: The statuses of the next requests for a stream of the server's own messages.
        self.listening = []
        self.stream = queue.Queue()

    def entry(self, **more):
        return {"url": f"{self.base}/mcp", "transport": "streamable-http"} | more

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stream.put(None)
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up, and that is no news."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def begin(self, status, kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"content_type": kind, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def event(self, message):
        text = json.dumps({"jsonrpc": "2.0"} | message, indent=1)
        self.wfile.write("".join(f"data: {x}\r\n" for x in text.split("\n")).encode() + b"\r\n")

    def diverted(self):
        server = self.server
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        server.requests.append((self.command, self.path, headers))
        session = headers.get("mcp-session-id")
        refusal = server.refusal
        if callable(refusal):
            refusal = refusal(json.loads(self.body or "{}"))
        if self.path in server.redirects:
            self.begin(307, location=server.redirects[self.path])
        elif refusal:
            self.begin(refusal[0])
            self.wfile.write(refusal[1].encode())
        elif session and session not in server.sessions:
            self.begin(404)
        else:
            return False
        return True

    def do_DELETE(self):
        if not self.diverted():
            self.server.sessions.discard(self.headers["mcp-session-id"])
            self.begin(200)

    def do_GET(self):
        if self.diverted():
            return
        if self.path == "/sse":
            self.server.stream = stream = queue.Queue()
            self.begin(200, "text/event-stream")
            self.wfile.write(b": hello\n\nevent: endpoint\ndata: /messages\n\n")
            with suppress(OSError):
                while message := stream.get():
                    self.event(message)
        elif self.server.listening:
            self.begin(self.server.listening.pop(0), "text/event-stream")
            self.wfile.write(b"id: 1\nretry: 1\n\n")
        elif self.headers["last-event-id"]:
            self.begin(200, "text/event-stream")
            self.event(self.server.stream.get())
        else:
            self.begin(405)

    def do_POST(self):
        if self.diverted():
            return
        server, message = self.server, json.loads(self.body)
        if self.path == "/messages" or "id" not in message or "method" not in message:
            self.begin(202, content_length="0")
            server.upstream.handle(message, server.stream.put)
            return
        session = self.headers["mcp-session-id"] or uuid.uuid4().hex
        server.sessions.add(session)
        kind = "application/json" if server.style == "json" else "text/event-stream"
        self.begin(200, kind, mcp_session_id=session)
        if server.style == "resumed":
            self.wfile.write(b"id: 1\nretry: 1\ndata:\n\n")
        send = {"events": self.event, "resumed": server.stream.put}.get(server.style, self.document)
        server.upstream.handle(message, send)

    def document(self, message):
        self.wfile.write(json.dumps({"jsonrpc": "2.0"} | message, indent=2).encode())
