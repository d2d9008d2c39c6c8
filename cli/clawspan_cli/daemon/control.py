"""Finding, starting and stopping the daemon from outside."""

import fcntl
import os
import re
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from clawspan_cli.daemon import files
from clawspan_cli.daemon.files import Record
from clawspan_common import VERSION
from clawspan_common.errors import FailedPrecondition
from clawspan_common.rpc.endpoints import Endpoint
from clawspan_common.settings import PREFIX, state_dir

#: This very installation, whatever PATH and the current folder hold.
CLAWSPAN = (sys.executable, "-P", "-m", "clawspan_cli")
START_TIMEOUT = 30.0
#: Long enough for a token refresh in flight to be saved; killing it could lose a login.
STOP_TIMEOUT = 45.0
#: All that the daemon keeps of its starter's environment, besides our own settings.
INHERITED = ("HOME", "PATH", "LANG", "LC_ALL", "TZ", "PYTHONPATH", "SSL_CERT_FILE", "SSL_CERT_DIR")
#: Settings that belong to one client.
NOT_INHERITED = ("TOKEN", "TOKEN_FILE", "BRIDGE", "REMOTE", "CONTEXT", "PASS_ENV")


def running() -> Record | None:
    """The record of a living daemon. A lock, unlike a pid, cannot outlive its process."""
    try:
        with files.lock_path().open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return files.parse_record(file.read())
    except OSError:
        pass
    return None


def is_split() -> bool:
    return bool((record := running()) and record.split)


def ensure_running(service: str = "bridge", *, split: bool = False) -> Endpoint:
    """Start the daemon unless one of this version or a newer one answers."""
    if not _usable(service, split):
        with _turn():
            was_split = is_split()  # It stays split when it is replaced.
            _await_restart(service)
            if not _usable(service, split):
                _stop()
                _start(split or was_split)
    return Endpoint(service, f"unix:{files.socket_path(service)}")


def stop() -> bool:
    """Whether there was a daemon to stop."""
    if not running():
        return False
    with _turn():
        return _stop()


def answers(service: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(files.socket_path(service))) == 0


def _is_current(record: Record) -> bool:
    theirs, ours = ([int(n) for n in re.findall(r"\d+", v)[:3]] for v in (record.version, VERSION))
    return theirs >= ours


def _usable(service: str, split: bool) -> bool:
    record = running()
    return bool(record and _is_current(record) and record.split >= split and answers(service))


def _await_restart(service: str) -> None:
    """A split daemon starts a dead service again by itself."""
    deadline = time.monotonic() + START_TIMEOUT
    while is_split() and not answers(service) and time.monotonic() < deadline:
        time.sleep(0.02)


@contextmanager
def _turn() -> Iterator[None]:
    """Clients that start at once take turns, so that the first one's daemon serves them all."""
    folder = os.open(files.run_dir(), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _stop() -> bool:
    if not (record := running()):
        return False
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.kill(record.pid, number)
        deadline = time.monotonic() + STOP_TIMEOUT
        while time.monotonic() < deadline:
            if running() != record:
                return True
            time.sleep(0.01)
    raise FailedPrecondition(f"The daemon (pid {record.pid}) does not stop. Check it with `ps`.")


def _environment() -> dict[str, str]:
    kept = {
        name: os.path.abspath(value) if name.endswith("_FILE") and value else value  # noqa: PTH100
        for name, value in os.environ.items()
        if name in INHERITED
        or (name.startswith(PREFIX) and name[len(PREFIX) :] not in NOT_INHERITED)
    }
    return kept | {f"{PREFIX}STATE_DIR": str(state_dir())}


def _start(split: bool) -> None:
    """The daemon says "ready" or what is wrong on its stdout, then detaches from us."""
    import subprocess

    command = [sys.executable, "-P", "-m", "clawspan_cli.daemon", *["--split"] * split]
    try:
        with files.log_path().open("ab") as log:
            os.fchmod(log.fileno(), 0o600)
            said = subprocess.run(
                command,
                cwd="/",
                env=_environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                timeout=START_TIMEOUT,
                text=True,
            ).stdout.strip()
    except subprocess.TimeoutExpired:
        said = f"It was not ready after {START_TIMEOUT:.0f} s. See `clawspan logs`."
    except OSError as error:
        said = f"{error}. Mend that, or point {PREFIX}STATE_DIR at a writable folder."
    if said != "ready":
        raise FailedPrecondition(f"The daemon did not start. {said or 'See `clawspan logs`.'}")
