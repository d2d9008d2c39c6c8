"""Stdin and stdout, unbuffered."""

import fcntl
import os
import select
import sys
from contextlib import suppress
from functools import cache

USUAL_PIPE_BYTES, WIDE_PIPE_BYTES = 64 << 10, 256 << 10


def read() -> bytes | None:
    """Empty at the end of the input, and None if there is nothing yet."""
    try:
        chunk = os.read(0, WIDE_PIPE_BYTES)
    except BlockingIOError:
        return None
    except OSError:  # As when a socket is reset, or a terminal has hung up.
        return b""
    if len(chunk) >= USUAL_PIPE_BYTES:
        _widen(0)
    return chunk


def write(data: bytes) -> None:
    if len(data) > USUAL_PIPE_BYTES:
        _widen(1)
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(1, view) :]
        except BlockingIOError:  # Some clients hand us a non-blocking pipe.
            select.select([], [1], [])


@cache
def _widen(descriptor: int) -> None:
    """A large frame then takes fewer turns. Only on need, since all a user's pipes share 64 MiB."""
    if sys.platform == "linux":
        with suppress(OSError):  # It is no pipe, or that allowance is used up.
            if fcntl.fcntl(descriptor, fcntl.F_GETPIPE_SZ) < WIDE_PIPE_BYTES:
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, WIDE_PIPE_BYTES)
