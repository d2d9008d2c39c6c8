"""Server-sent events."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

#: A comment this often keeps proxies from closing a quiet stream.
KEEPALIVE_SECONDS = 15.0


def event(data: bytes, name: bytes = b"message", cursor: int = 0) -> bytes:
    """`data` is JSON, in which a line break can only be white space."""
    line = data.replace(b"\n", b" ").replace(b"\r", b" ")
    return b"%bevent: %b\ndata: %b\n\n" % (b"id: %d\n" % cursor if cursor else b"", name, line)


async def disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class EventStream(Response):
    """Sends `events` until they end, the client leaves or `until` is set."""

    def __init__(self, events: AsyncGenerator[bytes, None], until: asyncio.Event) -> None:
        self._events, self._until = events, until
        self.raw_headers = [
            (b"content-type", b"text/event-stream"),
            (b"cache-control", b"no-store, no-transform"),
            (b"x-accel-buffering", b"no"),
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(body: bytes, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": body, "more_body": more})

        async def forward() -> None:
            async with aclosing(self._events):
                async for chunk in self._events:
                    await write(chunk)

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        jobs = (forward(), disconnected(receive), self._until.wait())
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            while True:
                done, _ = await asyncio.wait(
                    tasks, timeout=KEEPALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if done:
                    done.pop().result()
                    break
                await write(b": still here\n\n")
        finally:
            for task in tasks:
                task.cancel()
        await write(b"", more=False)
