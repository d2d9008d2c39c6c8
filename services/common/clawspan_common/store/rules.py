"""Decisions and wording that the two stores share."""

from collections.abc import Mapping

from clawspan_common.errors import Conflict, FailedPrecondition
from clawspan_common.store.interface import FORMAT_VERSION

#: Events are trimmed this many at a time, so that no step holds the store for long.
TRIM_STEP = 1000


def byte_allowance(sizes: Mapping[str, int], max_bytes: int) -> int:
    """The size to which the largest logs must shrink for all of them to fit in `max_bytes`."""
    room, waiting = max_bytes, len(sizes)
    for size in sorted(sizes.values()):
        if size * waiting > room:
            return room // waiting
        room, waiting = room - size, waiting - 1
    return max_bytes


def check_format(found: int, where: str) -> None:
    if found != FORMAT_VERSION:
        raise FailedPrecondition(
            f"{where} is in format {found}, and this clawspan reads format {FORMAT_VERSION}. "
            "Upgrade clawspan."
        )


def stale_revision(key: str) -> Conflict:
    return Conflict(f"{key} changed in the meantime. Read it again.", reason="STALE_REVISION")


def lease_lost(name: str) -> Conflict:
    return Conflict(f"The lease {name} has lapsed, so nothing was written.", reason="LEASE_LOST")
