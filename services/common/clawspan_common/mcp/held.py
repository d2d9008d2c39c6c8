"""Sessions that a replica holds between streams, so that one can outlive an HTTP request."""

import asyncio
import itertools
import logging
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from functools import partial

from msgspec import UNSET

from clawspan.v1.session_pb2 import JoinRequest, JoinResponse, Open, Seat
from clawspan_common import replica
from clawspan_common.errors import ClawspanError, InvalidArgument, LimitExceeded, NotFound
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import RpcError
from clawspan_common.mcp.session import Link, Session
from clawspan_common.mcp.switchboard import Exchange, Line, Switchboard
from clawspan_common.rpc.access import Caller

log = logging.getLogger(__name__)

#: A session that no stream has joined for this long is closed.
IDLE_SECONDS = 30 * 60.0
#: Many clients never close a session, so at this number a caller's longest idle one gives way.
MAX_PER_CALLER = 1000

GONE = "This session has ended, or its replica has. Start a new one with `initialize`."


class Held:
    def __init__(self, session: Session, board: Switchboard) -> None:
        self.session, self.board = session, board
        self._numbers = itertools.count(1)
        self._expiry: asyncio.TimerHandle | None = None
        self._last_used = time.monotonic()

    @property
    def idle_since(self) -> float:
        return math.inf if self.board.waiting else self._last_used

    async def serve(
        self, requests: AsyncIterator[JoinRequest]
    ) -> AsyncGenerator[JoinResponse, None]:
        line = Line()
        self.board.lines.add(line)
        self.cancel_expiry()
        reader = asyncio.create_task(self._read(line, requests))
        try:
            yield JoinResponse(replica=replica.REPLICA)
            while batch := await line.take():
                self.board.made_room()
                yield batch
        finally:
            reader.cancel()
            self.board.lines.discard(line)
            self.board.made_room()
            if not self.board.lines and not self.board.ended:
                self._expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.board.end)
            await self._abandon(lambda exchange: exchange.line is line)

    def cancel_expiry(self) -> None:
        if self._expiry:
            self._expiry.cancel()

    async def _read(self, line: Line, requests: AsyncIterator[JoinRequest]) -> None:
        try:
            async for request in requests:
                if self.board.ended:  # A closed session must not start a server again.
                    return
                self._last_used = time.monotonic()
                for part in request.parts:
                    await self._begin(Exchange(line, part.exchange), part.frame)
                if request.abandoned:
                    await self._abandon({Exchange(line, n) for n in request.abandoned}.__contains__)
                if request.close:
                    self.board.end(NotFound(GONE))
            line.end(None)
        except ClawspanError as error:
            self.board.end(error)
        except Exception:
            log.exception("session %s failed", self.session.id)
            self.board.end(ClawspanError("The session failed. `clawspan logs` has the details."))

    async def _begin(self, exchange: Exchange, frame: bytes) -> None:
        if not frame:
            self.board.listen(exchange)
            return
        number = next(self._numbers)
        try:
            message = jsonrpc.parse(frame)
            if message.method and message.id is not UNSET:
                if message.id is None or message.id in self.board.waiting:
                    problem = "A request needs an id that is not in use."
                    raise RpcError(jsonrpc.INVALID_REQUEST, problem)
                self.board.expect(exchange, message.id, number)
                await self.session.receive(frame, number)
                return
            await self.session.receive(frame, number)
        except RpcError as error:
            exchange.line.put(exchange.number, jsonrpc.failure(None, error))
        exchange.line.put(exchange.number)

    async def _abandon(self, gone: Callable[[Exchange], bool]) -> None:
        for request_id in self.board.abandon(gone):
            if self.session.stateless:  # In the handshake era, leaving is not cancelling.
                frame = jsonrpc.notification("notifications/cancelled", {"requestId": request_id})
                await self.session.receive(frame, next(self._numbers))


class HeldSessions:
    def __init__(self, open_: Callable[[Link], Awaitable[Session]], live: set[Session]) -> None:
        """Each session is in `live` for as long as it is held."""
        self._open, self._live = open_, live
        self._held: dict[str, Held] = {}
        self._closing: set[asyncio.Task[None]] = set()

    async def join(
        self, requests: AsyncIterator[JoinRequest], caller: Caller
    ) -> AsyncGenerator[JoinResponse, None]:
        """Returns the responses of one stream."""
        seat = (await anext(requests, JoinRequest())).seat
        if not seat.key:
            raise InvalidArgument("The first message must hold `seat`, with a `key`.")
        if seat.key not in self._held and seat.HasField("options"):
            await self._make(seat, caller)
        held = self._held.get(seat.key)
        if held and held.session.caller == caller:
            return held.serve(requests)
        raise NotFound(GONE) if seat.replica == replica.REPLICA else replica.not_here(GONE)

    async def closed(self) -> None:
        """Wait until the sessions that have ended have let go of their processes."""
        await asyncio.gather(*self._closing)

    async def _make(self, seat: Seat, caller: Caller) -> None:
        self._make_room(caller)
        # A key may be used again, but the id must not: with a frame's number it names a send.
        opening = Open(session_id=replica.new_id(), options=seat.options)
        board = Switchboard()
        session = await self._open(Link(opening, caller, board))
        if seat.key in self._held:  # Another stream was quicker.
            await session.close()
            return
        self._held[seat.key] = Held(session, board)
        self._live.add(session)
        board.on_end = partial(self._close, seat.key)

    def _make_room(self, caller: Caller) -> None:
        own = [held for held in self._held.values() if held.session.caller.name == caller.name]
        if len(own) >= MAX_PER_CALLER:
            oldest = min(own, key=lambda held: held.idle_since)
            if oldest.idle_since == math.inf:
                raise LimitExceeded(
                    f"The token {caller.name!r} has {MAX_PER_CALLER} busy sessions. Close some."
                )
            oldest.board.end(NotFound(GONE))

    def _close(self, key: str) -> None:
        held = self._held.pop(key)
        held.cancel_expiry()
        self._live.discard(held.session)
        task = asyncio.create_task(held.session.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
