"""One pump's socket, as the daemon sees it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Self, cast

from google.protobuf.message import DecodeError

from clawspan.v1.session_pb2 import AttachRequest
from clawspan_cli.direct.wire import END, GREETING, HEADER, SEND_BUFFER, Record
from clawspan_common.errors import InvalidArgument
from clawspan_common.mcp.parcels import Inbound
from clawspan_common.rpc.endpoints import MAX_MESSAGE_BYTES


class Connection(asyncio.BufferedProtocol):
    """Reads each record into place, which takes fewer copies than asyncio's streams."""

    def __init__(self, serve: Callable[["Connection"], asyncio.Task[None]]) -> None:
        """The task of `serve` is cancelled when the pump has gone."""
        self._serve = serve
        self._header = self._unfilled = memoryview(bytearray(HEADER.size))
        self._body: memoryview | None = None
        self._inbox = asyncio.Queue[tuple[int, memoryview]]()
        self._writable = asyncio.Event()
        self._writable.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Inbound:
        message_size, body = await self._inbox.get()
        if self._inbox.empty():
            self._transport.resume_reading()
        if message_size == END:
            raise StopAsyncIteration
        try:
            request = AttachRequest.FromString(bytes(body[:message_size]))
        except DecodeError:
            raise InvalidArgument("This socket is only for `serve` and `hub`.") from None
        count = len(request.frames)
        return Inbound(request, bytes(body[message_size:]).split(b"\n", count - 1) if count else [])

    async def write(self, record: Record) -> None:
        """Returns when the system has taken all of it, so that closing loses nothing."""
        if not self._transport.is_closing():
            self._transport.writelines(record)
        await self._writable.wait()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        with suppress(OSError):  # The pump may have gone already.
            self._transport.get_extra_info("socket").setsockopt(*SEND_BUFFER)
        self._transport.set_write_buffer_limits(0)
        self._transport.write(GREETING)
        self._task = self._serve(self)
        self._task.add_done_callback(lambda _: self._transport.abort())

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._unfilled

    def buffer_updated(self, nbytes: int) -> None:
        self._unfilled = self._unfilled[nbytes:]
        if self._unfilled:
            return
        message_size, rest_size = HEADER.unpack(self._header)
        size = max(message_size, 0) + rest_size
        if size > MAX_MESSAGE_BYTES:
            self._transport.abort()
        elif size and self._body is None:
            self._body = self._unfilled = memoryview(bytearray(size))
        else:
            if not self._inbox.empty():  # A session that is behind costs bounded memory.
                self._transport.pause_reading()
            self._inbox.put_nowait((message_size, self._body or memoryview(b"")))
            self._body, self._unfilled = None, self._header

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._task.cancel()
