"""A bare MCP client on a process's stdio, for tests and benchmarks that need to see every frame."""

import itertools
import json
import threading

from tests.support.waiting import GUARD


class StdioClient:
    def __init__(self, process):
        self.process = process
        #: Everything but responses, in order of arrival.
        self.notifications = []
        self._responses = {}
        self._ids = itertools.count(1)
        self._changed = threading.Condition()
        self._ended = False
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        try:
            for line in self.process.stdout:
                message = json.loads(line)
                assert message["jsonrpc"] == "2.0"
                with self._changed:
                    if "method" in message:
                        self.notifications.append(message)
                    else:
                        self._responses[message["id"]] = message
                    self._changed.notify_all()
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def write(self, data: bytes):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def notify(self, method, params=None):
        self.send({"method": method, "params": params or {}})

    def start(self, method, params=None):
        """Send a request and return its id, for `response`."""
        request_id = next(self._ids)
        self.send({"id": request_id, "method": method, "params": params or {}})
        return request_id

    def wait(self, condition, timeout=GUARD):
        """Return the first truthy result of `condition`, checked whenever a frame arrives."""
        with self._changed:
            self._changed.wait_for(lambda: condition() or self._ended, timeout)
            result = condition()
        assert result, "the server exited" if self._ended else f"nothing after {timeout} s"
        return result

    def response(self, request_id, timeout=GUARD):
        self.wait(lambda: request_id in self._responses, timeout)
        return self._responses.pop(request_id)

    def request(self, method, params=None, timeout=GUARD):
        response = self.response(self.start(method, params), timeout)
        assert "error" not in response, response["error"]
        return response["result"]

    def initialize(self, revision="2025-11-25", capabilities=None, timeout=GUARD):
        params = {"protocolVersion": revision, "capabilities": capabilities or {}}
        params["clientInfo"] = {"name": "test", "version": "1"}
        result = self.request("initialize", params, timeout)
        self.notify("notifications/initialized")
        return result

    def call(self, tool, /, **arguments):
        """The whole result of a tool, failed or not."""
        return self.request("tools/call", {"name": tool, "arguments": arguments}, timeout=90)

    def data(self, tool, /, **arguments):
        """The structured content of a tool that must succeed."""
        result = self.call(tool, **arguments)
        assert not result.get("isError"), result["content"]
        return result["structuredContent"]

    def error(self, tool, /, **arguments):
        """The text of a tool that must fail."""
        result = self.call(tool, **arguments)
        assert result.get("isError"), result
        return result["content"][0]["text"]

    def received(self, method):
        """The params of each `method` notification so far."""
        return [n.get("params") for n in self.notifications if n["method"] == method]

    def close(self, timeout=GUARD):
        self.process.stdin.close()
        return self.process.wait(timeout)


def hub(machine, *flags, **options):
    """A client of `clawspan hub`, past the handshake."""
    client = StdioClient(machine.spawn("hub", *flags, **options))
    client.introduction = client.initialize()
    return client
