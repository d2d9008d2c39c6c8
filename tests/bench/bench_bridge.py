"""`serve` beside OpenClaw's, on the simulated Gateway with events of the real size."""

import os
import select
import statistics
import time

import psutil

from clawspan_cli.simulated.driver import SimulatedGateway
from tests.bench.rows import Row, median_ms
from tests.bench.serving import PEER, serving
from tests.support.redis_server import RedisServer

CLIENTS, BURST, ROUNDS = 10, 2000, 3
TEXT = "Could you look at the build? It has been failing since this morning."
#: Each with its unit, and its target on the default store.
WORK = {
    "First `serve`, to its first tool result": ("s", 2),
    "Each further `serve`": ("s", 25),
    "Memory (PSS), 1 client": ("MB", 3),
    "Memory (PSS), 10 clients": ("MB", 12),
    "2,000 events pushed to 10 clients": ("s", 2),
    "One event pushed (p50)": ("ms", 1 / 3),
    "One `events_poll` (p50)": ("ms", 1 / 3),
    "A poll of 200 events": ("KB", 3),
}


def memory(machine, clients, others):
    """Of the clients' process trees, the daemon and Redis."""
    roots = [client.process.pid for client in clients] + others
    roots += [process["pid"] for process in machine.json("ps")["processes"]]
    trees = {p for pid in roots for p in (psutil.Process(pid), *psutil.Process(pid).children(True))}
    return sum(process.memory_full_info().pss for process in trees) / 1e6


def burst_seconds(gateway, clients):
    began = time.perf_counter()
    gateway.write(*[TEXT] * BURST)
    missing = {client.output: BURST for client in clients}
    while missing:
        ready = select.select(list(missing), [], [], 60)[0]
        assert ready, f"events are missing: {missing}"
        for output in ready:
            missing[output] -= os.read(output, 1 << 20).count(b"\n")
            if not missing[output]:
                del missing[output]
    return time.perf_counter() - began


def figures(*, ours, env=None, others=()):
    with (
        SimulatedGateway(echo=False) as gateway,
        serving(gateway, ours=ours, env=env) as (machine, start),
    ):
        gateway.write(TEXT)
        starts = []
        for _ in range(ROUNDS):  # The first round also fills the caches of Node and Python.
            machine.run("down")
            first = start()
            starts.append(first.start_seconds)
            first.process.kill()
        clients = [client := start()]
        alone = memory(machine, clients, list(others))

        push = median_ms(lambda: (gateway.write(TEXT), client.line()), 500)
        poll = median_ms(lambda: client.call("events_poll", limit=1), 500)
        size = len(client.call("events_poll", limit=200)) / 1000

        clients += [start() for _ in range(CLIENTS - 1)]
        further = statistics.median(each.start_seconds for each in clients[1:])
        crowd = memory(machine, clients, list(others))
        burst = statistics.median(burst_seconds(gateway, clients) for _ in range(ROUNDS))
    found = (statistics.median(starts), further, alone, crowd, burst, push, poll, size)
    return dict(zip(WORK, found, strict=True))


def measure():
    theirs, on_sqlite = figures(ours=False), figures(ours=True)
    with RedisServer() as redis:
        env = {"CLAWSPAN_REDIS_URL": redis.url}
        on_redis = figures(ours=True, env=env, others=[redis.process.pid])
    for work, (unit, target) in WORK.items():
        yield Row(work, on_sqlite[work], unit, theirs[work], PEER, target)
    for work, (unit, _) in WORK.items():
        yield Row(f"On Redis: {work}", on_redis[work], unit, theirs[work], PEER)
