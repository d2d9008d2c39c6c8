"""What both stores promise. `tests/common/store/` holds them to it.

Cursors, revisions and fences all come from one rule: the greater of the last plus one and the
store's clock in microseconds. So they stay below 2^53, and a failover cannot hand one out twice.
Any method raises `Unavailable` while the store is away.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from clawspan_common.errors import DataLoss

FORMAT_VERSION = 1
#: The `expected` revision of a record that must not exist yet.
ABSENT = 0


class NewEvent(NamedTuple):
    log: str
    #: A second event with this key in this log is ignored.
    key: str
    data: bytes
    #: A watermark (name, value), moved in the same step if the event is new.
    mark: tuple[str, bytes] | None = None


class Event(NamedTuple):
    cursor: int
    log: str
    key: str
    data: bytes


class Retention(NamedTuple):
    max_age: float
    max_events_per_log: int
    #: Across the logs of a space; the largest log is trimmed first.
    max_bytes: int


class Record(NamedTuple):
    value: bytes
    revision: int


class Lease(NamedTuple):
    name: str
    fence: int


class Rewound(DataLoss):
    """The store lost appends that it had confirmed, as in a failover. Nothing was appended."""


class EventLog(Protocol):
    """Named logs that share one order of cursors."""

    async def append(self, events: Sequence[NewEvent]) -> list[int]:
        """Append atomically, and return a cursor for each event: 0 for one already there.

        Raises `Rewound`, once, if earlier appends of this process are gone; appending nothing
        checks just that.
        """

    async def read(self, after: int, limit: int, logs: Collection[str] = ()) -> list[Event]:
        """The first `limit` events past a cursor, from the named logs or else from all."""

    async def wait(self, after: int, limit: int, timeout: float) -> list[Event]:
        """Like `read` on all logs, but waits up to `timeout` seconds for a first event."""

    async def head(self) -> int:
        """The last cursor handed out; 0 before the first."""

    async def trimmed(self) -> dict[str, int]:
        """For each log that has lost events to retention, the cursor of the last one lost."""

    async def trim(self, retention: Retention) -> None: ...

    async def marks(self, log: str) -> dict[str, bytes]: ...

    async def set_marks(self, log: str, marks: Mapping[str, bytes | None]) -> None:
        """Set watermarks without an event; None removes one."""


class Records(Protocol):
    async def get(self, key: str) -> Record | None: ...

    async def scan(self, prefix: str) -> dict[str, Record]:
        """Every record whose key starts with `prefix`, in key order."""

    async def put(
        self,
        key: str,
        value: bytes,
        *,
        expected: int | None = None,
        ttl: float | None = None,
        fence: Lease | None = None,
        durable: bool = False,
    ) -> int:
        """Write a record and return its new revision.

        Raises `Conflict` if the revision is not `expected`, or the `fence` lease is no longer
        held. A `durable` write is on disk (SQLite) or on a replica, where there is one (Redis),
        before this returns.
        """

    async def delete(
        self, key: str, *, expected: int | None = None, fence: Lease | None = None
    ) -> bool:
        """Whether there was such a record. Always durable; raises `Conflict` as `put` does."""


class Leases(Protocol):
    async def acquire(self, name: str, ttl: float) -> Lease | None:
        """None while someone else holds it. Each holder's fence is above the last one's."""

    async def renew(self, lease: Lease, ttl: float) -> bool:
        """False once the lease has lapsed."""

    async def release(self, lease: Lease) -> None: ...


class Space(NamedTuple):
    log: EventLog
    records: Records
    leases: Leases


class Store(Protocol):
    #: Whether other hosts can use this store too, which is what makes a deployment.
    shared: bool

    def space(self, name: str) -> Space: ...

    async def check(self) -> None:
        """Raise if the store cannot be used just now."""

    async def close(self) -> None: ...
