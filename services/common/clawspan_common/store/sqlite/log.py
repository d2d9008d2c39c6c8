"""The event log in SQLite."""

import asyncio
import json
from collections.abc import Collection, Mapping, Sequence

from clawspan_common.store.interface import Event, NewEvent, Retention
from clawspan_common.store.rules import TRIM_STEP, byte_allowance
from clawspan_common.store.sqlite.database import Database, clock, next_number, save_number

#: SQLite cannot signal another process, so a waiter looks for foreign appends this often.
POLL_INTERVAL = 0.25

SET_MARK = "INSERT OR REPLACE INTO marks VALUES (?, ?, ?)"
GROW_LOG = """INSERT INTO logs VALUES (?, 1, ?, 0)
    ON CONFLICT DO UPDATE SET events = events + 1, bytes = bytes + excluded.bytes"""


class SqliteLog:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiters: set[asyncio.Future[None]] = set()

    async def append(self, events: Sequence[NewEvent]) -> list[int]:
        if not events:
            return []
        cursors = []
        with self._db.transaction() as sql:
            cursor = next_number(sql, "cursor")
            for log, key, data, mark in events:
                row = (cursor, log, key, data)
                if not sql.execute("INSERT OR IGNORE INTO events VALUES (?,?,?,?)", row).rowcount:
                    cursors.append(0)
                    continue
                sql.execute(GROW_LOG, (log, len(data)))
                if mark:
                    sql.execute(SET_MARK, (log, *mark))
                cursors.append(cursor)
                cursor += 1
            if any(cursors):
                save_number(sql, "cursor", cursor - 1)
        for waiter in self._waiters:
            _wake(waiter)
        return cursors

    async def read(self, after: int, limit: int, logs: Collection[str] = ()) -> list[Event]:
        select = "SELECT cursor, log, key, data FROM events WHERE cursor > ?"
        if logs:
            # `+log` keeps SQLite walking in cursor order, where it can stop at the limit.
            rows = self._db.query(
                f"{select} AND +log IN (SELECT value FROM json_each(?)) ORDER BY cursor LIMIT ?",
                (after, json.dumps(list(logs)), limit),
            )
        else:
            rows = self._db.query(f"{select} ORDER BY cursor LIMIT ?", (after, limit))
        return list(map(Event._make, rows))

    async def wait(self, after: int, limit: int, timeout: float) -> list[Event]:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while not (events := await self.read(after, limit)):
            if (left := deadline - loop.time()) <= 0:
                break
            waiter: asyncio.Future[None] = loop.create_future()
            timer = loop.call_later(min(left, POLL_INTERVAL), _wake, waiter)
            self._waiters.add(waiter)
            try:
                await waiter
            finally:
                timer.cancel()
                self._waiters.discard(waiter)
        return events

    async def head(self) -> int:
        return int(self._db.query("SELECT value FROM counters WHERE name = 'cursor'")[0][0])

    async def trimmed(self) -> dict[str, int]:
        return dict(self._db.query("SELECT log, trimmed FROM logs WHERE trimmed > 0"))

    async def trim(self, retention: Retention) -> None:
        sizes = dict(self._db.query("SELECT log, bytes FROM logs"))
        max_bytes = byte_allowance(sizes, retention.max_bytes)
        oldest = clock() - int(retention.max_age * 1e6)
        for log in sizes:
            while self._trim_step(log, oldest, retention.max_events_per_log, max_bytes):
                await asyncio.sleep(0)
        self._db.shrink()

    def _trim_step(self, log: str, oldest: int, max_events: int, max_bytes: int) -> bool:
        with self._db.transaction() as sql:
            totals = sql.execute("SELECT events, bytes FROM logs WHERE log = ?", (log,)).fetchone()
            events, size = totals or (0, 0)
            last = 0
            for cursor, length in sql.execute(
                "SELECT cursor, length(data) FROM events WHERE log = ? ORDER BY cursor LIMIT ?",
                (log, TRIM_STEP),
            ):
                if cursor >= oldest and events <= max_events and size <= max_bytes:
                    break
                events, size, last = events - 1, size - length, cursor
            if last:
                sql.execute("DELETE FROM events WHERE log = ? AND cursor <= ?", (log, last))
                sql.execute("REPLACE INTO logs VALUES (?, ?, ?, ?)", (log, events, size, last))
        return bool(last)

    async def marks(self, log: str) -> dict[str, bytes]:
        return dict(self._db.query("SELECT name, value FROM marks WHERE log = ?", (log,)))

    async def set_marks(self, log: str, marks: Mapping[str, bytes | None]) -> None:
        with self._db.transaction() as sql:
            for name, value in marks.items():
                if value is None:
                    sql.execute("DELETE FROM marks WHERE log = ? AND name = ?", (log, name))
                else:
                    sql.execute(SET_MARK, (log, name, value))


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
