"""The Streamable HTTP transport. It is a bare ASGI app, since every tool call passes through."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable
from functools import partial

from msgspec import UNSET
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from clawspan_common.errors import ClawspanError, Unauthenticated
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Message, RequestId, RpcError
from clawspan_common.mcp.revisions import HANDSHAKE_REVISIONS
from clawspan_common.rpc.endpoints import MAX_FRAME_BYTES
from clawspan_web.bodies import http_status, read_body
from clawspan_web.guard import header
from clawspan_web.mcp import stateless
from clawspan_web.mcp.joined import Exchange, Joined
from clawspan_web.mcp.seats import Seats
from clawspan_web.mcp.targets import Target
from clawspan_web.site import Site, User
from clawspan_web.streaming import EventStream, event

#: An answer that takes longer is sent as an event stream, which proxies do not time out.
PLAIN_ANSWER_SECONDS = 0.5
SESSION_HEADER = "mcp-session-id"
_ACCEPTS_STREAMS = ("text/event-stream", "text/*", "*/*")


class Endpoint:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.seats = Seats()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = _Call(self.seats, self._site, scope)
        try:
            response = await call.respond(receive)
        except RpcError as error:
            response = _json(jsonrpc.failure(call.id, error), 400)
        except ClawspanError as error:
            response = _refusal(call.id, error)
        except ClientDisconnect:
            return
        await response(scope, receive, send)


class _Call:
    """One HTTP request."""

    def __init__(self, seats: Seats, site: Site, scope: Scope) -> None:
        self._seats, self._site, self._scope = seats, site, scope
        self._method: str = scope["method"]
        self._header = partial(header, scope)
        self._target = Target(scope["path"], scope["query_string"].decode("latin-1"))
        self.id: RequestId | None = None

    async def respond(self, receive: Receive) -> Response:
        user = await self._authenticate()
        user.caller.require(self._target.scope)
        revision = self._header(b"mcp-protocol-version")
        handshake = not revision or revision in HANDSHAKE_REVISIONS
        if not handshake:
            stateless.require_served(revision)
        if self._method != "POST":
            return await self._manage(user, handshake)
        if refusal := self._check_types():
            return refusal
        body = await read_body(self._scope, receive, MAX_FRAME_BYTES)
        message = jsonrpc.parse(body)
        message.require_content()
        if message.method and message.id is not UNSET:
            if message.id is None:
                raise RpcError(jsonrpc.INVALID_REQUEST, "A request's id cannot be null.")
            self.id = message.id
        if handshake:
            return await self._post(user, message, body)
        return await self._post_stateless(user, message)

    async def _authenticate(self) -> User:
        kind, _, token = self._header(b"authorization").partition(" ")
        return await self._site.holder_of(token.strip() if kind.lower() == "bearer" else "")

    def _check_types(self) -> Response | None:
        if self._header(b"content-type").partition(";")[0].strip().lower() != "application/json":
            return _problem("Send the header Content-Type: application/json.", 415)
        accepted = self._header(b"accept").lower()
        if accepted and not any(kind in accepted for kind in _ACCEPTS_STREAMS):
            return _problem("Send the header Accept: application/json, text/event-stream.", 406)
        return None

    async def _session(self, user: User) -> Joined:
        if not (session_id := self._header(SESSION_HEADER.encode())):
            advice = "Start with `initialize`, then send the Mcp-Session-Id that it returns."
            raise RpcError(jsonrpc.INVALID_REQUEST, advice)
        return await self._seats.resume(user, self._target, session_id)

    async def _manage(self, user: User, handshake: bool) -> Response:
        if not handshake or self._method not in ("GET", "DELETE"):
            refusal = _problem(f"{self._method} is not used here. Send a POST.", 405)
            refusal.headers["allow"] = "GET, POST, DELETE" if handshake else "POST"
            return refusal
        joined = await self._session(user)
        if self._method == "GET":
            return EventStream(self._events(joined, joined.begin(b"")), self._site.stopping)
        joined.close_session()
        await joined.ended.wait()
        return Response(status_code=204)

    async def _post(self, user: User, message: Message, frame: bytes) -> Response:
        if message.method == "initialize" and self.id is not None:
            return await self._initialize(user, frame)
        joined = await self._session(user)
        if self.id is not None:
            return await self._answer(joined, frame, {})
        refusal = await joined.begin(frame).next()  # Waiting keeps it ahead of what comes next.
        return _json(refusal, 400) if refusal else Response(status_code=202)

    async def _initialize(self, user: User, frame: bytes) -> Response:
        session_id, joined = await self._seats.start(user, self._target)
        answer = await joined.begin(frame).next()
        response = _json(answer)
        if jsonrpc.parse(answer).error:
            joined.close_session()
        else:
            response.headers[SESSION_HEADER] = session_id
        return response

    async def _post_stateless(self, user: User, message: Message) -> Response:
        if not message.method:
            raise RpcError(jsonrpc.INVALID_REQUEST, "Send a request or a notification.")
        if self.id is None:  # This era has no notification that a server acts on.
            return Response(status_code=202)
        able = stateless.capabilities_of(message, self._header)
        joined = await self._seats.shared(user, self._target, able)
        # Clients that share a session choose the same ids. A random one can be found again in
        # the frames, as a response's id or a subscription's, without parsing them.
        alias, own = os.urandom(16).hex(), jsonrpc.encode(self.id)
        quoted = jsonrpc.encode(alias)
        frame = stateless.forwarded(message, alias, self._scope["headers"])
        statuses = stateless.ERROR_STATUSES
        return await self._answer(joined, frame, statuses, lambda out: out.replace(quoted, own))

    async def _answer(
        self,
        joined: Joined,
        request: bytes,
        error_statuses: dict[int, int],
        restore: Callable[[bytes], bytes] = bytes,
    ) -> Response:
        exchange, first = joined.begin(request), None
        try:
            async with asyncio.timeout(PLAIN_ANSWER_SECONDS):
                first = await exchange.next()
        except TimeoutError:
            pass
        except ClawspanError as error:
            return _json(self._lost(error))
        if first and not (message := jsonrpc.parse(first)).method:
            status = error_statuses.get(message.error.code, 200) if message.error else 200
            return _json(restore(first), status)
        # A call gets time to finish when this process stops, but a subscription never would.
        endless = self._header(b"mcp-method") == "subscriptions/listen"
        events = self._events(joined, exchange, first, restore)
        return EventStream(events, self._site.stopping if endless else asyncio.Event())

    async def _events(
        self,
        joined: Joined,
        exchange: Exchange,
        first: bytes | None = None,
        restore: Callable[[bytes], bytes] = bytes,
    ) -> AsyncGenerator[bytes, None]:
        try:
            frame = await exchange.next() if first is None else first
            while frame:
                yield event(restore(frame))
                frame = await exchange.next()
        except ClawspanError as error:
            if self.id is not None:
                yield event(self._lost(error))
        finally:
            joined.abandon(exchange)

    def _lost(self, error: ClawspanError) -> bytes:
        text = f"{error.message} The request may have been carried out; it was not repeated."
        failure = RpcError(jsonrpc.INTERNAL_ERROR, text, {"reason": error.reason})
        return jsonrpc.failure(self.id, failure)


def _json(frame: bytes, status: int = 200) -> Response:
    return Response(frame, status, media_type="application/json")


def _problem(text: str, status: int) -> Response:
    return _json(jsonrpc.failure(None, RpcError(jsonrpc.INVALID_REQUEST, text)), status)


def _refusal(request_id: RequestId | None, error: ClawspanError) -> Response:
    status, text = http_status(error), error.message
    if isinstance(error, Unauthenticated):
        text = "Send `Authorization: Bearer TOKEN` with a valid token from `clawspan token create`."
    code = jsonrpc.INVALID_REQUEST if status < 500 else jsonrpc.INTERNAL_ERROR
    failure = RpcError(code, text, {"reason": error.reason})
    response = _json(jsonrpc.failure(request_id, failure), status)
    if status == 401:
        response.headers["www-authenticate"] = 'Bearer realm="clawspan"'
    return response
