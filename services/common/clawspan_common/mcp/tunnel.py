"""`SessionService`: runs an MCP session at the far end of a stream of frames."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing
from typing import Any, NamedTuple

from google.protobuf.message import Message

from clawspan.v1.session_pb2 import AttachRequest, AttachResponse, JoinRequest, JoinResponse
from clawspan_common.errors import ClawspanError, InvalidArgument, Unavailable
from clawspan_common.mcp.held import HeldSessions
from clawspan_common.mcp.outlet import Outlet
from clawspan_common.mcp.parcels import Inbound, Outbound
from clawspan_common.mcp.session import Link, Session
from clawspan_common.rpc.access import Caller, Scope, requires

log = logging.getLogger(__name__)

#: How long requests may still be answered after the client has closed its side.
FINISH_GRACE = 5.0


class SessionKind(NamedTuple):
    #: The message in `Open.options` that asks for this kind.
    options: type[Message]
    #: Given those options, checks the caller's scope and makes the session.
    open: Callable[[Any, Link], Awaitable[Session]]


class Tunnel:
    def __init__(self) -> None:
        self._kinds: dict[str, SessionKind] = {}
        self.sessions: set[Session] = set()
        self._held = HeldSessions(self.open, self.sessions)

    def offer(self, kinds: Iterable[SessionKind]) -> None:
        self._kinds |= {kind.options.DESCRIPTOR.full_name: kind for kind in kinds}

    async def open(self, link: Link) -> Session:
        packed = link.opening.options
        if not link.opening.session_id:
            raise InvalidArgument("The first message must hold `open`, with a `session_id`.")
        if not (kind := self._kinds.get(packed.TypeName())):
            raise InvalidArgument(
                f"This service offers no {packed.TypeName()}. Check that CLAWSPAN_BRIDGE and "
                "CLAWSPAN_REGISTRY each name the right service."
            )
        return await kind.open(kind.options.FromString(packed.value), link)

    async def drain(self, grace: float) -> None:
        """Let requests in flight finish, then send every client on to another replica."""
        await asyncio.gather(*(self._send_on(session, grace) for session in self.sessions))
        await self._held.closed()

    async def _send_on(self, session: Session, grace: float) -> None:
        await session.finish(grace)
        session.outlet.end(Unavailable("The service is stopping.", reason="DRAINING"))

    @requires(Scope.READ, Scope.CALL)
    async def Attach(
        self, requests: AsyncIterator[AttachRequest], caller: Caller
    ) -> AsyncIterator[AttachResponse]:
        parcels = (Inbound(each, [frame.data for frame in each.frames]) async for each in requests)
        async with aclosing(self.carry(parcels, caller)) as batches:
            async for response, frames in batches:
                response.frames, frames = frames, b""
                yield response

    async def carry(
        self, parcels: AsyncIterator[Inbound], caller: Caller
    ) -> AsyncGenerator[Outbound, None]:
        """`Attach`, on any transport."""
        first = await anext(parcels, Inbound(AttachRequest(), []))
        outlet = Outlet(verbose=first.request.open.verbose)
        session = await self.open(Link(first.request.open, caller, outlet))
        self.sessions.add(session)
        session.checkpoint()  # So that there is a first response, which says that we are open.
        reader = asyncio.create_task(_read(session, first, parcels))
        try:
            while batch := await outlet.take():
                yield batch
                del batch  # It may be large, and the next one far off.
        finally:
            reader.cancel()
            self.sessions.discard(session)
            await asyncio.shield(session.close())

    @requires(Scope.READ, Scope.CALL)
    async def Join(
        self, requests: AsyncIterator[JoinRequest], caller: Caller
    ) -> AsyncIterator[JoinResponse]:
        async with aclosing(await self._held.join(aiter(requests), caller)) as responses:
            async for response in responses:
                yield response


async def _take(session: Session, parcel: Inbound) -> None:
    if parcel.request.delivered:
        session.delivered(parcel.request.delivered)
    for frame, data in zip(parcel.request.frames, parcel.data, strict=True):
        if session.outlet.full:
            await session.outlet.room()
        await session.receive(data, frame.number, repeated=frame.repeated)


async def _read(session: Session, first: Inbound, parcels: AsyncIterator[Inbound]) -> None:
    try:
        await _take(session, first)
        async for parcel in parcels:
            await _take(session, parcel)
            del parcel
        await session.finish(FINISH_GRACE)
        session.outlet.end()
    except ClawspanError as error:
        session.outlet.end(error)
    except Exception:
        log.exception("session %s failed", session.id)
        session.outlet.end(ClawspanError("The session failed. `clawspan logs` has the details."))
