"""Ends the whole process tree of each server, even if this process is killed.

A server leads its own process group, and its descendants inherit a mark in their environment, by
which those that left the group are found too. One `sh` waits on a pipe from this process; if that
closes while servers run, it turns into this module, run as a program.
"""

import asyncio
import itertools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from clawspan_common.mcp import TREE_MARK

#: Between SIGTERM and SIGKILL.
TERM_SECONDS = 1.0
_GUARD = 'while read -r line; do groups=$line; done; [ -z "$groups" ] || exec "$@" $groups'


class Reaper:
    def __init__(self) -> None:
        self._prefix = f"{os.urandom(8).hex()}."
        self._numbers = itertools.count()
        self._groups: dict[str, int] = {}
        self._guard: subprocess.Popen[bytes] | None = None
        self._doomed: set[str] = set()
        self._sweep: asyncio.Task[None] | None = None

    def new_mark(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"

    def watch(self, mark: str, group: int) -> None:
        self._groups[mark] = group
        self._tell_guard()

    async def end(self, mark: str) -> None:
        """Trees that end at about the same time share one look through all processes."""
        self._doomed.add(mark)
        while mark in self._groups:
            if not self._sweep or self._sweep.done():
                self._sweep = asyncio.create_task(self._end_doomed())
            await asyncio.shield(self._sweep)

    async def _end_doomed(self) -> None:
        marks, self._doomed = self._doomed, set()
        try:
            await asyncio.to_thread(end_trees, [self._groups[m] for m in marks], marks.__contains__)
        finally:
            self._groups = {m: group for m, group in self._groups.items() if m not in marks}
            self._doomed -= marks
            self._tell_guard()

    def _tell_guard(self) -> None:
        if not self._guard or self._guard.poll() is not None:
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, "sh", sys.executable, "-Pm", __name__, self._prefix],
                bufsize=0,
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        assert self._guard.stdin
        with suppress(BrokenPipeError):  # The next change starts another guard.
            self._guard.stdin.write(f"{' '.join(map(str, self._groups.values()))}\n".encode())


def end_trees(leaders: Collection[int], is_ours: Callable[[str], bool]) -> None:
    groups = _living_groups(leaders, is_ours)
    deadline = time.monotonic() + TERM_SECONDS
    _signal(groups, signal.SIGTERM)
    pause = 0.005
    while groups and time.monotonic() < deadline:
        time.sleep(pause)
        pause *= 2
        groups = _living_groups(groups, is_ours)
    _signal(groups, signal.SIGKILL)


def _living_groups(known: Collection[int], is_ours: Callable[[str], bool]) -> set[int]:
    import psutil

    groups = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            group, process = os.getpgid(pid), psutil.Process(pid)
            if group in known:
                if process.status() != psutil.STATUS_ZOMBIE:
                    groups.add(group)
            elif is_ours(process.environ().get(TREE_MARK, "")):
                groups.add(group)
    return groups


def _signal(groups: Collection[int], number: int) -> None:
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


REAPER = Reaper()

if __name__ == "__main__":
    end_trees(list(map(int, sys.argv[2:])), lambda mark: mark.startswith(sys.argv[1]))
