"""`--with-channels`: a session with the bridge, carried inside a hub session."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import UNSET, Raw

from clawspan.v1 import session_pb2
from clawspan.v1.session_pb2 import AttachRequest, AttachResponse, Frame, Open
from clawspan_common.errors import ClawspanError, Unavailable
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Fields, Json, RpcError
from clawspan_common.mcp.session import Session
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from google.protobuf.any_pb2 import Any as Packed

FIRST_RETRY, LAST_RETRY = 0.05, 2.0
#: How long a request waits for a bridge that is away.
AWAY_SECONDS = 10.0


class Channels:
    """It uses the hub session's id and frame numbers, by which the bridge knows a repeated send."""

    def __init__(self, session: Session, peers: Peers, options: Packed, opening: Open) -> None:
        self._session = session
        # As the caller: the registry's own token must not lend it rights over the Gateways.
        self._stub: Any = peers.client(session_pb2, service="bridge", token=session.caller.token)
        self._opening = Open(
            session_id=session.id,
            options=options,
            state=session.state.own.get("bridge", "").encode(),
            cursor=opening.cursor,
            verbose=opening.verbose,
        )
        self._ids = itertools.count(1)
        self._waiting: dict[int, tuple[Frame, asyncio.Future[Fields]]] = {}
        self._outgoing = asyncio.Queue[AttachRequest]()
        self._attached = asyncio.Event()
        self._error: ClawspanError | None = None
        self._why_away = "The bridge is not reachable. Check that it runs."
        self._tools: dict[str, Raw] | None = None
        self._task = asyncio.create_task(self._run())

    async def opened(self) -> None:
        """Raises if the bridge refuses the session, or stays away."""
        try:
            async with asyncio.timeout(AWAY_SECONDS):
                await self._attached.wait()
        except TimeoutError:
            raise Unavailable(self._why_away) from None
        if self._error:
            raise self._error

    async def tools(self) -> dict[str, Raw]:
        if self._tools is None:
            page = await self.request("tools/list", {})
            tools = msgspec.json.decode(page["tools"], type=list[Raw])
            self._tools = {msgspec.json.decode(raw, type=_Named).name: raw for raw in tools}
        return self._tools

    async def request(
        self, method: str, params: object, number: int = 0, *, repeated: bool = False
    ) -> Fields:
        await self.opened()
        request_id, answer = next(self._ids), asyncio.Future[Fields]()
        data = jsonrpc.request(request_id, method, params)
        frame = Frame(number=number, data=data, repeated=repeated)
        self._waiting[request_id] = frame, answer
        self._outgoing.put_nowait(AttachRequest(frames=[frame]))
        try:
            return await answer
        except asyncio.CancelledError:
            self.notify("notifications/cancelled", {"requestId": request_id})
            raise
        finally:
            del self._waiting[request_id]

    def notify(self, method: str, params: object, number: int = 0) -> None:
        if not self._error:
            frame = Frame(number=number, data=jsonrpc.notification(method, params))
            self._outgoing.put_nowait(AttachRequest(frames=[frame]))

    def delivered(self, cursor: int) -> None:
        self._outgoing.put_nowait(AttachRequest(delivered=cursor))

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self) -> None:
        delay = FIRST_RETRY
        while True:
            try:
                async with aclosing(self._stub.Attach(self._requests(self._outgoing))) as responses:
                    async for response in responses:
                        delay = FIRST_RETRY
                        self._take(response)
                        await self._session.outlet.room()
            except Unavailable as error:
                self._why_away = error.message
            except ClawspanError as error:
                return self._fail(error)
            self._attached.clear()
            self._outgoing = asyncio.Queue()
            for frame, _ in self._waiting.values():
                frame.repeated = True
                self._outgoing.put_nowait(AttachRequest(frames=[frame]))
            await asyncio.sleep(delay)
            delay = min(delay * 2, LAST_RETRY)

    async def _requests(self, queue: asyncio.Queue[AttachRequest]) -> AsyncIterator[AttachRequest]:
        yield AttachRequest(open=self._opening)
        while True:
            yield await queue.get()

    def _take(self, response: AttachResponse) -> None:
        self._attached.set()
        session = self._session
        for frame in response.frames.splitlines():
            self._take_frame(frame)
        if response.state:
            self._opening.state = response.state
            session.state.own["bridge"] = response.state.decode()
            session.checkpoint()
        if response.cursor:
            self._opening.cursor = response.cursor
            session.outlet.advance(response.cursor, confirm=response.confirm)
        for notice in response.notices:
            session.outlet.notice(notice)

    def _take_frame(self, frame: bytes) -> None:
        message = jsonrpc.parse(frame)
        if message.id is UNSET:
            if message.method == "notifications/tools/list_changed":
                self._tools = None
            self._session.outlet.send(frame)
        elif isinstance(message.id, int) and message.id in self._waiting:
            _, answer = self._waiting[message.id]
            if answer.done():
                return
            if error := message.error:
                answer.set_exception(RpcError(error.code, error.message, error.data))
            elif isinstance(message.result, dict):
                answer.set_result(message.result)

    def _fail(self, error: ClawspanError) -> None:
        if self._attached.is_set():
            self._session.outlet.notice(error.message)
        self._error = error
        self._attached.set()
        for _, answer in self._waiting.values():
            if not answer.done():
                answer.set_exception(error)


class Introduction(msgspec.Struct):
    capabilities: Json = {}
    instructions: str = ""


class _Named(msgspec.Struct):
    name: str
