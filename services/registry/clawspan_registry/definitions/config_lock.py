"""OpenClaw's lock on a config file: a sidecar, `<file>.lock`, that names the process holding it."""

import asyncio
import fcntl
import json
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from clawspan_common.errors import FailedPrecondition, Unavailable

#: As long as OpenClaw waits. It starts again whenever the lock changes hands.
PATIENCE_SECONDS = 20.0
RETRY_SECONDS = 0.02
#: For a lock that names no process.
EXPIRY_SECONDS = 30.0


@asynccontextmanager
async def locked(path: Path) -> AsyncIterator[None]:
    lock = path.with_name(f"{path.name}.lock")
    try:
        lock.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        await _acquire(lock)
    except OSError as error:
        raise FailedPrecondition(
            f"Cannot lock {path} for writing: {error.strerror}. Its folder must be writable."
        ) from error
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


async def _acquire(lock: Path) -> None:
    holder, deadline = None, 0.0
    while not _create(lock):
        found = _live_holder(lock)
        if found is None or found != holder:
            holder, deadline = found, time.monotonic() + PATIENCE_SECONDS
        elif time.monotonic() > deadline:
            raise Unavailable(
                f"Another program has held {lock} for {PATIENCE_SECONDS:.0f} s, so nothing was "
                "written. Try again, or delete that file if nothing is editing the config.",
                reason="CONFIG_LOCKED",
            )
        await asyncio.sleep(RETRY_SECONDS)


def _create(lock: Path) -> bool:
    try:
        descriptor = os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return False
    holder: dict[str, object] = {
        "pid": os.getpid(),
        "createdAt": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
    }
    if started := _start_time(os.getpid()):
        holder["starttime"] = started
    try:
        os.write(descriptor, json.dumps(holder).encode())
    except OSError:
        lock.unlink()  # An empty lock would never expire.
        raise
    finally:
        os.close(descriptor)
    return True


def _live_holder(lock: Path) -> bytes | None:
    """The lock's content; None if it is gone, or was stale and has been removed."""
    try:
        with lock.open("rb") as file:
            content = file.read(4096)
            if not _is_stale(content):
                return content
            # Of several who find it stale, a late one must not remove its successor.
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), lock.stat()):
                lock.unlink()
    except FileNotFoundError:
        if lock.is_symlink():
            return b""
    return None


def _is_stale(content: bytes) -> bool:
    with suppress(ValueError, KeyError, TypeError, AttributeError, OverflowError):
        holder = json.loads(content)
        pid = holder.get("pid")
        if type(pid) is int and pid > 0:
            started = _start_time(pid)
            return not _is_alive(pid) or bool(
                started and holder.get("starttime", started) != started
            )
        return (
            time.time() - datetime.fromisoformat(holder["createdAt"]).timestamp() > EXPIRY_SECONDS
        )
    return False


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _start_time(pid: int) -> int | None:
    """In clock ticks since boot, which tells a process from a later one with its id. Linux only."""
    try:
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
    except OSError:
        return None
