"""Holding a lease for as long as a piece of work takes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from clawspan_common.errors import Unavailable
from clawspan_common.store.interface import Lease, Leases

#: A dead holder delays the next one by no more than this.
TTL = 3.0
RENEW_INTERVAL = 0.75
POLL_INTERVAL = 0.05
#: Above the longest that a live holder needs, which is one request to a provider.
MAX_WAIT = 60.0


@asynccontextmanager
async def renewed(leases: Leases, lease: Lease) -> AsyncIterator[None]:
    """Losing the lease does not stop the work: its fenced writes fail instead."""

    async def renew() -> None:
        while True:
            await asyncio.sleep(RENEW_INTERVAL)
            with suppress(Unavailable):
                if not await leases.renew(lease, TTL):
                    return

    renewing = asyncio.create_task(renew())
    try:
        yield
    finally:
        renewing.cancel()
        with suppress(Unavailable):  # It lapses by itself.
            await leases.release(lease)


@asynccontextmanager
async def holding(leases: Leases, name: str) -> AsyncIterator[Lease]:
    for _ in range(int(MAX_WAIT / POLL_INTERVAL)):
        if lease := await leases.acquire(name, TTL):
            async with renewed(leases, lease):
                yield lease
            return
        await asyncio.sleep(POLL_INTERVAL)
    raise Unavailable("Another process is still working on this. Try again.")
