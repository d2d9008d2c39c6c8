"""What lives in one replica's memory, and how a client gets to that replica.

An id names its replica but holds no address, so a forged one cannot send a client anywhere. The
client asks again until its channel, which balances over the replicas, picks the right one.
"""

import asyncio
import os
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from clawspan_common.errors import NotFound

Result = TypeVar("Result")

REPLICA = os.urandom(6).hex()
OTHER_REPLICA = "OTHER_REPLICA"
#: Even if each pick were random, this misses a living replica less than once in 100,000 times.
TRIES_PER_REPLICA = 18
#: Seekers in lockstep would keep meeting the same replicas, so each pauses for a random time.
MAX_PAUSE = 0.008


def new_id() -> str:
    """An id that cannot be guessed, for something that this process holds."""
    return f"{REPLICA}.{os.urandom(24).hex()}"


def replica_of(held_id: str) -> str:
    return held_id.partition(".")[0]


def not_here(message: str) -> NotFound:
    """The error that makes `seek` go on. `message` is for when no replica has the thing."""
    return NotFound(message, reason=OTHER_REPLICA, replica=REPLICA)


async def seek(call: Callable[[], Awaitable[Result]]) -> Result:
    """Repeat `call` while it raises `not_here`, and raise that if the replica is gone."""
    met: set[str] = set()
    tries = 0
    while True:
        try:
            return await call()
        except NotFound as error:
            if error.reason != OTHER_REPLICA:
                raise
            met.add(error.details["replica"])
            tries += 1
            if tries >= TRIES_PER_REPLICA * len(met):
                raise
        await asyncio.sleep(random.uniform(0, MAX_PAUSE))
