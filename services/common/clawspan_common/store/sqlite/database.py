"""One SQLite file: opening it, transactions, and its errors in our terms.

Calls run on the event loop. A write-ahead commit takes microseconds, less than a hop to a thread.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clawspan_common.errors import ClawspanError, DataLoss, FailedPrecondition, Unavailable
from clawspan_common.settings import private_dir
from clawspan_common.store.interface import FORMAT_VERSION
from clawspan_common.store.rules import check_format

BUSY_TIMEOUT = 10.0

SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO counters VALUES ('cursor', 0), ('revision', 0);
CREATE TABLE events (
    cursor INTEGER PRIMARY KEY, log TEXT NOT NULL, key TEXT NOT NULL, data BLOB NOT NULL,
    UNIQUE (log, key)
);
CREATE INDEX events_by_log ON events (log);
CREATE TABLE logs (
    log TEXT PRIMARY KEY, events INTEGER NOT NULL, bytes INTEGER NOT NULL, trimmed INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE marks (log TEXT, name TEXT, value BLOB NOT NULL, PRIMARY KEY (log, name))
    WITHOUT ROWID;
CREATE TABLE records (
    key TEXT PRIMARY KEY, value BLOB NOT NULL, revision INTEGER NOT NULL, expires INTEGER
);
CREATE INDEX records_by_expiry ON records (expires) WHERE expires IS NOT NULL;
CREATE TABLE leases (name TEXT PRIMARY KEY, fence INTEGER NOT NULL, expires INTEGER NOT NULL)
    WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def clock() -> int:
    """Microseconds since the epoch."""
    return time.time_ns() // 1000


def next_number(connection: sqlite3.Connection, counter: str) -> int:
    (last,) = connection.execute("SELECT value FROM counters WHERE name = ?", (counter,)).fetchone()
    return max(int(last) + 1, clock())


def save_number(connection: sqlite3.Connection, counter: str, value: int) -> int:
    connection.execute("UPDATE counters SET value = ? WHERE name = ?", (value, counter))
    return value


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            return self._open().execute(sql, parameters).fetchall()
        except (sqlite3.DatabaseError, OSError) as error:
            raise self._explain(error) from error

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """Every commit outlives a crash of ours; a `durable` one outlives a power cut too."""
        try:
            connection = self._open()
            if durable:
                connection.execute("PRAGMA synchronous = FULL")
            try:
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
            finally:
                if durable:
                    connection.execute("PRAGMA synchronous = NORMAL")
        except (sqlite3.DatabaseError, OSError) as error:
            raise self._explain(error) from error

    def shrink(self) -> None:
        """Give free pages back to the disk."""
        try:
            # `execute` would stop after the first page.
            self._open().executescript("PRAGMA incremental_vacuum")
        except (sqlite3.DatabaseError, OSError) as error:
            raise self._explain(error) from error

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _open(self) -> sqlite3.Connection:
        if self._connection:
            return self._connection
        folder = os.open(private_dir(self._path.parent), os.O_RDONLY)
        try:
            # Switching to WAL ignores the busy timeout, so first users take turns.
            fcntl.flock(folder, fcntl.LOCK_EX)
            if not self._path.exists():
                self._path.touch(0o600)
            connection = sqlite3.connect(self._path, BUSY_TIMEOUT, isolation_level=None)
            if version := connection.execute("PRAGMA user_version").fetchone()[0]:
                check_format(version, str(self._path))
            else:
                connection.executescript(SCHEMA)
        finally:
            os.close(folder)
        connection.execute("PRAGMA synchronous = NORMAL")
        self._connection = connection
        return connection

    def _explain(self, error: sqlite3.DatabaseError | OSError) -> ClawspanError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return DataLoss(
                f"{self._path} is damaged ({error}). Run `clawspan down`, then restore the file "
                "from a backup, or move it away to start afresh."
            )
        if code == sqlite3.SQLITE_BUSY:
            return Unavailable(f"Another process keeps {self._path} locked. Try again.")
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return Unavailable(
                f"Cannot write {self._path}: {error}. Free some disk space.", reason="DISK_FULL"
            )
        return FailedPrecondition(
            f"Cannot use {self._path}: {error}. Make it writable, or set CLAWSPAN_STATE_DIR."
        )
