"""The daemon's end of the direct socket."""

import asyncio
import random
import socket
from contextlib import suppress
from unittest.mock import Mock

import pytest

from clawspan.v1.session_pb2 import AttachRequest, Frame
from clawspan_cli.direct import wire
from clawspan_cli.direct.connection import Connection
from clawspan_common.errors import BY_STATUS, ClawspanError
from clawspan_common.mcp.parcels import Inbound
from tests.support.mcp_client import StdioClient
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
        assert [parcel async for parcel in connection.parcels()] == sent


async def test_nothing_more_is_read_while_the_session_is_behind():
    connection, transport = connected()
    feed(connection, recorded(Inbound(AttachRequest(delivered=1), [])) * 2, lambda: 100)
    transport.pause_reading.assert_called_once()
    parcels = connection.parcels()
    await anext(parcels)
    transport.resume_reading.assert_not_called()
    await anext(parcels)
    transport.resume_reading.assert_called_once()


@pytest.mark.parametrize("kind", [ClawspanError, *BY_STATUS.values()])
def test_an_error_keeps_its_class_and_all_it_says(kind):
    sent = kind("No é\udcff.", reason="WHY", name="a")
    received = wire.error_in(wire.end_record(sent)[1])
    assert (type(received), vars(received)) == (kind, vars(sent))


@pytest.mark.parametrize("junk", [b"GET / HTTP/1.1\r\n\r\n", wire.HEADER.pack(1, 0) + b"\xff"])
def test_junk_ends_its_own_connection_alone(machine, junk):
    client = StdioClient(machine.spawn("hub"))
    client.initialize()
    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.settimeout(GUARD)
        stranger.connect(str(machine.state / "run" / "direct.sock"))
        stranger.sendall(junk)
        with suppress(ConnectionResetError):
            assert len(stranger.recv(1000, socket.MSG_WAITALL)) < 1000
    assert client.request("ping") == {}
