"""The store of one machine: an SQLite file for each space."""

from pathlib import Path

from clawspan_common.settings import private_dir
from clawspan_common.store.interface import Space
from clawspan_common.store.sqlite.database import Database
from clawspan_common.store.sqlite.log import SqliteLog
from clawspan_common.store.sqlite.records import SqliteLeases, SqliteRecords


class SqliteStore:
    shared = False

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._databases: list[Database] = []
        self._spaces: dict[str, Space] = {}

    def space(self, name: str) -> Space:
        if name not in self._spaces:
            db = Database(self._folder / f"{name}.sqlite")
            self._databases.append(db)
            self._spaces[name] = Space(SqliteLog(db), SqliteRecords(db), SqliteLeases(db))
        return self._spaces[name]

    async def check(self) -> None:
        private_dir(self._folder)

    async def close(self) -> None:
        for db in self._databases:
            db.close()
