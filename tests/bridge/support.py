"""Starting `clawspan serve`, and reading its events."""

import json
import os
import signal

from tests.support.mcp_client import StdioClient
from tests.support.waiting import until

CHANNEL = "notifications/claude/channel"
PERMISSION = "notifications/claude/channel/permission"
OWNER_CHAT = "agent:main:telegram:direct:1001"


class Client(StdioClient):
    def events(self, count, after=0, **filters):
        """Wait for the next `count` events."""
        found = []
        while len(found) < count:
            answer = self.data("events_wait", after_cursor=after, timeout_ms=60_000, **filters)
            assert answer["event"] and "gap" not in answer, answer
            found.append(answer["event"])
            after = answer["event"]["cursor"]
        return found

    def texts(self, count, after=0, **filters):
        return [event.get("text") for event in self.events(count, after, **filters)]

    def polled(self, after=0, **filters):
        events = self.data("events_poll", after_cursor=after, limit=200, **filters)["events"]
        return [event.get("text", event["type"]) for event in events]

    def pushed(self, count):
        """Wait for `count` channel notifications, and return the content of all so far."""
        self.wait(lambda: len(self.received(CHANNEL)) >= count, 60)
        return [params["content"] for params in self.received(CHANNEL)]

    def ask_permission(self, request_id, **params):
        self.notify(
            f"{PERMISSION}_request", {"request_id": request_id, "tool_name": "Bash"} | params
        )
        until(lambda: request_id in json.dumps(self.data("events_poll", limit=200)))

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list")["tools"]}


class Clients:
    def __init__(self, machine):
        self.machine, self._started = machine, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._started:
            client.process.kill()

    def __call__(self, gateway, *flags, token=None, connected=True, handshake=True, **options):
        """A client of `gateway`; with None, of whichever the machine's config and flags name."""
        address = ("--url", gateway.url, "--token", token or gateway.token) if gateway else ()
        client = Client(self.machine.spawn("mcp", "serve", *address, *flags, **options))
        self._started.append(client)
        if handshake:
            client.opening = client.initialize()
        if handshake and connected:
            client.data("events_poll")
        return client

    def daemon_pid(self):
        (lock,) = self.machine.state.glob("run*/daemon.lock")
        return json.loads(lock.read_text())["pid"]

    def kill_daemon(self):
        os.kill(self.daemon_pid(), signal.SIGKILL)
