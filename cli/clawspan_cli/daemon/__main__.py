"""The daemon's process. `control` starts it, and reads one line from its stdout."""

import fcntl
import json
import os
import sys

from clawspan_cli.daemon import files
from clawspan_common import VERSION
from clawspan_common.errors import ClawspanError
from clawspan_common.logs import configure_logging


def report(line: str) -> None:
    """Tell the starter, and let go of its pipe."""
    print(line, flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


def main() -> None:
    if os.fork():  # So that the daemon is nobody's child, and no client's exit can end it.
        os._exit(0)
    os.setsid()
    os.environ.update(GRPC_VERBOSITY="NONE", GRPC_ENABLE_FORK_SUPPORT="0")
    configure_logging()
    split = "--split" in sys.argv
    try:
        lock = os.open(files.lock_path(), os.O_RDWR | os.O_CREAT, 0o600)
        os.ftruncate(lock, 0)
        os.write(lock, json.dumps(files.Record(os.getpid(), VERSION, split)._asdict()).encode())
        fcntl.flock(lock, fcntl.LOCK_EX)
        if split:
            from clawspan_cli.daemon.split import supervise

            supervise(lambda: report("ready"), lock)
        else:
            from clawspan_cli.daemon.single import serve

            serve(lambda: report("ready"))
    except (ClawspanError, OSError) as error:
        report(str(error))
        sys.exit(1)


main()
