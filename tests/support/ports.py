"""Ports for servers that a test names before they start, or starts again."""

import itertools
import os
import random
import socket
from contextlib import suppress

#: Below the range from which the kernel serves connections and port 0, so none is taken meanwhile.
FIRST, PER_WORKER, WORKERS = 20_000, 1_500, 8

_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % WORKERS
_own = range(FIRST + _worker * PER_WORKER, FIRST + (_worker + 1) * PER_WORKER, 2)
_turns = itertools.count(random.SystemRandom().randrange(len(_own)))


def free_port() -> int:
    """The next one is free too, for the sandbox beside a Control UI."""
    for turn in itertools.islice(_turns, len(_own)):
        port = _own[turn % len(_own)]
        with suppress(OSError):
            for each in (port, port + 1):
                socket.create_server(("127.0.0.1", each)).close()
            return port
    raise AssertionError(f"no port in {_own} is free")
