"""One bridge replica on Redis with many Gateways and sessions, at full size and at a tenth.

Each session has a connection of its own, as a pump has, follows one Gateway, and has every message
pushed to it. So each event is delivered five times. The Gateways, the sessions, Redis and the
bridge are four processes on the same cores.
"""

import asyncio
import gc
import json
import os
import re
import statistics
import tempfile
import time
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

import httpx
import psutil
import redis
import uvloop

from clawspan.v1 import bridge_gateways_pb2 as gateways
from clawspan.v1 import session_pb2
from clawspan.v1.bridge_session_pb2 import BridgeSession
from clawspan_common.rpc.endpoints import Endpoint
from clawspan_common.rpc.remote import Remote
from tests.bench.rows import Row
from tests.support.gateway_process import TOKEN, GatewayProcess
from tests.support.machine import ROOT_TOKEN, Machine
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually

GATEWAYS, SESSIONS_EACH, CHATS_EACH = 200, 5, 5
USUAL_RATE, HIGH_RATE, STEADY_SECONDS, BURST = 500, 5000, 20, 25_000
WRITTEN_AT = re.compile(rb'"content":"flow \S+ \d+ ([\d.]+)"')
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "b", "version": "1"},
}
HANDSHAKE = (
    {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO},
    {"jsonrpc": "2.0", "method": "notifications/initialized"},
)


def measure():
    for fraction in (10, 1):
        with ExitStack() as stack:
            names = [f"g{n}" for n in range(GATEWAYS // fraction)]
            store = stack.enter_context(RedisServer())
            machine = stack.enter_context(
                Machine(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            )
            load = stack.enter_context(GatewayProcess(names, CHATS_EACH))
            env = {"CLAWSPAN_REDIS_URL": store.url, "CLAWSPAN_SECRET_KEY": "k" * 32}
            env["CLAWSPAN_LOG_LEVEL"] = "warning"
            env["CLAWSPAN_OAUTH"] = machine.serve("oauth", env=env).address
            bridge = machine.serve("bridge", "--metrics-listen", "127.0.0.1:0", env=env)
            gc.disable()  # The pauses of this process would count against the bridge.
            stack.callback(gc.enable)
            yield from uvloop.run(Trial(bridge, store, load, fraction).rows())


class Trial:
    def __init__(self, bridge, store, load, fraction):
        self.endpoint = Endpoint("bridge", bridge.address, ROOT_TOKEN)
        self.metrics = bridge.stdout.readline().decode().split()[-1] + "/metrics"
        self.bridge, self.redis = psutil.Process(bridge.pid), redis.from_url(store.url)
        self.load, self.fraction = load, fraction
        self.delays = []

    async def rows(self):
        async with AsyncExitStack() as self.stack:
            urls = self.load.ask("urls")
            await self.add_gateways(urls)
            for name in urls:
                await asyncio.gather(*(self.attach(name) for _ in range(SESSIONS_EACH)))
            idle_mb, rate = self.bridge.memory_info().rss / 1e6, USUAL_RATE // self.fraction
            await self.burst(len(urls) * CHATS_EACH)  # Each chat's first message costs more.
            p50, p99, busy = await self.steady(rate)
            redis_before = self.redis.info()["used_memory"]
            taken_in, delivered, cpu = await self.burst(BURST)
            redis_bytes = (self.redis.info()["used_memory"] - redis_before) / BURST
            _, high_p99, _ = await self.steady(high_rate := HIGH_RATE // self.fraction)
            loaded_mb = self.bridge.memory_info().rss / 1e6

        def row(work, figure, unit, bound=None, higher=False):
            size = f"{len(urls)} Gateways, {len(urls) * SESSIONS_EACH:,} sessions"
            bound = bound if self.fraction == 1 else None
            return Row(f"{size}: {work}", figure, unit, bound=bound, higher_is_better=higher)

        return [
            row("bridge memory, idle", idle_mb, "MB"),
            row("bridge memory, after all the load", loaded_mb, "MB", 500),
            row(f"delivery p50 at {rate} events/s", p50, "ms"),
            row(f"delivery p99 at {rate} events/s", p99, "ms", 20),
            row(f"bridge CPU at {rate} events/s", busy, "% of a core"),
            row(f"delivery p99 at {high_rate:,} events/s", high_p99, "ms"),
            row(f"intake, burst of {BURST:,}", taken_in, "events/s", 5000, higher=True),
            row("deliveries in that burst", delivered, "a second"),
            row("bridge CPU for each event in it", cpu, "µs"),
            row("Redis memory for each event", redis_bytes, "bytes"),
        ]

    def connect(self, contract):
        remote = Remote(self.endpoint)
        self.stack.push_async_callback(remote.close)
        return remote.client(contract, "")

    async def add_gateways(self, urls):
        client = self.connect(gateways)
        for name, url in urls.items():
            address = gateways.GatewayAddress(url=url, token=TOKEN)
            await client.AddGateway(gateways.AddGatewayRequest(name=name, address=address))
        await eventually(lambda: self.load.ask("followers"))

    async def attach(self, name):
        opening = session_pb2.Open(session_id=os.urandom(16).hex())
        selection = gateways.GatewaySelection(names=[name])
        opening.options.Pack(BridgeSession(selection=selection, claude_channel=True))
        frames = [
            session_pb2.Frame(number=number, data=json.dumps(message).encode())
            for number, message in enumerate(HANDSHAKE, 1)
        ]

        async def requests():
            yield session_pb2.AttachRequest(open=opening, frames=frames)
            await asyncio.Future()

        async def listen():
            async for response in responses:
                now = time.time()
                self.delays += (now - float(at) for at in WRITTEN_AT.findall(response.frames))

        responses = self.connect(session_pb2).Attach(requests())
        while b"serverInfo" not in (await anext(responses)).frames:
            pass
        self.stack.callback(asyncio.create_task(listen()).cancel)

    async def steady(self, rate):
        """Delivery's median and 99th percentile in ms, and the bridge's share of a core."""
        self.delays, written, cpu = [], self.written(), self.cpu_seconds()
        self.load.ask("start_flow", rate)
        await asyncio.sleep(STEADY_SECONDS)
        await asyncio.to_thread(self.load.ask, "stop_flow")
        busy = (self.cpu_seconds() - cpu) / STEADY_SECONDS
        await self.all_delivered(await asyncio.to_thread(self.written) - written)
        percentiles = statistics.quantiles(self.delays, n=100)
        return percentiles[49] * 1000, percentiles[98] * 1000, busy * 100

    async def burst(self, count):
        """Events a second into Redis, deliveries a second, and the bridge's µs for each event."""
        self.delays = []
        async with httpx.AsyncClient(trust_env=False) as scraper:
            goal, cpu, began = (
                await self.appended(scraper) + count,
                self.cpu_seconds(),
                time.monotonic(),
            )
            await asyncio.to_thread(self.load.ask, "write", count)
            async with asyncio.timeout(120):
                while await self.appended(scraper) < goal:
                    await asyncio.sleep(0.1)
        taken_in = count / (time.monotonic() - began)
        await self.all_delivered(count)
        delivered = len(self.delays) / (time.monotonic() - began)
        return taken_in, delivered, (self.cpu_seconds() - cpu) / count * 1e6

    async def all_delivered(self, events):
        await eventually(lambda: len(self.delays) >= events * SESSIONS_EACH, 120)
        assert len(self.delays) == events * SESSIONS_EACH

    async def appended(self, scraper):
        headers = {"Authorization": f"Bearer {ROOT_TOKEN}"}
        text = (await scraper.get(self.metrics, headers=headers, timeout=60)).text
        return sum(map(float, re.findall(r"(?m)^clawspan_bridge_events_total\S* (\S+)", text)))

    def written(self):
        return sum(self.load.ask("written").values())

    def cpu_seconds(self):
        return sum(self.bridge.cpu_times()[:2])
