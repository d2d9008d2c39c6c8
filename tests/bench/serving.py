"""Starts `mcp serve`, ours or OpenClaw's, and talks to it with as little overhead as can be."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.machine import CLAWSPAN, Machine
from tests.support.peers import peer

PEER = "openclaw mcp serve"
QUIET = {"OPENCLAW_NO_AUTO_UPDATE": "1", "OPENCLAW_NO_RESPAWN": "1", "DO_NOT_TRACK": "1"}


class Served:
    """Ready once it has its first tool result, which took `start_seconds`."""

    def __init__(self, process, began):
        self.process, self.output = process, process.stdout.fileno()
        client = {"name": "bench", "version": "1"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._write({"method": "notifications/initialized"})
        self.data("conversations_list")
        self.start_seconds = time.perf_counter() - began

    def _write(self, message):
        os.write(
            self.process.stdin.fileno(), json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n"
        )

    def line(self):
        """The next frame; no other may be on its way."""
        parts = [os.read(self.output, 1 << 20)]
        while not parts[-1].endswith(b"\n"):
            assert parts[-1], "the server exited"
            parts.append(os.read(self.output, 1 << 20))
        return b"".join(parts)

    def request(self, method, **params):
        self._write({"id": 1, "method": method, "params": params})
        return self.line()

    def call(self, tool, **arguments):
        frame = self.request("tools/call", name=tool, arguments=arguments)
        assert b'"structuredContent"' in frame, frame
        return frame

    def data(self, tool, **arguments):
        return json.loads(self.call(tool, **arguments))["result"]["structuredContent"]


@contextmanager
def serving(gateway, *, ours, env=None):
    """Yields the machine, and a function that starts one more client of `gateway` on it."""
    command = [CLAWSPAN if ours else peer("openclaw"), "mcp", "serve"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        tempfile.TemporaryDirectory() as folder,
        Machine(Path(folder)) as machine,
        ExitStack() as stack,
    ):
        machine.write_config({"gateway": {"port": gateway.port, "auth": {"token": gateway.token}}})
        machine.env |= QUIET | (env or {})

        def start():
            began = time.perf_counter()
            process = subprocess.Popen(command, env=machine.env, cwd=folder, **pipes)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return Served(process, began)

        yield machine, start
