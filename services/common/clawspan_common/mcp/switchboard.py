"""The outlet of a held session: each frame goes to the HTTP exchange that it belongs to."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from clawspan.v1.session_pb2 import JoinResponse, Part
from clawspan_common.errors import ClawspanError
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import RequestId
from clawspan_common.mcp.outlet import BATCH_BYTES, Outlet

log = logging.getLogger(__name__)

#: How much is kept for a client that is not listening. The oldest frames give way.
BACKLOG_BYTES = 256 << 10


class Line:
    """What waits to be written to one stream."""

    def __init__(self) -> None:
        self._parts: deque[Part] = deque()
        self._filled = asyncio.Event()
        self._ended = False
        self._error: ClawspanError | None = None
        self.size = 0

    def put(self, exchange: int, frame: bytes = b"") -> None:
        self._parts.append(Part(exchange=exchange, frame=frame))
        self.size += len(frame)
        self._filled.set()

    def end(self, error: ClawspanError | None) -> None:
        self._ended, self._error = True, error
        self._filled.set()

    async def take(self) -> JoinResponse | None:
        """The next batch, or None at the end."""
        while not self._parts and not self._ended:
            self._filled.clear()
            await self._filled.wait()
        if not self._parts and self._error:
            raise self._error
        parts, enough = [], self.size - BATCH_BYTES
        while self._parts and self.size > enough:
            parts.append(self._parts.popleft())
            self.size -= len(parts[-1].frame)
        return JoinResponse(parts=parts) if parts else None


class Exchange(NamedTuple):
    line: Line
    number: int


class Switchboard(Outlet):
    def __init__(self) -> None:
        super().__init__()
        self.on_end: Callable[[], None] = lambda: None
        self.ended = False
        self.lines: set[Line] = set()
        #: The requests whose HTTP client still waits.
        self.waiting: dict[RequestId, Exchange] = {}
        self._unsettled: dict[int, RequestId] = {}
        self._listener: Exchange | None = None
        self._backlog: deque[bytes] = deque()
        self._backlog_size = 0
        self._emptied = asyncio.Event()

    # For the session

    def send(self, frame: bytes, about: RequestId | None = None) -> None:
        if about is not None and (exchange := self.waiting.get(about)):
            exchange.line.put(exchange.number, frame)
        elif about is None or jsonrpc.parse(frame).method:  # A response goes nowhere else.
            self._send_unasked(frame)

    def settle(self, number: int) -> None:
        if number in self._unsettled:
            exchange = self.waiting.pop(self._unsettled.pop(number))
            exchange.line.put(exchange.number)

    def checkpoint(self, state: bytes) -> None:
        """A held session never moves to another replica."""

    def notice(self, text: str, *, verbose: bool = False) -> None:
        """An HTTP client has no stderr, so the operator is told."""
        if not verbose:
            log.warning("in a session over HTTP: %s", text)

    @property
    def backlog(self) -> int:
        return sum(line.size for line in self.lines)

    @property
    def full(self) -> bool:
        return any(line.size > BATCH_BYTES for line in self.lines)

    async def room(self) -> None:
        while self.full:
            self._emptied.clear()
            await self._emptied.wait()

    def end(self, error: ClawspanError | None = None) -> None:
        if not self.ended:
            self.ended = True
            for line in self.lines:
                line.end(error)
            self.on_end()

    # For the streams

    def expect(self, exchange: Exchange, request_id: RequestId, frame_number: int) -> None:
        self.waiting[request_id] = exchange
        self._unsettled[frame_number] = request_id

    def listen(self, exchange: Exchange) -> None:
        """A new listener takes over, since the old one's client may be gone without a word."""
        if self._listener:
            self._listener.line.put(self._listener.number)
        self._listener = exchange
        for frame in self._backlog:
            exchange.line.put(exchange.number, frame)
        self._backlog, self._backlog_size = deque(), 0

    def abandon(self, gone: Callable[[Exchange], bool]) -> list[RequestId]:
        """Forget the exchanges that are `gone`, and return their requests."""
        if self._listener and gone(self._listener):
            self._listener = None
        numbers = [n for n, request_id in self._unsettled.items() if gone(self.waiting[request_id])]
        request_ids = [self._unsettled.pop(number) for number in numbers]
        for request_id in request_ids:
            del self.waiting[request_id]
        return request_ids

    def made_room(self) -> None:
        self._emptied.set()

    def _send_unasked(self, frame: bytes) -> None:
        if self._listener:
            self._listener.line.put(self._listener.number, frame)
            return
        self._backlog.append(frame)
        self._backlog_size += len(frame)
        while self._backlog_size > BACKLOG_BYTES:
            self._backlog_size -= len(self._backlog.popleft())
