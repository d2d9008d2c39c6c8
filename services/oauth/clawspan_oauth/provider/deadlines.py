"""How long a provider gets, in seconds."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from clawspan_common.errors import Unavailable

Result = TypeVar("Result")

#: For the answer to a token request.
REQUEST = 30.0
#: A refresh that has not left by then stays here, since its answer could come too late.
SEND = 15.0
CONNECT = 6.0
#: Short, because the login has ended here whatever the provider says.
REVOKE = 8.0
TICK = 0.25


async def within_waking_time(seconds: float, work: Coroutine[Any, Any, Result]) -> Result:
    """A timeout that a pause of this process does not use up.

    A plain one would fire on waking, and discard new tokens that are waiting in the socket.
    """
    task = asyncio.create_task(work)
    try:
        for _ in range(int(seconds / TICK)):
            await asyncio.wait([task], timeout=TICK)
            if task.done():
                return task.result()
    finally:
        task.cancel()
    raise Unavailable(f"The provider did not answer within {seconds:.0f} s. Try again later.")
