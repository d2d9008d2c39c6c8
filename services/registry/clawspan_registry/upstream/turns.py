"""Servers start a few at a time: a hundred at once would each miss their deadline."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

AT_ONCE = 4 * (os.cpu_count() or 1)
#: A server that has used no processor time for this long only waits, so it makes room.
CHECK_SECONDS = 0.15
#: So does one that spins.
MAX_CHECKS = 20

_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


@asynccontextmanager
async def turn(processor_time: Callable[[], float]) -> AsyncIterator[None]:
    turns = _turns.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(AT_ONCE))
    await turns.acquire()
    holding = asyncio.create_task(_while_working(processor_time))
    holding.add_done_callback(lambda _: turns.release())
    try:
        yield
    finally:
        holding.cancel()


async def _while_working(processor_time: Callable[[], float]) -> None:
    before = 0.0
    for _ in range(MAX_CHECKS):
        await asyncio.sleep(CHECK_SECONDS)
        if before == (before := processor_time()):
            return
