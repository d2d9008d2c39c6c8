"""The event log in Redis Streams."""

import asyncio
import os
import time
from collections.abc import Collection, Mapping, Sequence

from clawspan_common.store.interface import Event, NewEvent, Retention, Rewound
from clawspan_common.store.redis.connection import MAX_BLOCK, Keyspace, explained
from clawspan_common.store.rules import TRIM_STEP, byte_allowance

#: Redis forgets a writer's count after an hour; one quiet for half of that counts afresh.
WRITER_MEMORY = 1800.0


class RedisLog:
    def __init__(self, keys: Keyspace) -> None:
        self._keys = keys
        # Replication keeps a prefix of history. So if Redis still knows of our last append, it
        # also has everything that we appended, or found already there, before it.
        self._count_afresh()
        self._confirmed_at = 0.0
        self._appending = asyncio.Lock()

    def _count_afresh(self) -> None:
        self._writer, self._confirmed = os.urandom(8).hex(), 0

    async def append(self, events: Sequence[NewEvent]) -> list[int]:
        fields: list[str | bytes] = []
        for log, key, data, mark in events:
            fields += (log, key, data, *(mark or ("", b"")))
        async with self._appending:
            if time.time() - self._confirmed_at > WRITER_MEMORY:
                self._count_afresh()
            cursors: list[int] | None = await self._keys.run(
                "append", self._writer, self._confirmed, *fields
            )
            if cursors is None:
                self._count_afresh()
                raise Rewound("Redis lost recent writes, as it does in a failover.")
            self._confirmed, self._confirmed_at = self._confirmed + 1, time.time()
        return cursors

    async def read(self, after: int, limit: int, logs: Collection[str] = ()) -> list[Event]:
        rows = await self._keys.run("read", after, limit, *logs)
        return [Event(cursor, log.decode(), key.decode(), data) for cursor, log, key, data in rows]

    async def wait(self, after: int, limit: int, timeout: float) -> list[Event]:
        deadline, pulse = time.monotonic() + timeout, f"{self._keys.prefix}pulse"
        seen: str | bytes = f"{after}-0"
        while (left := deadline - time.monotonic()) > 0:
            with explained():
                block = max(1, int(min(left, MAX_BLOCK) * 1000))
                woken = await self._keys.connection.client.execute_command(  # type: ignore[no-untyped-call]
                    "XREAD", "BLOCK", block, "STREAMS", pulse, seen
                )
            if woken:
                if events := await self.read(after, limit):
                    return events
                seen = woken[0][1][0][0]  # What woke us has been trimmed since.
        return await self.read(after, limit) if timeout <= 0 else []

    async def head(self) -> int:
        return int(await self._keys.run("head"))

    async def trimmed(self) -> dict[str, int]:
        return {log: int(cursor) for log, cursor in (await self._hash("trimmed")).items()}

    async def trim(self, retention: Retention) -> None:
        sizes = {log: int(size) for log, size in (await self._hash("bytes")).items()}
        limits = (
            int(retention.max_age * 1e6),
            retention.max_events_per_log,
            byte_allowance(sizes, retention.max_bytes),
        )
        for log in sizes:
            while await self._keys.run("trim", log, *limits, TRIM_STEP):
                pass

    async def marks(self, log: str) -> dict[str, bytes]:
        return await self._hash(f"marks:{log}")

    async def set_marks(self, log: str, marks: Mapping[str, bytes | None]) -> None:
        fields: list[str | bytes | int] = []
        for name, value in marks.items():
            fields += (name, int(value is not None), value or b"")
        await self._keys.run("set_marks", log, *fields)

    async def _hash(self, name: str) -> dict[str, bytes]:
        flat = await self._keys.run("hash", name)
        return {key.decode(): value for key, value in zip(flat[::2], flat[1::2], strict=True)}
