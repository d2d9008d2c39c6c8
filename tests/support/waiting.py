"""Waiting for a condition that no event announces, such as another process's exit."""

import asyncio
import inspect
import time

GUARD = 20.0
STEP = 0.01


def until(condition, timeout=GUARD):
    """Return the first truthy result of `condition`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(STEP)
    return result


async def eventually(condition, timeout=GUARD):
    """`until` for async tests; `condition` may return an awaitable."""
    async with asyncio.timeout(timeout):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(STEP)
