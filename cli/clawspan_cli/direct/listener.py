"""The daemon's side."""

import asyncio
from contextlib import aclosing
from pathlib import Path

from clawspan_cli.direct.connection import Connection
from clawspan_cli.direct.wire import end_record, record
from clawspan_common.mcp.tunnel import Tunnel
from clawspan_common.rpc.access import LOCAL
from clawspan_common.rpc.server import Server, presentable


class Listener:
    """Only the owner can reach the socket's folder, so every caller is the local user."""

    def __init__(self, tunnel: Tunnel, server: Server) -> None:
        self._tunnel, self._server = tunnel, server
        self._streams: set[asyncio.Task[None]] = set()

    async def start(self, path: Path) -> None:
        loop = asyncio.get_running_loop()
        self._socket = await loop.create_unix_server(lambda: Connection(self._accept), path)

    async def stop(self, grace: float) -> None:
        """Take no new streams, and give the open ones `grace` seconds."""
        self._socket.close()
        if self._streams:
            await asyncio.wait(self._streams, timeout=grace)
        for stream in self._streams:
            stream.cancel()
        await asyncio.gather(*self._streams, return_exceptions=True)

    def _accept(self, connection: Connection) -> asyncio.Task[None]:
        stream = asyncio.create_task(self._respond(connection))
        self._streams.add(stream)
        stream.add_done_callback(self._streams.discard)
        return stream

    async def _respond(self, connection: Connection) -> None:
        with self._server.occupied():
            error = None
            try:
                async with aclosing(self._tunnel.carry(connection, LOCAL)) as batches:
                    async for batch in batches:
                        await connection.write(record(*batch))
                        del batch  # It may be large, and the next one far off.
            except Exception as failure:
                error = presentable(failure, "Attach")
            await connection.write(end_record(error))
