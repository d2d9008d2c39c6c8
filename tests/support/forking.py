"""Runs `clawspan hub` many times over, each a real process, but pays for its imports only once."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import GUARD


class Forker:
    """One process at a time, in a machine's folder and environment."""

    def __init__(self, machine):
        self._line, theirs = socket.socketpair()
        command = [sys.executable, "-m", __name__, machine.root]
        folder = Path(__file__).parents[2]
        with theirs:
            self._parent = subprocess.Popen(command, stdin=theirs, env=machine.env, cwd=folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._line.close()
        self._parent.wait(GUARD)

    def hub(self):
        return Forked(self._line)


class Forked:
    """As much of `Popen` as `StdioClient` needs."""

    def __init__(self, line):
        (their_in, our_out), (our_in, their_out) = os.pipe(), os.pipe()
        socket.send_fds(line, [b"."], [their_in, their_out])
        os.close(their_in)
        os.close(their_out)
        self.stdin, self.stdout = os.fdopen(our_out, "wb"), os.fdopen(our_in, "rb")
        self._line = line
        self.pid = self._number(GUARD)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)

    def wait(self, timeout=GUARD):
        return self._number(timeout)

    def _number(self, timeout):
        self._line.settimeout(timeout)
        return int(self._line.recv(10))


def _fork_on_request():
    os.environ |= {"GRPC_VERBOSITY": "NONE", "GRPC_ENABLE_FORK_SUPPORT": "0"}
    import clawspan_cli.stdio.hub
    import clawspan_cli.stdio.pump  # noqa: F401
    from clawspan_cli.main import main

    os.chdir(sys.argv[1])
    line, sys.argv = socket.socket(fileno=os.dup(0)), ["clawspan", "hub"]
    while pipes := socket.recv_fds(line, 1, 2)[1]:
        if not (pid := os.fork()):
            for number, pipe in enumerate(pipes):
                os.dup2(pipe, number)
            main()
        for pipe in pipes:
            os.close(pipe)
        line.sendall(b"%10d" % pid)
        line.sendall(b"%10d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


if __name__ == "__main__":
    _fork_on_request()
