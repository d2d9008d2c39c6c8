"""The daemon's end of the direct socket."""

import asyncio
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from tempfile import TemporaryDirectory
from unittest.mock import Mock

import pytest

from clawspan.v1.session_pb2 import AttachRequest, Frame
from clawspan_cli.direct import client, wire
from clawspan_cli.direct.connection import Connection
from clawspan_common.errors import BY_STATUS, ClawspanError
from clawspan_common.mcp.parcels import Inbound
from tests.support.mcp_client import hub
from tests.support.waiting import GUARD


def connected():
    connection, transport = Connection(Mock()), Mock(asyncio.Transport)
    connection.connection_made(transport)
    return connection, transport


def feed(connection, stream, size):
    while stream:
        buffer = connection.get_buffer(-1)
        count = min(size(), len(buffer), len(stream))
        buffer[:count], stream = stream[:count], stream[count:]
        connection.buffer_updated(count)


def recorded(parcel):
    return b"".join(wire.record(parcel.request, b"\n".join(parcel.data)))


def random_parcel(rng):
    data = [rng.randbytes(rng.randint(1, 50)).replace(b"\n", b".") for _ in range(rng.randrange(4))]
    frames = [Frame(number=rng.randrange(1000)) for _ in data]
    return Inbound(AttachRequest(frames=frames, delivered=rng.randrange(2)), data)


async def test_records_arrive_as_sent_however_the_stream_is_cut():
    rng = random.Random(4)
    for _ in range(300):
        sent = [random_parcel(rng) for _ in range(rng.randrange(6))]
        connection, _ = connected()
        stream = b"".join([*map(recorded, sent), *wire.end_record()])
        feed(connection, stream, lambda: rng.randint(1, 30))
        assert [parcel async for parcel in connection] == sent


async def test_nothing_more_is_read_while_the_session_is_behind():
    connection, transport = connected()
    feed(connection, recorded(Inbound(AttachRequest(delivered=1), [])) * 2, lambda: 100)
    transport.pause_reading.assert_called_once()
    await anext(connection)
    transport.resume_reading.assert_not_called()
    await anext(connection)
    transport.resume_reading.assert_called_once()


async def test_a_write_waits_until_the_pump_has_room_for_all_of_it():
    ours, theirs = socket.socketpair()
    loop, frames = asyncio.get_running_loop(), bytes(16 << 20)
    transport, connection = await loop.connect_accepted_socket(lambda: Connection(Mock()), ours)
    writing = asyncio.create_task(connection.write((b"", frames)))
    with theirs:
        theirs.setblocking(False)
        left = len(wire.GREETING + frames)
        while left > len(frames) // 2:
            left -= len(await loop.sock_recv(theirs, 1 << 20))
        assert not writing.done()
        writing.add_done_callback(lambda _: transport.abort())
        while chunk := await loop.sock_recv(theirs, 1 << 20):
            left -= len(chunk)
    assert left == 0


@pytest.mark.parametrize("kind", [ClawspanError, *BY_STATUS.values()])
def test_an_error_keeps_its_class_and_all_it_says(kind):
    sent = kind("No é\udcff.", reason="WHY", name="a")
    received = wire.error_in(wire.end_record(sent)[1])
    assert (type(received), vars(received)) == (kind, vars(sent))


@pytest.mark.parametrize("junk", [b"GET / HTTP/1.1\r\n\r\n", wire.HEADER.pack(1, 0) + b"\xff"])
def test_junk_ends_its_own_connection_alone(machine, junk):
    other = hub(machine)
    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.settimeout(GUARD)
        stranger.connect(str(machine.state / "run" / "direct.sock"))
        stranger.sendall(junk)
        with suppress(ConnectionResetError):
            while stranger.recv(1000):  # Times out unless the daemon closes.
                pass
    assert other.request("ping") == {}
    assert "Traceback" not in machine.run("logs").stdout


@pytest.mark.parametrize("greeting", [b"", b"2"])
def test_a_daemon_that_is_silent_or_of_another_format_is_not_used(greeting, monkeypatch):
    monkeypatch.setattr(client, "GREETING_SECONDS", 0.2)
    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind(path := f"{folder}/s")
        daemon.listen()
        daemon.settimeout(GUARD)
        with ThreadPoolExecutor() as pool:
            link = pool.submit(client.connect, path)
            with daemon.accept()[0] as accepted:
                with suppress(BrokenPipeError):
                    accepted.sendall(greeting)
                assert link.result(GUARD) is None
