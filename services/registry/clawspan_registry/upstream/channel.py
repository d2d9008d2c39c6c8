"""JSON-RPC with one server: requests in flight, their deadlines, and what it sends unasked."""

import asyncio
import itertools
import re
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

import msgspec
from msgspec import UNSET, Raw

from clawspan_common.errors import ClawspanError, DeadlineExceeded, Unavailable
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Fields, Json, Message, RequestId, RpcError, Shape
from clawspan_registry.upstream.launch import Launch
from clawspan_registry.upstream.transport import Transport

MAX_WARNINGS = 10
#: Lines in a row that are not MCP. An endless stream of them would starve every other session.
MAX_JUNK = 10_000
#: Of the server's own requests, such as for sampling.
MAX_QUESTIONS = 64
OPENING_QUESTION_SECONDS = 5.0
#: Nothing in MCP says when a server has acted on an answer, so it is given this long.
DIGEST_SECONDS = 0.1
_MESSAGE_START = re.compile(rb'\{\s*"(?:jsonrpc|id|result|error|method)"')
_BATCH_START = re.compile(rb"\s*\[\s*\{")
_ANSWERED_ID = re.compile(rb'^\{[^{]*"id"\s*:\s*(\d{1,15})|"id"\s*:\s*(\d{1,15})[^{}]*\}$')


class Listener(Protocol):
    """The client behind a request, for what the server has to say or to ask meanwhile."""

    @property
    def session(self) -> object:
        """The same for all requests of one client."""

    def notify(self, method: str, params: Json) -> None: ...

    async def ask(self, method: str, params: object) -> object:
        """The client's result, or its `RpcError`."""


class Host:
    """Takes what a server sends unasked. `callers` made the requests that may have caused it."""

    def notified(self, message: Message, callers: list[Listener]) -> None: ...

    async def asked(self, method: str, params: object, callers: list[Listener]) -> object:
        raise RpcError(jsonrpc.METHOD_NOT_FOUND, f"This client does not offer {method}.")

    def lost(self) -> None: ...


class _Pending:
    __slots__ = ("answer", "deadline", "listener", "questions", "timeout", "timer", "token")

    def __init__(self, listener: Listener | None, timeout: float) -> None:
        self.answer = asyncio.Future[Fields]()
        self.listener, self.timeout = listener, timeout
        self.deadline = time.monotonic() + timeout
        self.timer: asyncio.TimerHandle | None = None
        #: How many of the server's questions the client has yet to answer.
        self.questions = 0
        #: The client's own progress token.
        self.token: object = None


class Channel:
    transport: Transport

    def __init__(self, launch: Launch, host: Host) -> None:
        self.launch, self.host = launch, host
        self.warnings = launch.warnings()
        #: Why nothing more can be sent.
        self.error: ClawspanError | None = None
        #: For HTTP, on every message.
        self.headers: dict[str, str] = {}
        self._answered_at = 0.0
        self._junk = 0
        self._ids = itertools.count(1)
        self._pending: dict[int, _Pending] = {}
        self._progress: dict[object, _Pending] = {}
        self._questions: dict[RequestId, asyncio.Task[None]] = {}
        self._last_questions = deque[RequestId](maxlen=MAX_QUESTIONS)

    async def request(
        self,
        method: str,
        params: Json,
        timeout: float,
        listener: Listener | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Fields:
        """The result, or the server's `RpcError`. Progress renews `timeout`; 0 means none."""
        if self.error:
            raise self.error
        request_id, pending, token = next(self._ids), _Pending(listener, timeout), None
        if "_meta" in params:
            params, token = self._follow_progress(params, request_id, pending)
        self._pending[request_id] = pending
        try:
            frame = jsonrpc.request(request_id, method, params)
            self.transport.send(frame, request_id, headers or self.headers)
            if timeout:
                pending.timer = _later(timeout, self, request_id, method)
            return await pending.answer
        except (asyncio.CancelledError, DeadlineExceeded):
            self.transport.abandon(request_id)
            if method != "initialize":
                self.notify("notifications/cancelled", {"requestId": request_id})
            raise
        finally:
            del self._pending[request_id]
            self._progress.pop(token, None)
            if pending.timer:
                pending.timer.cancel()

    def notify(self, method: str, params: object) -> None:
        self._send(jsonrpc.notification(method, params))

    async def settle_questions(self) -> None:
        """Let a server that has just started get its roots, before its first call."""
        if self._questions:
            await asyncio.wait(self._questions.values(), timeout=OPENING_QUESTION_SECONDS)
        if (left := self._answered_at + DIGEST_SECONDS - time.monotonic()) > 0:
            await asyncio.sleep(left)

    def warn(self, text: str) -> None:
        if len(self.warnings) < MAX_WARNINGS and text not in self.warnings:
            self.warnings.append(text)

    async def close(self) -> None:
        self.host = Host()
        try:
            if self.error and self._pending:  # Only its own response says whether a request ran.
                await asyncio.wait([pending.answer for pending in self._pending.values()])
        finally:
            self.lost(Unavailable("The connection was closed.", reason="CLOSED"))
            await self.transport.close()

    # For the transport

    def received(self, frame: bytes, about: int | None = None) -> None:
        if self._junk > MAX_JUNK:
            return None
        try:
            frame.decode()
        except UnicodeDecodeError:  # One stray byte would end a strict client's whole session.
            frame = frame.decode(errors="replace").encode()
        try:
            message = jsonrpc.parse(frame)
        except RpcError as error:
            return self._take_junk(frame, error, about)
        self._junk = 0
        if not message.method:
            self._take_answer(message, about)
        elif message.id is UNSET or message.id is None:
            with suppress(RpcError):
                self._take_notification(message, about)
        else:
            self._take_question(message.id, message, about)
        return None

    def awaits(self, request_id: int) -> bool:
        return request_id in self._pending and not self._pending[request_id].answer.done()

    def failed(self, request_id: int, error: Exception) -> None:
        if self.awaits(request_id):
            self._pending[request_id].answer.set_exception(error)

    def lost(self, error: ClawspanError) -> None:
        for request_id in self._pending:
            self.failed(request_id, error)
        self.retire(error)

    def retire(self, error: ClawspanError) -> None:
        if not self.error:
            self.error = error
            for question in self._questions.values():
                question.cancel()
            self.host.lost()

    def check_deadline(self, request_id: int, method: str) -> None:
        """Time that the server spends waiting for the client's answer is not held against it."""
        pending = self._pending[request_id]
        left = pending.timeout if pending.questions else pending.deadline - time.monotonic()
        if left > 0.001:
            pending.timer = _later(left, self, request_id, method)
        else:
            advice = "Raise `requestTimeoutMs` if it needs longer."
            text = f"No answer to {method} in {pending.timeout:g} s. {advice}"
            self.failed(request_id, DeadlineExceeded(text))

    def _send(self, frame: bytes) -> None:
        if not self.error:
            self.transport.send(frame, None, self.headers)

    def _follow_progress(self, params: Json, number: int, pending: _Pending) -> tuple[Json, object]:
        """A token is replaced only if another client of a shared server is using it."""
        token = pending.token = params["_meta"].get("progressToken")
        if not isinstance(token, str | int | float):
            return params, None
        if token in self._progress:
            token = f"clawspan-{number}"
            params = params | {"_meta": params["_meta"] | {"progressToken": token}}
        self._progress[token] = pending
        return params, token

    def _causes(self, about: int | None) -> list[_Pending]:
        known = self._pending.get(about) if about else None
        return [p for p in ([known] if known else self._pending.values()) if p.listener]

    def _take_answer(self, message: Message, about: int | None) -> None:
        key = message.id
        if isinstance(key, str) and key.isdecimal() and len(key) < 16:
            key = int(key)
        if not isinstance(key, int):  # An error may have no id.
            key = about or 0
        if error := message.error:
            self.failed(key, RpcError(error.code, self.launch.hide(error.message), error.data))
        elif self.awaits(key):
            if isinstance(message.result, dict):
                self._pending[key].answer.set_result(message.result)
            else:
                self.failed(key, _bad_answer("its result is not an object"))

    def _take_junk(self, frame: bytes, error: RpcError, about: int | None) -> None:
        self._junk += 1
        if self._junk > MAX_JUNK:
            return self.lost(_bad_answer(f"over {MAX_JUNK:,} lines in a row are not MCP"))
        if batch := _batch_in(frame):
            for part in batch:
                self.received(part, about)
            return None
        start = found.start() if (found := _MESSAGE_START.search(frame, 0, 4096)) else -1
        if start == 0 and (found := _ANSWERED_ID.search(frame[:200] + frame[200:][-200:])):
            self.failed(int(found[1] or found[2]), _bad_answer(error.message))
        if len(self.warnings) < MAX_WARNINGS:
            shown = frame[: start if start > 0 else 4096].decode(errors="replace")
            self.warn(f"It wrote something that is not MCP: {self.launch.scrub(shown)[:120]}")
        if start > 0:
            self._rescue_answer(frame[start:], about)
        return None

    def _rescue_answer(self, frame: bytes, about: int | None) -> None:
        """A banner without a newline runs into an answer. A log line that quotes us is none."""
        with suppress(RpcError):
            message = jsonrpc.parse(frame)
            if not message.method and message.id not in self._last_questions:
                self.received(frame, about)

    def _take_notification(self, message: Message, about: int | None) -> None:
        if message.method == "notifications/progress":
            params = message.params_as(Json)
            token = params.get("progressToken")
            pending = self._progress.get(token) if isinstance(token, str | int | float) else None
            if pending and pending.listener and not pending.answer.done():
                pending.deadline = time.monotonic() + pending.timeout
                pending.listener.notify(message.method, params | {"progressToken": pending.token})
        elif message.method == "notifications/cancelled":
            if question := self._questions.get(message.params_as(jsonrpc.Cancelled).request_id):
                question.cancel()
        else:
            self.host.notified(message, _listeners(self._causes(about)))

    def _take_question(self, key: RequestId, message: Message, about: int | None) -> None:
        self._last_questions.append(key)
        if message.method == "ping":
            self._send(jsonrpc.success(key, {}))
        elif key in self._questions or len(self._questions) >= MAX_QUESTIONS:
            refusal = RpcError(jsonrpc.INVALID_REQUEST, "Too many requests, or an id in use.")
            self._send(jsonrpc.failure(key, refusal))
        else:
            task = asyncio.create_task(self._answer(key, message, self._causes(about)))
            self._questions[key] = task
            task.add_done_callback(lambda _: self._questions.pop(key))

    async def _answer(self, key: RequestId, message: Message, causes: list[_Pending]) -> None:
        for pending in causes:
            pending.questions += 1
        try:
            result = await self.host.asked(message.method, message.params, _listeners(causes))
            self._send(jsonrpc.success(key, result))
            self._answered_at = time.monotonic()
        except RpcError as error:
            self._send(jsonrpc.failure(key, error))
        finally:
            for pending in causes:
                pending.questions -= 1
                pending.deadline = time.monotonic() + pending.timeout


def decoded(result: Fields | Raw | bytes, shape: type[Shape], what: str) -> Shape:
    try:
        text = jsonrpc.encode(result) if isinstance(result, dict) else result
        return msgspec.json.decode(text, type=shape)
    except (ValueError, RecursionError) as error:
        raise _bad_answer(f"in {what}, {error}") from None


def _batch_in(frame: bytes) -> list[bytes]:
    """Revision 2025-03-26 lets a server send several messages as an array."""
    with suppress(ValueError, RecursionError):
        if _BATCH_START.match(frame):
            return list(map(bytes, msgspec.json.decode(frame, type=list[Raw])))
    return []


def _listeners(causes: list[_Pending]) -> list[Listener]:
    return [pending.listener for pending in causes if pending.listener]


def _later(delay: float, channel: Channel, request_id: int, method: str) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(delay, channel.check_deadline, request_id, method)


def _bad_answer(why: str) -> ClawspanError:
    return Unavailable(f"The server's answer is broken: {why}.", reason="BAD_ANSWER")
