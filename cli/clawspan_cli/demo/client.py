"""Just enough of an MCP client to show what passes on `serve`'s stdio."""

import itertools
import json
import subprocess
from typing import Any

from clawspan_common import VERSION
from clawspan_common.errors import FailedPrecondition

Json = dict[str, Any]


class Client:
    def __init__(self, server: subprocess.Popen[bytes]) -> None:
        assert server.stdin and server.stdout
        self._input, self._output = server.stdin, server.stdout
        self._ids = itertools.count(1)
        about = {"name": "clawspan demo", "version": VERSION}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": about}
        self.request("initialize", hello)
        self._write({"method": "notifications/initialized"})

    def request(self, method: str, params: Json) -> Json:
        request_id = next(self._ids)
        self._write({"id": request_id, "method": method, "params": params})
        for frame in map(json.loads, self._output):
            if frame.get("id") == request_id:
                if "error" in frame:
                    raise FailedPrecondition(f"{method} failed: {frame['error']['message']}")
                return dict(frame["result"])
        raise FailedPrecondition("`clawspan serve` ended early. Its own message is above.")

    def call(self, tool: str, **arguments: object) -> Json:
        result = self.request("tools/call", {"name": tool, "arguments": arguments})
        if result.get("isError"):
            raise FailedPrecondition(f"{tool} failed: {result['content'][0]['text']}")
        return dict(result["structuredContent"])

    def _write(self, frame: Json) -> None:
        self._input.write(json.dumps({"jsonrpc": "2.0", **frame}).encode() + b"\n")
        self._input.flush()
