"""A machine or a Gateway that misbehaves gives a clear error or a gap, and then all goes on."""

import asyncio
import json
import os
import resource
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from websockets.asyncio.server import broadcast

from clawspan_bridge.gateway import connection
from clawspan_bridge.gateway.address import Address
from clawspan_bridge.gateway.device import Device
from clawspan_bridge.gateway.protocol import SCOPES
from clawspan_cli.simulated import wire
from clawspan_cli.simulated.driver import SimulatedGateway
from clawspan_cli.simulated.sessions import Entry
from clawspan_cli.simulated.wire import Refusal
from tests.bridge.support import OWNER_CHAT, PERMISSION
from tests.support.waiting import GUARD, until

OTHER_CHAT = "agent:main:other"


@contextmanager
def full_disk(pid):
    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can limit another process's files")
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)


@pytest.fixture
def set_clock(monkeypatch):
    """Moves the simulated Gateway's clock by some seconds."""

    def move(seconds):
        shifted = SimpleNamespace(time_ns=lambda: time.time_ns() + seconds * 10**9)
        monkeypatch.setattr(wire, "time", shifted)

    return move


def tick(gateway, client):
    """Returns once the bridge has stored a tick's time."""
    gateway.thread.call(lambda: gateway.state.broadcast("tick", {"ts": wire.now_ms()}))
    gateway.write("after the tick", session_key="agent:main:ticks")
    client.events(1, session_key="agent:main:ticks")


def send_raw(gateway, text):
    sockets = [link.socket for link in gateway.state.links]
    gateway.thread.call(lambda: broadcast(sockets, text))


def test_a_full_disk_is_named_and_loses_nothing(quiet, own_serve):
    client = own_serve(quiet, stderr=subprocess.PIPE)
    quiet.write("before")
    (before,) = client.events(1)
    with full_disk(own_serve.daemon_pid()):
        quiet.write("while it was full")
        assert b"disk space" in client.process.stderr.readline()
        assert "disk space" in client.error(
            "events_wait", after_cursor=before["cursor"], timeout_ms=1
        )
        assert "disk space" in client.error("permissions_list_open")
        assert "disk space" in client.error("messages_send", session_key=OWNER_CHAT, text="no")
        client.notify(f"{PERMISSION}_request", {"request_id": "abcde"})
        assert len(client.data("messages_read", session_key=OWNER_CHAT)["messages"]) == 2
        late = own_serve(quiet, handshake=False, stderr=subprocess.PIPE)
        assert b"disk space" in late.process.stderr.readline()
    assert client.pushed(2) == ["before", "while it was full"]
    assert late.initialize() and quiet.outbox() == []
    assert until(lambda: not client.call("permissions_list_open").get("isError"))


def test_a_damaged_event_is_a_gap_and_a_damaged_file_is_named(quiet, own_serve, machine):
    client = own_serve(quiet)
    quiet.write("one", "two", "three")
    one, two, _ = client.events(3)
    client.close()
    machine.run("down")
    store = machine.state / "bridge.sqlite"
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE events SET data = x'7b00' WHERE cursor = ?", (two["cursor"],))
    client = own_serve(quiet)
    page = client.data("events_poll", after_cursor=one["cursor"])
    assert [event["text"] for event in page["events"]] == ["three"]
    assert "damaged" in page["gap"]["causes"][0]
    client.close()
    machine.run("down")
    store.write_bytes(b"\x07" * 8192)
    done = machine.run("serve", "--url", quiet.url, "--token", quiet.token, check=False)
    assert done.returncode == 1 and "bridge.sqlite is damaged" in done.stderr


def test_a_laptop_that_slept_gets_what_came_meanwhile(own_serve):
    with SimulatedGateway(echo=False, tick_ms=150) as gateway:
        client = own_serve(gateway)
        sleepers = (client.process.pid, own_serve.daemon_pid())
        for pid in sleepers:
            os.kill(pid, signal.SIGSTOP)
        try:
            gateway.write("waiting in the socket")
            gateway.drop_connections()
            gateway.write("after the Gateway gave up")
        finally:
            for pid in sleepers:
                os.kill(pid, signal.SIGCONT)
        assert client.pushed(2) == ["waiting in the socket", "after the Gateway gave up"]


@pytest.mark.parametrize("seconds", [-600, 600])
@pytest.mark.parametrize("ticked", [True, False], ids=["while connected", "during the break"])
def test_a_jump_of_the_gateways_clock_loses_nothing(seconds, ticked, quiet, serve, set_clock):
    """A tick that is older than our clock says is also what a laptop finds when it wakes."""
    client = serve(quiet)
    quiet.write("before")
    client.events(1)
    set_clock(seconds)
    if ticked:
        tick(quiet, client)
    quiet.stop(kill=True)
    quiet.write("missed")
    quiet.start()
    assert client.texts(2, session_key=OWNER_CHAT) == ["before", "missed"]


async def test_a_jump_of_our_clock_ends_the_connection_whose_skew_it_falsifies(monkeypatch):
    with SimulatedGateway(tick_ms=200) as gateway:
        address = Address(gateway.url, gateway.token)
        async with connection.open_connection(address, Device(bytes(32)), SCOPES) as opened:
            later = SimpleNamespace(time=lambda: time.time() + 3600, monotonic=time.monotonic)
            async with asyncio.timeout(GUARD):
                listening = asyncio.create_task(opened.listen(lambda *_: None))
                await opened.call("sessions.list", {})
                monkeypatch.setattr(connection, "time", later)
                assert "clock" in await listening


def test_a_reset_that_was_followed_but_not_announced_gives_no_gap(quiet, serve, set_clock):
    client = serve(quiet)
    quiet.write("before")
    client.events(1)
    set_clock(1)
    quiet.state.sessions[OWNER_CHAT].entries = [Entry("system", "Reset", seq=1)]  # As `/new` does.
    tick(quiet, client)
    quiet.drop_connections()
    quiet.write("after")
    assert client.texts(2, session_key=OWNER_CHAT) == ["before", "after"]


def test_malformed_frames_from_the_gateway_cost_nothing(quiet, serve):
    client = serve(quiet)
    event = '{"type":"event","event":"%s","payload":%s}'
    deep = "[" * 100_000 + "]" * 100_000
    payloads = ("null", "[]", '{"id":7}', '{"sessionKey":"k","message":7}', deep)
    names = ("session.message", "sessions.changed", "tick", "session.approval")
    names += ("exec.approval.requested", "plugin.approval.resolved")
    for frame in ("", "junk", "[]", b"\xff", *(event % (n, p) for n in names for p in payloads)):
        send_raw(quiet, frame)
    quiet.write("still here")
    assert client.texts(1) == ["still here"]


def test_a_frame_over_the_limit_from_the_gateway_costs_a_reconnect(quiet, serve):
    client = serve(quiet)
    (link,) = quiet.state.links
    header = b"\x81\x7f" + (1 << 40).to_bytes(8)
    quiet.thread.call(lambda: link.socket.transport.write(header))
    quiet.write("still here")
    assert client.texts(1) == ["still here"]


def test_an_unreadable_answer_fails_its_call_at_once(quiet, serve):
    client = serve(quiet)
    (link,) = quiet.state.links
    quiet.swallow("sessions.list")
    asked = len(quiet.calls("sessions.list"))
    call = client.start("tools/call", {"name": "conversations_list"})
    until(lambda: len(quiet.calls("sessions.list")) > asked)
    send_raw(quiet, f'{{"type":"res","id":"{link.request_id}","ok":true,"payload":{{')
    assert "malformed" in client.response(call)["result"]["content"][0]["text"]


@pytest.mark.parametrize("fault", ["message", "transcript"])
def test_what_cannot_be_read_is_a_gap_and_holds_up_nothing_else(fault, quiet, serve):
    client = serve(quiet)
    quiet.stop(kill=True)
    quiet.write("unreadable")
    if fault == "message":
        quiet.state.sessions[OWNER_CHAT].entries[0].content = [{"type": "file", "media": "odd"}]
    else:
        for _ in range(100):
            quiet.fail("chat.history")
    quiet.start()
    assert OWNER_CHAT in client.data("events_wait", timeout_ms=15_000)["gap"]["causes"][0]
    quiet.write("next", session_key=OTHER_CHAT)
    assert until(client.polled) == ["next"]


def test_a_catch_up_that_keeps_failing_is_named_and_not_a_timeout(quiet, serve):
    client = serve(quiet)
    quiet.server.faults["sessions.list"].extend([lambda _: Refusal("no list today")] * 1000)
    quiet.drop_connections()
    quiet.write("missed")
    until(lambda: "no list today" in str(client.call("events_wait", timeout_ms=50)))
    quiet.server.faults["sessions.list"].clear()
    assert client.pushed(1) == ["missed"]


def test_a_long_text_whose_rest_was_being_fetched_comes_whole(quiet, serve):
    client, text = serve(quiet), "word " * 3000
    quiet.swallow("chat.message.get")
    quiet.write(text)
    until(lambda: quiet.calls("chat.message.get"))
    quiet.drop_connections()
    assert client.texts(1) == [text]


def test_a_daemon_killed_while_a_client_is_behind_repeats_no_push(quiet, own_serve):
    behind, lively = own_serve(quiet, handshake=False), own_serve(quiet)
    behind.request("initialize", {"protocolVersion": "2025-11-25"})
    texts = [f"{number} {'x' * 100_000}" for number in range(200)]
    for start in range(0, len(texts), 50):
        quiet.write(*texts[start : start + 50])
        until(lambda: len(lively.notifications) >= start + 50)  # noqa: B023
    lively.close()
    behind.notify("notifications/initialized")  # Now the whole backlog is pushed at once.
    behind.pushed(1)
    own_serve.kill_daemon()
    quiet.write("last")
    until(lambda: behind.notifications and "last" in str(behind.notifications[-1]))
    assert [text[:4] for text in behind.pushed(1)] == [text[:4] for text in (*texts, "last")]


def test_malformed_frames_from_the_client_are_answered_and_the_session_goes_on(quiet, serve):
    client = serve(quiet)
    for junk in (b"\xff\xfe", b"[]", b'{"jsonrpc":"2.0"}', b"[" * 100_000):
        client.write(junk + b"\n")
        assert client.response(None)["error"]["code"] in (-32700, -32600)
    nested = json.loads("[" * 600 + "]" * 600)
    for arguments in ({"limit": nested}, {"limit": 10**30}, {"after_cursor": 2**70}, {"types": 1}):
        assert client.error("events_poll", **arguments)
    assert client.polled() == []
