"""The daemon's sockets, locks and log."""

import json
import os
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from clawspan_common.settings import private_dir, secret_setting, setting, state_dir

#: A socket's path may have 103 bytes on macOS; this leaves room for the file's name.
MAX_FOLDER_BYTES = 85


class Record(NamedTuple):
    """What a running daemon says about itself."""

    pid: int
    version: str
    split: bool


def _digest(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"


def _run_path() -> Path:
    """Each store has a daemon of its own, so that a client never lands on the wrong one."""
    url = secret_setting("REDIS_URL")
    return state_dir() / (f"run-{_digest(url + setting('REDIS_NAMESPACE'))}" if url else "run")


@cache
def run_dir() -> Path:
    private_dir(state_dir())
    return private_dir(_run_path())


def socket_path(service: str) -> Path:
    folder = run_dir()
    if len(os.fsencode(folder)) > MAX_FOLDER_BYTES:
        # Not $TMPDIR: MCP clients pass on different environments, and all must meet.
        folder = private_dir(Path(f"/tmp/clawspan-{os.getuid()}-{_digest(str(folder))}"))
    return folder / f"{service}.sock"


def direct_path() -> Path:
    return socket_path("direct")


def log_path() -> Path:
    return _run_path() / "daemon.log"


def lock_path() -> Path:
    """The daemon holds a lock on this file while it lives, and keeps its `Record` in it."""
    return _run_path() / "daemon.lock"


def is_reachable() -> bool:
    """False for a daemon whose folder was deleted: clients would start a second one beside it."""
    try:
        record = parse_record(lock_path().read_bytes())
    except OSError:
        return False
    return bool(record and record.pid == os.getpid())


def parse_record(text: bytes) -> Record | None:
    try:
        found = json.loads(text)
        return Record(found["pid"], found["version"], found["split"])
    except (ValueError, KeyError, TypeError):
        return None
