"""The hub beside `mcporter serve`, FastMCP's proxy and no proxy, each before one echo server."""

import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import msgspec

from clawspan_common.memory import reuse_freed_memory
from tests.bench.rows import Row, median_ms
from tests.support.machine import CLAWSPAN, Machine
from tests.support.peers import peer

ROUNDS = 15
OURS, OVER_GRPC = "clawspan", "clawspan over gRPC"
MCPORTER, FASTMCP, NONE = "mcporter serve", "FastMCP proxy", "no proxy"
BARE, BARE_RELAY = "a bare relay", [sys.executable, str(Path(__file__).with_name("bare_relay.py"))]
LARGE = "x" * 1_000_000
PLAIN = SimpleNamespace(encode=lambda message: json.dumps(message).encode(), decode=json.loads)


def echo(tools=1, quick=False):
    program = str(Path(__file__).with_name("echo_server.py"))
    arguments = ["-I", program, str(tools), "quick"] if quick else ["-SI", program, str(tools)]
    return {"command": sys.executable, "args": arguments}


class Client:
    """Reads on the calling thread, so that it adds no hand-over of its own."""

    def __init__(self, process, codec):
        self._process, self._codec, self._sent = process, codec, 0

    def send(self, method, params):
        self._sent += 1
        self.write({"id": self._sent, "method": method, "params": params})

    def write(self, message):
        self._process.stdin.write(self._codec.encode({"jsonrpc": "2.0"} | message) + b"\n")
        self._process.stdin.flush()

    def result(self):
        while "method" in (message := self._codec.decode(line := self._process.stdout.readline())):
            pass
        self.last_bytes = len(line)
        return message["result"]

    def request(self, method, **params):
        self.send(method, params)
        return self.result()

    def echo(self, text, count=1, at_once=1):
        params = {"name": self.tools[0]["name"], "arguments": {"text": text}}
        for _ in range(at_once):
            self.send("tools/call", params)
        for done in range(count):
            assert self.result()["content"][0]["text"] == text
            if done + at_once < count:
                self.send("tools/call", params)


@contextmanager
def session(machine, command, codec=PLAIN, channel=os.pipe):
    """A client that has listed the tools."""
    (their_in, our_out), (our_in, their_out) = channel(), channel()
    streams = {"stdin": their_in, "stdout": their_out, "stderr": subprocess.DEVNULL}
    began = time.perf_counter()
    with (
        subprocess.Popen(command, env=machine.env, cwd=machine.root, **streams) as process,
        os.fdopen(our_out, "wb", 1 << 20) as process.stdin,
        os.fdopen(our_in, "rb", 1 << 20) as process.stdout,
    ):
        os.close(their_in)
        os.close(their_out)
        try:
            client, me = Client(process, codec), {"name": "bench", "version": "1"}
            client.request(
                "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=me
            )
            client.write({"method": "notifications/initialized"})
            client.tools = client.request("tools/list")["tools"]
            client.start_ms = (time.perf_counter() - began) * 1000
            yield client
        finally:
            process.terminate()


def sockets():
    """What Node gives a child in place of a pipe."""
    return [end.detach() for end in socket.socketpair()]


def start_ms(machine, command, repeats):
    times = []
    for _ in range(repeats):
        with session(machine, command) as client:
            times.append(client.start_ms)
    return statistics.median(times)


@contextmanager
def contenders(machine, server):
    """The command of each, before `server`."""
    parallel = server | {"supportsParallelToolCalls": True}
    machine.write_config({"mcp": {"servers": {"echo": parallel}}})
    porter, fast = machine.root / "mcporter.json", machine.root / "mcp.json"
    kept = {"echo": server | {"lifecycle": "keep-alive"}}
    porter.write_text(json.dumps({"imports": [], "mcpServers": kept}))
    fast.write_text(json.dumps({"mcpServers": {"echo": server}}))
    machine.env["FASTMCP_CHECK_FOR_UPDATES"] = "off"
    mcporter = [peer("mcporter"), "--config", str(porter)]
    registry = f"CLAWSPAN_REGISTRY=unix:{machine.state}/run/registry.sock"
    try:
        yield {
            OURS: [CLAWSPAN, "hub"],
            MCPORTER: [*mcporter, "serve"],
            FASTMCP: [peer("fastmcp"), "run", str(fast), "--no-banner"],
            NONE: [server["command"], *server["args"]],
            OVER_GRPC: ["env", registry, CLAWSPAN, "hub"],
        }
    finally:
        subprocess.run([*mcporter, "daemon", "stop"], env=machine.env, capture_output=True)


@contextmanager
def warm_clients(machine, commands, *options):
    with ExitStack() as stack:
        clients = {
            n: stack.enter_context(session(machine, c, *options)) for n, c in commands.items()
        }
        for client in clients.values():
            client.echo("warm", 100)
        yield clients


def compared(work, subjects, take):
    """All get the same work, in turns, so that none gains from warming up or a quiet moment."""
    taken, order = {name: [] for name in subjects}, random.Random(1)
    for _ in range(ROUNDS):
        for name in order.sample(list(subjects), len(subjects)):
            taken[name].append(take(subjects[name]))
    ours, *others = map(statistics.median, taken.values())
    for name, theirs in zip(list(subjects)[1:], others, strict=True):
        yield Row(work, ours, "ms", theirs, name, 2 if name in (MCPORTER, FASTMCP) else None)


def echoing(repeats, *arguments):
    return lambda client: median_ms(partial(client.echo, *arguments), repeats)


def side_by_side(machine):
    reuse_freed_memory()  # Or the client's own time depends on whose turn came before.
    with contenders(machine, echo()) as commands:
        first = [start_ms(machine, commands[name], 1) for name in (OURS, MCPORTER)]
        yield Row("The first start, with the daemon's", first[0], "ms", first[1], MCPORTER)
        yield from compared("Start to tool list", commands, partial(start_ms, machine, repeats=1))
        with warm_clients(machine, commands, PLAIN) as clients:
            yield from compared("One call (p50)", clients, echoing(100, "hello"))
            yield from compared("320 calls, 32 at once", clients, echoing(1, "hello", 320, 32))
            with warm_clients(machine, {BARE: [*BARE_RELAY, *commands[NONE]]}) as floor:
                work = "1 MB each way, `json` at both ends"
                yield from compared(work, clients | floor, echoing(7, LARGE))
    with contenders(machine, echo(quick=True)) as commands:
        with warm_clients(machine, commands, msgspec.json) as clients:
            yield from compared("1 MB each way, msgspec at both ends", clients, echoing(7, LARGE))
        with warm_clients(machine, commands, msgspec.json, sockets) as clients:
            work = "1 MB of mixed text, msgspec, stdio on sockets"
            yield from compared(work, clients, echoing(7, mixed_text()))


def mixed_text():
    """With quotes, line breaks and letters beyond ASCII, as a tool that reads files gives."""
    page = Path(json.decoder.__file__).read_text() + "Grüße aus 東京.\n"
    return page * (len(LARGE) // len(page))


def large_catalog(machine):
    machine.write_config({"mcp": {"servers": {f"server{n}": echo(100) for n in range(100)}}})
    work = "100 servers of 100 tools"
    with session(machine, [CLAWSPAN, "hub"]) as client:
        assert len(client.tools) == 10_000
        listed = client.last_bytes / 1000
        yield Row(f"{work}: start to tool list, none cached", client.start_ms, "ms")
    yield Row(f"{work}: the same, cached", start_ms(machine, [CLAWSPAN, "hub"], 5), "ms")
    with session(machine, [CLAWSPAN, "hub", "--search"]) as client:
        yield Row(
            f"{work}: the list with `--search`", client.last_bytes / 1000, "KB", listed, "all"
        )
        find = partial(
            client.request, "tools/call", name="find_tools", arguments={"query": "server7 echo"}
        )
        yield Row(f"{work}: one `find_tools`", median_ms(find, 9), "ms")
        yield Row(f"{work}: its result", client.last_bytes / 1000, "KB")


def measure():
    with tempfile.TemporaryDirectory() as folder, Machine(Path(folder)) as machine:
        yield from side_by_side(machine)
        machine.run("call", "echo", "echo", '{"text": "warm"}')
        once = partial(machine.run, "call", "echo", "echo", '{"text": "hello"}')
        yield Row("`clawspan call`, server's start included", median_ms(once, 5), "ms")
        yield from large_catalog(machine)
