"""MCP over HTTP beside two other proxies, and the servers page at 10 and 1,000 servers."""

import asyncio
import itertools
import json
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httptools
import psutil
import uvloop

from tests.bench.rows import Row, median_ms
from tests.support.browser import chromium, signed_in
from tests.support.machine import Machine
from tests.support.peers import peer
from tests.support.ports import free_port
from tests.support.waiting import until
from tests.support.web import HttpMcp, Ui, create_token

#: A server that costs next to nothing, so that what is timed is the proxy.
ECHO = """
import json, sys
for line in sys.stdin:
    m = json.loads(line)
    if "id" not in m: continue
    if m["method"] == "initialize":
        r = {"protocolVersion": m["params"]["protocolVersion"], "capabilities": {"tools": {}},
             "serverInfo": {"name": "echo", "version": "1"}}
    elif m["method"] == "tools/list":
        r = {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}
    else:
        r = {"content": [{"type": "text", "text": m["params"]["arguments"]["text"]}]}
    print(json.dumps({"jsonrpc": "2.0", "id": m["id"], "result": r}), flush=True)
"""
#: supergateway has no option for its address, and would listen on every interface.
ON_LOOPBACK = """
const { prototype } = require("node:net").Server, { listen } = prototype;
prototype.listen = function (port, ready) { return listen.call(this, port, "127.0.0.1", ready); };
"""
#: Each with its connections, the size of the text, and the calls in a round.
LOADS = {
    "one at a time": (1, 16, 300),
    "32 at once": (32, 16, 1280),
    "of 90 KB": (1, 90 << 10, 60),  # supergateway refuses 100 KB.
}
ROUNDS = 3


class Connection:
    """One keep-alive connection. A general client would cost more than the proxies do."""

    def on_body(self, body):
        self.chunks.append(body)

    def on_message_complete(self):
        self.complete = True

    async def run(self, client, requests, text):
        url = urlsplit(client.url)
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        fields = {
            name: client.http.headers[name]
            for name in ("accept", "authorization", "mcp-session-id")
        }
        fields |= {"host": url.netloc, "content-type": "application/json"}
        fields |= {"mcp-protocol-version": "2025-11-25"}
        head = f"POST {url.path} HTTP/1.1\r\n" + "".join(f"{k}: {v}\r\n" for k, v in fields.items())
        parser = httptools.HttpResponseParser(self)
        for body in requests:
            self.chunks, self.complete = [], False
            writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
            while not self.complete:
                parser.feed_data(data := await reader.read(1 << 20))
                assert data, "the proxy hung up"
            answer = b"".join(self.chunks)
            assert b'"result"' in answer and text in answer, answer[:200]
        writer.close()


async def calls_per_second(client, connections, size, count):
    text = "x" * size
    requests = iter([json.dumps(client.calling("echo", text=text)).encode() for _ in range(count)])
    began = time.perf_counter()
    await asyncio.gather(
        *(Connection().run(client, requests, text.encode()) for _ in range(connections))
    )
    return count / (time.perf_counter() - began)


@contextmanager
def proxy(command, port):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(command, stdin=subprocess.PIPE, **quiet)

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        until(listening, 60)
        yield HttpMcp(f"http://127.0.0.1:{port}", "/mcp", "unused").initialize()
    finally:
        for started in (*process.children(recursive=True), process):
            started.kill()
        process.wait()


def measure_calls(machine, ui):
    (script := machine.root / "echo.py").write_text(ECHO)
    (preload := machine.root / "loopback.cjs").write_text(ON_LOOPBACK)
    server = [sys.executable, "-S", str(script)]
    entry = {"command": server[0], "args": server[1:], "supportsParallelToolCalls": True}
    machine.write_config({"mcp": {"servers": {"echo": entry}}})
    token = create_token(machine, "bench", "call")
    apart = HttpMcp(ui.url, "/mcp/tools/echo", token).initialize()
    # With everything in one process there is no gRPC hop, so the two together show its cost.
    whole = machine.serve("all", env={"CLAWSPAN_ALLOW_STDIO": "true"}, stderr=subprocess.DEVNULL)
    whole_url = whole.stdout.readline().decode().split()[-1]
    hopless = HttpMcp(whole_url, "/mcp/tools/echo", token).initialize()
    first, second = free_port(), free_port()
    python_proxy = [peer("mcp-proxy"), "--log-level", "ERROR", "--port", str(first), "--", *server]
    node_proxy = [peer("node"), "--require", preload, peer("supergateway"), "--port", str(second)]
    node_proxy += ["--stdio", shlex.join(server), "--outputTransport", "streamableHttp"]
    node_proxy += ["--stateful", "--logLevel", "none"]
    with proxy(python_proxy, first) as mcp_proxy, proxy(node_proxy, second) as supergateway:
        ours = {"`ui` and the daemon": apart, "`run all`": hopless}
        theirs = {"mcp-proxy": mcp_proxy, "supergateway": supergateway}
        for work, load in LOADS.items():
            best = dict.fromkeys(ours | theirs, 0.0)
            for _ in range(ROUNDS):  # In turns, so that noise falls on all alike.
                for name, client in (ours | theirs).items():
                    best[name] = max(best[name], uvloop.run(calls_per_second(client, *load)))
            for shape, other in itertools.product(ours, theirs):
                label = f"HTTP calls {work}, {shape}"
                yield Row(label, best[shape], "/s", best[other], other, 2, higher_is_better=True)


def measure_page(machine, ui, page, count):
    def entry(number):
        remote = {"url": f"https://s{number}.example/mcp", "transport": "streamable-http"}
        local = {"command": sys.executable, "args": ["-m", f"s{number}"], "env": {"API_KEY": "k"}}
        return [local, remote, remote | {"auth": "oauth"}][number % 3]

    states = itertools.cycle([False, True])

    def switch():
        owner.act("/settings/mcp/switch", server="server-0", enabled=next(states))

    def load():
        page.goto("/settings/mcp")
        painted = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
        page.evaluate(painted)

    machine.write_config({"mcp": {"servers": {f"server-{n}": entry(n) for n in range(count)}}})
    owner = ui.owner()
    assert owner.page("/settings/mcp").count('role="switch"') == count
    served = median_ms(lambda: owner.page("/settings/mcp"), 5)
    yield Row(f"The page of {count:,} servers, served", served, "ms")
    yield Row(f"The page of {count:,} servers, painted in Chromium", median_ms(load, 5), "ms")
    yield Row(f"Switching one of {count:,} servers", median_ms(switch, 6), "ms")


def measure():
    with tempfile.TemporaryDirectory() as folder, Machine(Path(folder)) as machine:
        ui = Ui(machine)
        yield from measure_calls(machine, ui)
        with chromium() as browser:
            page = signed_in(browser, ui)
            for count in (10, 1000):
                yield from measure_page(machine, ui, page, count)
