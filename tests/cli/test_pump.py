"""The pump on both its transports: the daemon's direct socket, and gRPC."""

import json
import random
import socket
import subprocess
import threading
from unittest.mock import Mock

import psutil
import pytest

from clawspan_cli.stdio import pipes
from clawspan_common.rpc.endpoints import MAX_FRAME_BYTES
from tests.registry.hub.rig import alive
from tests.support.mcp_client import StdioClient, hub
from tests.support.upstream import entry, logged
from tests.support.waiting import GUARD, until

PING = '{"jsonrpc":"2.0","id":%d,"method":"ping"}'


@pytest.fixture(params=["direct", "grpc"])
def transport(request, machine):
    server = entry(machine.root / "log") | {"supportsParallelToolCalls": True}
    machine.write_config({"mcp": {"servers": {"s": server}}})
    if request.param == "grpc":
        machine.run("up")
        machine.env["CLAWSPAN_REGISTRY"] = f"unix:{machine.state}/run/registry.sock"
    return request.param


def test_piped_frames_are_all_answered_before_a_clean_exit(machine, transport):
    lines = ["\ufeff" + PING % 1, "", "junk", *(PING % n for n in range(2, 30_000))]
    done = machine.run("hub", input="\r\n".join(lines), env={"PYTHONPROFILEIMPORTTIME": "1"})
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert {answer["id"] for answer in answers if "result" in answer} == set(range(1, 30_000))
    assert [answer["error"]["code"] for answer in answers if "error" in answer] == [-32700]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert ("grpc" in imported) == ("asyncio" in imported) == (transport == "grpc")
    assert not imported & {"mcp", "pydantic", "typer", "msgspec", "httpx"}


def test_frames_of_any_size_arrive_whole_though_the_input_ends_at_once(machine, transport):
    rng = random.Random(3)
    texts = [f"{n}\né" * int(2 ** rng.uniform(0, 18)) for n in range(40)]
    client = hub(machine)
    client.data("s__echo")
    calls = [{"name": "s__echo", "arguments": {"text": text}} for text in texts]
    started = [client.start("tools/call", call) for call in calls]
    assert client.close() == 0
    results = [client.response(each)["result"]["structuredContent"] for each in started]
    assert [result["arguments"]["text"] for result in results] == texts


def test_a_frame_over_the_limit_is_refused_and_one_at_the_limit_is_not(machine, transport):
    client = StdioClient(machine.spawn("hub", stderr=subprocess.DEVNULL))
    client.write(b"x" * (MAX_FRAME_BYTES + 1) + b"\n")
    assert "64 MiB" in client.response(None)["error"]["message"]
    client.write(b"{" + (PING % 7)[1:].encode().rjust(MAX_FRAME_BYTES - 1) + b"\n")
    assert client.response(7)["result"] == {}
    assert client.initialize()
    assert client.close() == 0


def test_an_idle_pump_does_not_keep_its_last_large_call(machine):
    machine.write_config({"mcp": {"servers": {"s": entry()}}})
    client, text = hub(machine), "x" * (24 << 20)
    pump = psutil.Process(client.process.pid)
    before = pump.memory_info().rss
    assert client.data("s__echo", text=text)["arguments"]["text"] == text
    until(lambda: pump.memory_info().rss - before < len(text) / 2)


def test_a_refusal_keeps_its_text_however_much_input_is_waiting(machine, transport):
    done = machine.run("hub", "t", input=f"{PING % 1}\n" * 100_000, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert '"t"' in done.stderr and "Retrying" not in done.stderr


def test_a_killed_client_ends_its_server_even_during_a_call(machine, transport):
    client = hub(machine)
    pid = client.data("s__about")["pid"]
    client.start("tools/call", {"name": "s__wait"})
    until(lambda: "wait" in logged(machine.root / "log", "call"))
    client.process.kill()
    until(lambda: not alive(pid))


def test_a_client_that_does_not_read_delays_no_other_and_loses_nothing(machine, transport):
    stalled, count = machine.spawn("hub"), 40_000
    pings = "".join(f"{PING % n}\n" for n in range(count)).encode()

    def write():
        with stalled.stdin:
            stalled.stdin.write(pings)

    threading.Thread(target=write, daemon=True).start()
    assert hub(machine).data("s__echo")
    assert {json.loads(stalled.stdout.readline())["id"] for _ in range(count)} == set(range(count))
    assert stalled.wait(GUARD) == 0


def test_a_non_blocking_stdin_with_nothing_in_it_has_not_ended(monkeypatch):
    monkeypatch.setattr(pipes, "os", Mock(read=Mock(side_effect=BlockingIOError)))
    assert pipes.read() is None


def test_a_reset_of_stdin_ends_the_pump(machine, transport):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        pump = machine.spawn("hub", stdin=theirs, stdout=theirs)
        ours.sendall(f"{PING % 1}\n".encode())
        ours.settimeout(GUARD)
        assert ours.recv(1)  # To close with the rest unread is a reset.
    assert pump.wait(GUARD) == 0
