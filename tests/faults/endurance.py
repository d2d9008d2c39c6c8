"""`make endurance`: keeps one daemon busy, and fails if its memory or descriptors grow.

Each round pushes events, polls, sends, settles an approval and calls through the hub. Clients come
and go, half of them by SIGKILL, and the Gateway drops its connections and restarts.
"""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from clawspan_cli.simulated.driver import OWNER_CHAT, SimulatedGateway
from tests.bench.bench_hub import echo
from tests.bridge.support import Client
from tests.support.machine import Machine
from tests.support.ports import free_port

EVENTS_A_ROUND, CALLS_A_ROUND, ROUND_SECONDS = 50, 50, 1.0
#: Caches and the window of recent events fill in the first quarter, so the second is the baseline.
ALLOWED_GROWTH = 1.10


class Load:
    def __init__(self, machine, gateway):
        self._machine, self._gateway = machine, gateway
        self._chat, self._hub = self._client("serve", "--consumer", "steady"), self._client("hub")
        self._tool = self._hub.request("tools/list")["tools"][0]["name"]
        self._cursor = 0

    def _client(self, *command):
        client = Client(self._machine.spawn(*command, stderr=subprocess.DEVNULL))
        client.initialize()
        return client

    def round(self, number):
        chat, gateway = self._chat, self._gateway
        texts = [f"round {number} event {n}" for n in range(EVENTS_A_ROUND)]
        if number % 60 == 30:
            gateway.restart(kill=True) if number % 120 == 30 else gateway.drop_connections()
        gateway.write(*texts)
        assert chat.pushed(len(texts)) == texts
        chat.notifications.clear()
        page = chat.data("events_poll", after_cursor=self._cursor, limit=200, role="user")
        assert [event["text"] for event in page["events"]] == texts
        self._cursor = page["next_cursor"]
        chat.data("messages_send", session_key=OWNER_CHAT, text=f"answer {number}")
        chat.data("permissions_respond", kind="exec", id=gateway.raise_approval(), decision="deny")
        for _ in range(CALLS_A_ROUND):
            assert self._hub.call(self._tool, text="hi")["content"][0]["text"] == "hi"
        if number % 5 == 0:
            self._visit("hub" if number % 2 else "serve", kill=number % 4 < 2)

    def _visit(self, command, *, kill):
        visitor = self._client(command)
        visitor.call(self._tool if command == "hub" else "conversations_list", text="hi")
        visitor.process.kill() if kill else visitor.close()
        visitor.process.wait()
        visitor.process.stdin.close()


def main(minutes):
    samples = []
    with (
        tempfile.TemporaryDirectory() as folder,
        Machine(Path(folder)) as machine,
        SimulatedGateway(echo=False, port=free_port()) as gateway,
    ):
        own = {"port": gateway.port, "auth": {"token": gateway.token}}
        machine.write_config({"gateway": own, "mcp": {"servers": {"echo": echo()}}})
        load, began = Load(machine, gateway), time.monotonic()
        daemon = psutil.Process(machine.json("ps")["processes"][0]["pid"])
        for number in itertools.count():
            if time.monotonic() - began > minutes * 60:
                break
            load.round(number)
            samples.append(
                (daemon.memory_info().rss / 1e6, daemon.num_fds(), len(daemon.children()))
            )
            time.sleep(max(0, began + number * ROUND_SECONDS - time.monotonic()))
    size = len(samples) // 4
    quarters = [
        [
            statistics.median(column)
            for column in zip(*samples[q * size : (q + 1) * size], strict=True)
        ]
        for q in range(4)
    ]
    print(f"{len(samples)} rounds\n\n| Quarter | RSS | Descriptors | Children |\n|---|---|---|---|")
    for number, (memory, descriptors, children) in enumerate(quarters, 1):
        print(f"| {number} | {memory:.1f} MB | {descriptors:.0f} | {children:.0f} |")
    grown = any(
        last > base * ALLOWED_GROWTH for base, last in zip(quarters[1], quarters[3], strict=True)
    )
    sys.exit("Something grows." if grown else 0)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 60)
