"""Keeps a config file's earlier texts as OpenClaw does, in `.bak` and `.bak.1` to `.bak.4`."""

import json
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path

from clawspan_common import files
from clawspan_common.errors import FailedPrecondition
from clawspan_common.openclaw.config import Config

SUFFIXES = (".bak", ".bak.1", ".bak.2", ".bak.3", ".bak.4")
#: OpenClaw suspects damage when a file of at least this size has halved.
WATCHED_BYTES = 512


def back_up(path: Path, text: str) -> None:
    backups = [path.with_name(path.name + suffix) for suffix in SUFFIXES]
    for older, newer in pairwise(reversed(backups)):
        try:
            newer.replace(older)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise FailedPrecondition(f"Cannot rotate {newer}: {error.strerror}.") from error
    files.replace_text(backups[0], text)


def would_be_rolled_back(config: Config, text: str) -> bool:
    """Whether OpenClaw would take `text` for damage, and restore `.bak` over it."""
    gateway = config.raw.get("gateway")
    if not (isinstance(gateway, dict) and gateway.get("mode")):
        return False
    known = max(len(config.texts[config.path].encode()), _size_last_seen_good(config))
    return known >= WATCHED_BYTES and len(text.encode()) < known // 2


def _size_last_seen_good(config: Config) -> int:
    """It may be many edits old, so that small removals add up."""
    import sqlite3

    database = config.state_dir / "state" / "openclaw.sqlite"
    query = "SELECT last_known_good_json FROM config_health_entries WHERE config_path = ?"
    with (
        suppress(sqlite3.Error, ValueError, TypeError, KeyError),
        closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection,
    ):
        return int(
            json.loads(connection.execute(query, (str(config.path),)).fetchone()[0])["bytes"]
        )
    return 0
