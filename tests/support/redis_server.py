"""A throwaway Redis on a Unix socket, which can be killed and started again."""

import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.peers import program
from tests.support.waiting import until


class RedisServer:
    def __init__(self, *, persistent=False):
        self._binary = program("redis-server", "valkey-server")
        self._persistent = persistent
        self.process = None

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="redis-")
        self.socket = Path(self._folder.name, "redis.sock")
        self.url = f"unix://{self.socket}"
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    def start(self):
        command = [self._binary, "--port", "0", "--unixsocket", self.socket, "--save", ""]
        command += ["--appendonly", "yes" if self._persistent else "no", "--appendfsync", "always"]
        self.process = subprocess.Popen(command, cwd=self._folder.name, stdout=subprocess.DEVNULL)
        until(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(self.socket)):
                return False
            probe.sendall(b"PING\r\n")
            return probe.recv(64).startswith(b"+PONG")
