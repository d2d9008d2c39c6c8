"""One gRPC stream to a held session, shared by every HTTP request of that session here."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections import deque
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from clawspan.v1.session_pb2 import JoinRequest, JoinResponse, Seat
from clawspan_common.errors import ClawspanError, LimitExceeded, Unavailable
from clawspan_common.mcp.outlet import BATCH_BYTES

if TYPE_CHECKING:
    from clawspan.v1.session_pb2_grpc import SessionServiceAsyncStub

#: A client that leaves this much unread loses that response, and delays nobody.
MAX_UNREAD_BYTES = 16 << 20


class Exchange:
    """The frames for one HTTP response."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.unread = 0
        self._frames: deque[bytes | ClawspanError] = deque()
        self._filled = asyncio.Event()

    def put(self, frame: bytes | ClawspanError) -> None:
        self._frames.append(frame)
        self.unread += len(frame) if isinstance(frame, bytes) else 0
        self._filled.set()

    async def next(self) -> bytes:
        """Empty at the end. Raises if the session or the way to it was lost."""
        if not self._frames:
            self._filled.clear()
            await self._filled.wait()
        frame = self._frames.popleft()
        if isinstance(frame, ClawspanError):
            raise frame
        self.unread -= len(frame)
        return frame


class Joined:
    def __init__(self, seat: Seat) -> None:
        self.replica = ""
        self.ended = asyncio.Event()
        self._outgoing = deque([JoinRequest(seat=seat), JoinRequest()])
        self._batched = 0
        self._filled = asyncio.Event()
        self._numbers = itertools.count(1)
        self._exchanges: dict[int, Exchange] = {}
        self._last_used = time.monotonic()
        self._reader: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, sessions: SessionServiceAsyncStub, seat: Seat) -> Joined:
        joined = cls(seat)
        responses = aiter(sessions.Join(joined._requests()))
        try:
            joined.replica = (await anext(responses)).replica
        except BaseException:
            joined.leave()
            raise
        joined._reader = asyncio.create_task(joined._read(responses))
        return joined

    def idle_seconds(self) -> float:
        return 0.0 if self._exchanges else time.monotonic() - self._last_used

    def begin(self, frame: bytes) -> Exchange:
        """Send a frame; an empty one asks for the frames that belong to no request."""
        exchange = Exchange(next(self._numbers))
        if self.ended.is_set():
            exchange.put(Unavailable("The session was lost before this was sent."))
            return exchange
        self._exchanges[exchange.number] = exchange
        self._batch(len(frame)).parts.add(exchange=exchange.number, frame=frame)
        return exchange

    def abandon(self, exchange: Exchange) -> None:
        if self._exchanges.pop(exchange.number, None):
            self._batch(0).abandoned.append(exchange.number)

    def close_session(self) -> None:
        self._batch(0).close = True

    def leave(self, error: ClawspanError | None = None) -> None:
        """End the stream. The session lives on."""
        self.ended.set()
        self._filled.set()
        for exchange in self._exchanges.values():
            exchange.put(error or Unavailable("The web service is stopping."))
        self._exchanges.clear()

    def _batch(self, size: int) -> JoinRequest:
        """The message that leaves next, so whatever comes during a write shares the next one."""
        if self._batched >= BATCH_BYTES:
            self._outgoing.append(JoinRequest())
            self._batched = 0
        self._batched += size
        self._last_used = time.monotonic()
        self._filled.set()
        return self._outgoing[-1]

    async def _requests(self) -> AsyncIterator[JoinRequest]:
        while not self.ended.is_set():
            if len(self._outgoing) == 1:
                await self._filled.wait()
                self._filled.clear()
                self._outgoing.append(JoinRequest())
                self._batched = 0
            yield self._outgoing.popleft()

    async def _read(self, responses: AsyncIterator[JoinResponse]) -> None:
        try:
            async for response in responses:
                for part in response.parts:
                    self._deliver(part.exchange, part.frame)
        except ClawspanError as error:
            self.leave(error)
        finally:
            self.leave(Unavailable("The session has ended."))

    def _deliver(self, number: int, frame: bytes) -> None:
        if not (exchange := self._exchanges.get(number)):
            return
        if exchange.unread > MAX_UNREAD_BYTES:
            exchange.put(LimitExceeded("This response was not read quickly enough."))
            self.abandon(exchange)
            return
        exchange.put(frame)
        if not frame:
            del self._exchanges[number]
