"""The listener: handshakes, requests, ticks, the media route, and faults in any of them."""

import asyncio
import contextlib
import logging
import ssl
from collections import defaultdict, deque
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

import msgspec
import websockets.asyncio.server as websocket
from websockets import ConnectionClosed, Headers, Request, Response

from clawspan_cli.simulated import methods
from clawspan_cli.simulated.handshake import PROTOCOL, Connect
from clawspan_cli.simulated.methods.table import LATER
from clawspan_cli.simulated.sessions import new_id
from clawspan_cli.simulated.state import State
from clawspan_cli.simulated.wire import (
    MAX_BUFFERED,
    MAX_PAYLOAD,
    Json,
    Link,
    Name,
    Refusal,
    now_ms,
    parse,
)

MEDIA_ROUTE = "/__openclaw__/assistant-media"
HANDSHAKE_SECONDS = 15
CALLS_KEPT = 10_000

#: Takes over one request: it may `run` it, and returns the outcome to send, or LATER for none.
Fault = Callable[[Callable[[], object]], object]

#: Clients that leave rudely are what the simulation is for.
_quiet = logging.Logger(__name__, logging.CRITICAL)


class Frame(msgspec.Struct):
    type: Literal["req"]
    id: Name
    method: Name
    params: Any = msgspec.field(default_factory=dict)


class Server:
    def __init__(self, state: State, port: int, tick_ms: int, tls: ssl.SSLContext | None) -> None:
        self.port, self.boot_id = port, ""
        self.starting = False
        self.attempts = 0
        self.calls: deque[tuple[str, Any]] = deque(maxlen=CALLS_KEPT)
        self.faults: defaultdict[str, deque[Fault]] = defaultdict(deque)
        self._state, self._tick_ms, self._tls = state, tick_ms, tls
        self._listener: websocket.Server | None = None
        self._sockets: set[websocket.ServerConnection] = set()

    @property
    def running(self) -> bool:
        return self._listener is not None

    async def start(self) -> None:
        if self._listener:
            return
        self.boot_id = new_id()
        self._listener = await websocket.serve(
            self._connection,
            "127.0.0.1",
            self.port,
            ssl=self._tls,
            process_request=self._http,
            max_size=MAX_PAYLOAD,
            compression=None,
            ping_interval=None,
            close_timeout=1,
            logger=_quiet,
        )
        self.port = next(iter(self._listener.sockets)).getsockname()[1]
        self._tick(self._listener)

    async def stop(self, kill: bool) -> None:
        listener, self._listener = self._listener, None
        if listener is None:
            return
        if kill:
            for socket in self._sockets:
                socket.transport.abort()
        self._state.broadcast("shutdown", {"reason": "gateway stopping"})
        self._state.links.clear()
        listener.close(code=1012)
        await listener.wait_closed()
        self._state.approvals.cancel_all()
        self._state.answered.clear()

    def _tick(self, listener: websocket.Server) -> None:
        if listener is self._listener:
            self._state.broadcast("tick", {"ts": now_ms()})
            asyncio.get_running_loop().call_later(self._tick_ms / 1000, self._tick, listener)

    def _http(self, socket: websocket.ServerConnection, request: Request) -> Response | None:
        url = urlsplit(request.path)
        if url.path != MEDIA_ROUTE:
            return None
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not self._state.door.accepts_bearer(bearer):
            return socket.respond(HTTPStatus.UNAUTHORIZED, "Unauthorized")
        source = dict(parse_qsl(url.query)).get("source", "")
        if source not in self._state.media:
            return socket.respond(HTTPStatus.NOT_FOUND, "Not Found")
        content_type, data = self._state.media[source]
        fields = {"Content-Type": content_type, "Content-Length": str(len(data))}
        return Response(200, "OK", Headers(fields | {"Connection": "close"}), data)

    async def _connection(self, socket: websocket.ServerConnection) -> None:
        self.attempts += 1
        self._sockets.add(socket)
        link = Link(socket)
        try:
            with contextlib.suppress(ConnectionClosed, TimeoutError, msgspec.DecodeError):
                if await self._handshake(link):
                    async for text in socket:
                        self._request(link, text)
        finally:
            self._sockets.discard(socket)
            self._state.links.discard(link)

    async def _handshake(self, link: Link) -> bool:
        challenge = {"nonce": new_id(), "ts": now_ms()}
        link.write({"type": "event", "event": "connect.challenge", "payload": challenge})
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            frame = msgspec.json.decode(await link.socket.recv(), type=Frame)
        try:
            link.answer(frame.id, self._hello(link, frame, str(challenge["nonce"])))
        except Refusal as refusal:
            link.answer(frame.id, refusal)
            code = 1013 if self.starting else 1002 if "protocol mismatch" in str(refusal) else 1008
            await link.socket.close(code, str(refusal)[:100])
            return False
        self._state.links.add(link)
        return True

    def _hello(self, link: Link, frame: Frame, nonce: str) -> Json:
        if frame.method != "connect":
            raise Refusal("invalid handshake: first request must be connect")
        hello: Connect = parse("connect", frame.params, Connect)
        if self.starting:
            retry = {"retryable": True, "retryAfterMs": 500}
            details = {"reason": "startup-sidecars"}
            raise Refusal("gateway starting", "UNAVAILABLE", details=details, **retry)
        if link.socket.request and "Origin" in link.socket.request.headers:
            raise Refusal("origin not allowed", details={"code": "CONTROL_UI_ORIGIN_NOT_ALLOWED"})
        auth = self._state.door.admit(hello, nonce)
        link.scopes, link.caps = auth["scopes"], hello.caps
        link.name = hello.client.display_name or hello.client.id
        link.device = hello.device.id if hello.device else None
        limits = {"maxPayload": MAX_PAYLOAD, "maxBufferedBytes": MAX_BUFFERED}
        attachments = {"maxBytes": 19_464_192, "maxImageBytes": 6 << 20}
        return {
            "type": "hello-ok",
            "protocol": PROTOCOL,
            "server": {"version": "simulated", "bootId": self.boot_id, "connId": new_id()},
            "features": {"methods": list(methods.METHODS), "events": []},
            "snapshot": {"presence": [], "health": {}, "uptimeMs": 0},
            "auth": auth,
            "policy": limits | {"tickIntervalMs": self._tick_ms, "attachments": attachments},
        }

    def _request(self, link: Link, text: str | bytes) -> None:
        try:
            frame = msgspec.json.decode(text, type=Frame)
        except msgspec.ValidationError as error:
            return link.answer("invalid", Refusal(f"invalid request frame: {error}"))
        except msgspec.DecodeError:
            return None
        if link.silent or link not in self._state.links:
            return None

        def run() -> object:
            link.request_id = frame.id
            try:
                return methods.call(self._state, link, frame.method, frame.params)
            except Refusal as refusal:
                return refusal

        self.calls.append((frame.method, frame.params))
        faults = self.faults.get(frame.method)
        outcome = faults.popleft()(run) if faults else run()
        return None if outcome is LATER else link.answer(frame.id, outcome)
