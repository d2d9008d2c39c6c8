"""Records and leases in SQLite."""

import sqlite3

from clawspan_common.store.interface import ABSENT, Lease, Record
from clawspan_common.store.rules import lease_lost, stale_revision
from clawspan_common.store.sqlite.database import Database, clock, next_number, save_number

LIVE = "(expires IS NULL OR expires > ?)"
HELD = "name = ? AND fence = ? AND expires > ?"
#: A lease that outlasts a new one by this many seconds was taken before the clock was set back.
IMPLAUSIBLE = 120.0


def _expiry(ttl: float) -> int:
    return clock() + int(ttl * 1e6)


def _next_revision(sql: sqlite3.Connection) -> int:
    return save_number(sql, "revision", next_number(sql, "revision"))


def _check(sql: sqlite3.Connection, key: str, expected: int | None, fence: Lease | None) -> None:
    now = clock()
    sql.execute("DELETE FROM records WHERE expires <= ?", (now,))
    if fence and not sql.execute(f"SELECT 1 FROM leases WHERE {HELD}", (*fence, now)).fetchone():
        raise lease_lost(fence.name)
    if expected is not None:
        row = sql.execute("SELECT revision FROM records WHERE key = ?", (key,)).fetchone()
        if (row[0] if row else ABSENT) != expected:
            raise stale_revision(key)


class SqliteRecords:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def get(self, key: str) -> Record | None:
        rows = self._db.query(
            f"SELECT value, revision FROM records WHERE key = ? AND {LIVE}", (key, clock())
        )
        return Record(*rows[0]) if rows else None

    async def scan(self, prefix: str) -> dict[str, Record]:
        # No UTF-8 text holds the byte FF, so it sorts after every continuation of the prefix.
        rows = self._db.query(
            "SELECT key, value, revision FROM records "
            f"WHERE key >= ? AND key < ? || CAST(x'ff' AS TEXT) AND {LIVE} ORDER BY key",
            (prefix, prefix, clock()),
        )
        return {key: Record(value, revision) for key, value, revision in rows}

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
        with self._db.transaction(durable=durable) as sql:
            _check(sql, key, expected, fence)
            revision = _next_revision(sql)
            expires = None if ttl is None else _expiry(ttl)
            sql.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", (key, value, revision, expires))
        return revision

    async def delete(
        self, key: str, *, expected: int | None = None, fence: Lease | None = None
    ) -> bool:
        with self._db.transaction(durable=True) as sql:
            _check(sql, key, expected, fence)
            return sql.execute("DELETE FROM records WHERE key = ?", (key,)).rowcount > 0


class SqliteLeases:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def acquire(self, name: str, ttl: float) -> Lease | None:
        with self._db.transaction() as sql:
            sql.execute("DELETE FROM leases WHERE expires <= ?", (clock(),))
            shorten = "UPDATE leases SET expires = ? WHERE name = ? AND expires > ?"
            sql.execute(shorten, (_expiry(ttl), name, _expiry(ttl + IMPLAUSIBLE)))
            if sql.execute("SELECT 1 FROM leases WHERE name = ?", (name,)).fetchone():
                return None
            lease = Lease(name, _next_revision(sql))
            sql.execute("INSERT INTO leases VALUES (?, ?, ?)", (*lease, _expiry(ttl)))
        return lease

    async def renew(self, lease: Lease, ttl: float) -> bool:
        with self._db.transaction() as sql:
            update = f"UPDATE leases SET expires = ? WHERE {HELD}"
            return sql.execute(update, (_expiry(ttl), *lease, clock())).rowcount > 0

    async def release(self, lease: Lease) -> None:
        with self._db.transaction() as sql:
            sql.execute("DELETE FROM leases WHERE name = ? AND fence = ?", lease)
