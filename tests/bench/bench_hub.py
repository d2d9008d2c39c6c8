"""The hub beside `mcporter serve`, FastMCP's proxy and no proxy, each before one echo server."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.bench.rows import Row, median_ms
from tests.support.machine import CLAWSPAN, Machine
from tests.support.peers import peer

ROUNDS = 3
START, CALL = "Start to tool list", "One call (p50)"
LARGE, BURST = "One call of 1 MB each way", "320 calls, 32 at once"


def echo(tools=1):
    program = str(Path(__file__).with_name("echo_server.py"))
    return {"command": sys.executable, "args": ["-SI", program, str(tools)]}


class Client:
    """Reads on the calling thread, so that it adds no hand-over of its own."""

    def __init__(self, process):
        self._process, self._sent = process, 0

    def send(self, method, params):
        self._sent += 1
        self.write({"id": self._sent, "method": method, "params": params})

    def write(self, message):
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        self._process.stdin.flush()

    def result(self):
        while "method" in (message := json.loads(line := self._process.stdout.readline())):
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
def session(machine, command):
    """A client that has listed the tools."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    began = time.perf_counter()
    with subprocess.Popen(command, 1 << 20, env=machine.env, cwd=machine.root, **pipes) as process:
        try:
            client, me = Client(process), {"name": "bench", "version": "1"}
            client.request(
                "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=me
            )
            client.write({"method": "notifications/initialized"})
            client.tools = client.request("tools/list")["tools"]
            client.start_ms = (time.perf_counter() - began) * 1000
            yield client
        finally:
            process.terminate()


def start_ms(machine, command, repeats):
    times = []
    for _ in range(repeats):
        with session(machine, command) as client:
            times.append(client.start_ms)
    return statistics.median(times)


def figures(machine, command, effort):
    yield START, start_ms(machine, command, max(1, effort // 2))
    with session(machine, command) as client:
        client.echo("warm", 10 * effort)
        yield CALL, median_ms(partial(client.echo, "hello"), 30 * effort)
        yield LARGE, median_ms(partial(client.echo, "x" * 1_000_000), effort)
        yield BURST, median_ms(partial(client.echo, "hello", 320, 32), max(1, effort // 2))


def side_by_side(machine):
    machine.write_config(
        {"mcp": {"servers": {"echo": echo() | {"supportsParallelToolCalls": True}}}}
    )
    porter, fast = machine.root / "mcporter.json", machine.root / "mcp.json"
    kept = {"echo": echo() | {"lifecycle": "keep-alive"}}
    porter.write_text(json.dumps({"imports": [], "mcpServers": kept}))
    fast.write_text(json.dumps({"mcpServers": {"echo": echo()}}))
    machine.env["FASTMCP_CHECK_FOR_UPDATES"] = "off"
    mcporter = [peer("mcporter"), "--config", str(porter)]
    contenders = {
        "clawspan": ([CLAWSPAN, "hub"], 10),
        "mcporter serve": ([*mcporter, "serve"], 10),
        "FastMCP proxy": ([peer("fastmcp"), "run", str(fast), "--no-banner"], 2),
        "no proxy": ([echo()["command"], *echo()["args"]], 10),
    }
    taken = defaultdict(list)
    try:
        first = [start_ms(machine, contenders[n][0], 1) for n in ("clawspan", "mcporter serve")]
        for _ in range(ROUNDS):
            for name, (command, effort) in contenders.items():
                for work, figure in figures(machine, command, effort):
                    taken[work, name].append(figure)
    finally:
        subprocess.run([*mcporter, "daemon", "stop"], env=machine.env, capture_output=True)
    yield Row("The first start, with the daemon's", first[0], "ms", first[1], "mcporter serve")
    for work in (START, CALL, LARGE, BURST):
        ours, *others = (statistics.median(taken[work, name]) for name in contenders)
        for name, theirs in zip(list(contenders)[1:], others, strict=True):
            yield Row(work, ours, "ms", theirs, name, None if name == "no proxy" else 2)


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
