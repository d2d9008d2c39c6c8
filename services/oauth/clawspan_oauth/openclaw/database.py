"""Reading JSON out of OpenClaw's SQLite files."""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from clawspan_common.errors import FailedPrecondition

BUSY_TIMEOUT = 2.0


def shared_database(state_dir: Path) -> Path:
    return state_dir / "state" / "openclaw.sqlite"


def read_objects(path: Path, query: str) -> dict[str, dict[str, Any]]:
    """`query` selects a key and a JSON text. A file or table that is absent holds nothing."""
    if not path.exists():
        return {}
    try:
        uri = f"{path.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, BUSY_TIMEOUT, uri=True)) as connection:
            rows = connection.execute(query).fetchall()
    except sqlite3.Error as error:
        if "no such table" in str(error):
            return {}
        raise FailedPrecondition(f"Cannot read {path}: {error}. Run `openclaw doctor`.") from None
    return {key: found for key, text in rows if (found := parse_object(text)) is not None}


def parse_object(text: str) -> dict[str, Any] | None:
    with suppress(ValueError, TypeError, RecursionError):
        if isinstance(found := json.loads(text.removeprefix("\ufeff")), dict):
            return found
    return None
