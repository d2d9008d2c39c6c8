"""The bridge's records as typed values, each stamped with its format."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from clawspan_common.errors import ClawspanError, Unavailable
from clawspan_common.store.interface import Record, Rewound
from clawspan_common.store.rules import check_format

#: How long a call rides out a store that is away, as during a failover.
STORE_PATIENCE = 20.0
RETRY_SECONDS = 0.1

Result = TypeVar("Result")


class Stamped(msgspec.Struct, kw_only=True):
    v: int = 1


Value = TypeVar("Value", bound=Stamped)


def decoded(record: Record, shape: type[Value]) -> Value:
    check_format(msgspec.json.decode(record.value, type=Stamped).v, "A record of the bridge")
    return msgspec.json.decode(record.value, type=shape)


def soon_over(error: Exception) -> bool:
    """Whether waiting is likely to mend it. A full disk needs a person."""
    if isinstance(error, Unavailable):
        return error.reason != "DISK_FULL"
    return isinstance(error, Rewound) or (
        isinstance(error, ClawspanError) and "retryable" in error.details
    )


async def patiently(action: Callable[[], Awaitable[Result]]) -> Result:
    """Repeat an `action` on the store, which must be safe to repeat, until the store is back."""
    deadline = asyncio.get_running_loop().time() + STORE_PATIENCE
    while True:
        try:
            return await action()
        except ClawspanError as error:
            if not soon_over(error) or asyncio.get_running_loop().time() > deadline:
                raise
        await asyncio.sleep(RETRY_SECONDS)
