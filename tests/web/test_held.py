"""The limits of held sessions, with both ends of the stream in this process."""

import asyncio
from types import SimpleNamespace

import pytest

from clawspan.v1.session_pb2 import Open, Seat
from clawspan_common import replica
from clawspan_common.errors import LimitExceeded, NotFound
from clawspan_common.mcp import held, jsonrpc, switchboard
from clawspan_common.mcp.session import Session
from clawspan_common.mcp.tunnel import SessionKind, Tunnel
from clawspan_common.rpc.access import LOCAL, ROOT
from clawspan_web.mcp import joined as joining
from clawspan_web.mcp.joined import Joined
from tests.support.waiting import eventually

OPENING = jsonrpc.request(0, "initialize", {"protocolVersion": "2025-11-25"})


class Silent(Session):
    def capabilities(self):
        return {}

    async def answer(self, request):
        await asyncio.Future()


@pytest.fixture
async def tunnel():
    async def open_silent(_options, link):
        return Silent(link)

    tunnel = Tunnel()
    tunnel.offer([SessionKind(Open, open_silent)])
    yield tunnel
    await tunnel.drain(0)


async def join(tunnel, key, *, make=True, caller=LOCAL):
    seat = Seat(key=key)
    if make:
        seat.options.Pack(Open())
    return await Joined.open(SimpleNamespace(Join=lambda asked: tunnel.Join(asked, caller)), seat)


async def test_a_session_outlives_its_stream_until_it_has_been_idle(tunnel, monkeypatch):
    first = await join(tunnel, "key")
    first.leave()
    with pytest.raises(NotFound):
        await join(tunnel, "key", make=False, caller=ROOT)
    second = await join(tunnel, "key", make=False)
    assert jsonrpc.parse(await second.begin(OPENING).next()).result
    monkeypatch.setattr(held, "IDLE_SECONDS", 0)
    second.leave()
    await eventually(lambda: not tunnel.sessions)


async def test_at_the_limit_an_idle_session_gives_way_but_no_busy_one(tunnel, monkeypatch):
    async def busy(key):
        joined = await join(tunnel, key)
        await joined.begin(OPENING).next()
        joined.begin(jsonrpc.request(1, "wait", {}))
        await joined.begin(jsonrpc.request(2, "ping", {})).next()
        return joined

    monkeypatch.setattr(held, "MAX_PER_CALLER", 2)
    oldest, idle = await busy("oldest"), await join(tunnel, "idle")
    await busy("newest")
    await idle.ended.wait()
    with pytest.raises(LimitExceeded):
        await join(tunnel, "one more")
    await join(tunnel, "another caller's", caller=ROOT)
    assert not oldest.ended.is_set()


async def test_a_client_that_does_not_read_costs_bounded_memory(tunnel, monkeypatch):
    monkeypatch.setattr(switchboard, "BACKLOG_BYTES", 30)
    monkeypatch.setattr(joining, "MAX_UNREAD_BYTES", 100)
    joined = await join(tunnel, "key")
    (session,) = tunnel.sessions
    for number in range(9):
        session.outlet.send(b"%010d" % number)
    listener = joined.begin(b"")
    assert [int(await listener.next()) for _ in range(3)] == [6, 7, 8]
    for _ in range(1000):
        session.outlet.send(b"0123456789")
    assert jsonrpc.parse(await joined.begin(OPENING).next()).result
    assert listener.unread == 110
    with pytest.raises(LimitExceeded):
        while await listener.next():
            pass


async def test_seeking_tries_more_often_the_more_replicas_it_meets(monkeypatch):
    monkeypatch.setattr(replica, "MAX_PAUSE", 0)
    asked = []

    async def call():
        asked.append(str(len(asked) % 3))
        raise NotFound("gone", reason=replica.OTHER_REPLICA, replica=asked[-1])

    with pytest.raises(NotFound, match="gone"):
        await replica.seek(call)
    assert len(asked) == 3 * replica.TRIES_PER_REPLICA


def test_a_warning_for_the_client_s_stderr_goes_to_the_log(caplog):
    board = switchboard.Switchboard()
    board.notice("files: Cannot start it.")
    board.notice("Connected to files.", verbose=True)
    assert "Cannot start" in caplog.text and "Connected" not in caplog.text
