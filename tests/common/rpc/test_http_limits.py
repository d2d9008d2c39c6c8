import asyncio
from contextlib import suppress

import pytest

from clawspan_common.rpc import http_limits
from clawspan_common.rpc.http import HttpListener
from tests.support.waiting import eventually

PATIENCE = 0.05


class Site:
    """`/flood` answers without end, and any other path once the body is in and `go` is set."""

    def __init__(self):
        self.go, self.left = asyncio.Event(), False

    async def __call__(self, scope, receive, send):
        while (await receive()).get("more_body"):
            pass
        await send({"type": "http.response.start", "status": 200, "headers": []})
        if scope["path"] == "/flood":
            leaving = asyncio.create_task(receive())
            while not leaving.done():
                await send({"type": "http.response.body", "body": b"x" * 65536, "more_body": True})
                await asyncio.sleep(0)
            self.left = True
        await self.go.wait()
        await send({"type": "http.response.body", "body": b"done"})


@pytest.fixture
async def site():
    site = Site()
    listener = HttpListener(site)
    await listener.start("127.0.0.1:0")
    site.connect = lambda: asyncio.open_connection("127.0.0.1", listener.port)
    yield site
    site.go.set()
    await listener.stop(1)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(http_limits, "PATIENCE_SECONDS", PATIENCE)


async def test_a_head_without_end_is_refused(site, monkeypatch):
    monkeypatch.setattr(http_limits, "MAX_HEAD_BYTES", 1 << 10)
    reader, writer = await site.connect()
    writer.write(b"GET / HTTP/1.1\r\nx: " + b"y" * 2000)
    assert b"over 1 KiB" in await reader.read()
    writer.close()


@pytest.mark.parametrize(
    "sent", [b"", b"GET / HTTP/1.1\r\n", b"POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf"]
)
async def test_a_client_that_stops_sending_is_dropped(site, impatient, sent):
    reader, writer = await site.connect()
    writer.write(sent)
    with suppress(ConnectionResetError):
        assert await reader.read() == b""
    writer.close()


async def test_a_client_that_stops_reading_is_dropped_but_not_one_that_waits(site, impatient):
    (reader, waiting), (_, stalled) = await site.connect(), await site.connect()
    waiting.write(b"GET / HTTP/1.1\r\n\r\n")
    stalled.write(b"GET /flood HTTP/1.1\r\n\r\n")
    await eventually(lambda: site.left)
    await asyncio.sleep(3 * PATIENCE)
    site.go.set()
    assert await reader.readuntil(b"done")
    waiting.close()
    stalled.close()
