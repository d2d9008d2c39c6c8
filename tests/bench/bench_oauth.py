"""Getting an access token: a stored one, and a refreshed one under contention."""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from clawspan_common.rpc.endpoints import Endpoint
from clawspan_common.rpc.peers import Peers
from tests.bench.rows import Row
from tests.oauth.replicas import LoginClient, Replicas
from tests.support.machine import ROOT_TOKEN, Machine
from tests.support.oidc import OidcProvider
from tests.support.redis_server import RedisServer

CALLERS = 200
ROUNDS = 9


async def median_ms(action, repeats):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        await action()
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


async def timings(provider, logins):
    """Milliseconds for a stored token, for one caller's refresh, and for a crowd's."""
    token = await logins[0].log_in()

    async def refresh(callers):
        nonlocal token
        before = len(provider.refreshes)
        (token,) = set(await asyncio.gather(*(caller.token(token) for caller in callers)))
        assert provider.refreshes[before:] == [200]

    crowd = logins * (CALLERS // len(logins))
    await refresh(logins[-1:])
    return (
        await median_ms(logins[0].token, 500),
        await median_ms(lambda: refresh(logins[:1]), ROUNDS),
        await median_ms(lambda: refresh(crowd), ROUNDS),
    )


async def in_process(provider):
    async with Replicas() as replicas:
        return await timings(provider, [await replicas.login(provider)])


async def over_grpc(provider, addresses):
    peers = [Peers(lambda name, at=at: Endpoint(name, at, ROOT_TOKEN)) for at in addresses]
    try:
        return await timings(provider, [LoginClient(each, provider) for each in peers])
    finally:
        for each in peers:
            await each.close()


def measure():
    with (
        tempfile.TemporaryDirectory() as folder,
        OidcProvider() as provider,
        RedisServer() as redis,
        Machine(Path(folder)) as machine,
        patch.dict(os.environ, machine.env, clear=True),
    ):
        found = {"SQLite, in process": asyncio.run(in_process(provider))}
        env = {"CLAWSPAN_REDIS_URL": redis.url, "CLAWSPAN_LOG_LEVEL": "warning"}
        env["CLAWSPAN_SECRET_KEY"] = "k" * 32
        addresses = [machine.serve("oauth", env=env).address for _ in range(2)]
        found["2 replicas on Redis, gRPC"] = asyncio.run(over_grpc(provider, addresses))
    for where, (stored, alone, crowded) in found.items():
        yield Row(f"A stored token, p50 ({where})", stored, "ms")
        yield Row(f"A refresh, 1 caller ({where})", alone, "ms")
        yield Row(f"A refresh, until all of {CALLERS} callers have it ({where})", crowded, "ms")
