"""Real `serve` and `hub` clients that work without a break and write down what happens to them."""

import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.faults.checker import History
from tests.faults.cluster import Cluster
from tests.support.gateway_process import Message
from tests.support.mcp_client import StdioClient
from tests.support.oidc import OidcProvider
from tests.support.waiting import until

MESSAGES_A_SECOND = 15
#: Between two sends or tool calls of one client.
PACE = 0.1
RECOVERY_SECONDS = 60


class Provider(OidcProvider):
    """Its access tokens last two seconds, so a refresh is never far from a fault."""

    def __init__(self, history):
        super().__init__(access_ttl=2)
        self._history = history
        self.login_ended = False

    def provide(self, request):
        answer = super().provide(request)
        if request.form.get("grant_type") == "refresh_token":
            if answer[0] == 200:
                self._history.rotations.append(time.time())
            else:
                self._history.lost_logins.append(self._history.rotations[-1])
                self.login_ended = True
        return answer


class Traffic:
    def __init__(self, cluster: Cluster, history: History):
        self._cluster, self._history = cluster, history
        self._stopping, self._cleanup = threading.Event(), ExitStack()
        self._threads, self._workers = ThreadPoolExecutor(16), {}
        #: For each client that asks for things, when it last began a request that succeeded.
        self._worked = {}

    def __enter__(self):
        self._provider = self._cleanup.enter_context(Provider(self._history))
        self._cluster.machine.run("set", "docs", json.dumps(self._provider.entry()))
        self._log_in()
        for name in ("caller-a", "caller-b", "caller-c"):
            self._start(name, self._call_tool, "hub")
        channel = ("serve", "--claude-channel-mode", "on")
        self._start("pushed", self._take_pushes, *channel)
        self._start("consumer", self._take_pushes, *channel, "--consumer", "faults")
        self._start("polling", self._poll, "serve", "--claude-channel-mode", "off")
        for name in ("sender-a", "sender-b"):
            self._start(name, self._send, "serve", "--claude-channel-mode", "off")
        for gateway in self._cluster.gateways.values():
            gateway.ask("start_flow", MESSAGES_A_SECOND)
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._cleanup.close()
        self._threads.shutdown()

    def await_recovery(self):
        """Until each client has a message of each chat that is newer than now, or has succeeded."""
        now, written = time.time(), self._written()

        def lagging():
            for worker in self._workers.values():
                if worker.done():
                    worker.result()
            if self._provider.login_ended:  # The checker decides whether that was allowed.
                self._log_in()
            names = [name for name, began in self._worked.items() if began < now]
            for name, arrivals in self._history.received.items():
                newest = {message.chat: message.number for message, _ in arrivals[-2000:]}
                names += [name] * any(newest.get(chat, 0) < n for chat, n in written.items())
            return names

        try:
            until(lambda: not lagging(), RECOVERY_SECONDS)
        except AssertionError as error:
            raise AssertionError(f"{lagging()} did not recover") from error

    def finish(self):
        gateways = self._cluster.gateways.values()
        for gateway in gateways:
            gateway.ask("stop_flow")
        self.await_recovery()
        self._history.written = self._written()
        # Before the outboxes are read, so that no acknowledged send is missed for being too new.
        self._stopping.set()
        for name, worker in self._workers.items():
            if name in self._worked:
                worker.result()
        self._history.sent = [text for gateway in gateways for text in gateway.ask("sent")]

    def _log_in(self):
        self._provider.log_in(self._cluster.machine, "docs")
        self._provider.login_ended = False

    def _written(self):
        counts = (gateway.ask("written") for gateway in self._cluster.gateways.values())
        return {chat: count for found in counts for chat, count in found.items()}

    def _start(self, name, work, *command):
        machine = self._cluster.machine
        log = self._cleanup.enter_context((machine.root / f"{name}.log").open("w"))
        client = StdioClient(machine.spawn(*command, stderr=log))
        self._cleanup.callback(client.process.kill)
        client.initialize()
        if work in (self._take_pushes, self._poll):
            self._history.received[name] = []
        else:
            self._worked[name] = 0
        self._workers[name] = self._threads.submit(work, name, client)

    def _report(self, name, failure):
        with (self._cluster.machine.root / "failed-requests.log").open("a") as log:
            print(f"{time.time():.1f} {name}: {failure}", file=log)

    def _note(self, name, text):
        if message := Message.parse(text):
            self._history.received[name].append((message, time.time()))

    def _take_pushes(self, name, client):
        for position in itertools.count():
            client.wait(lambda seen=position: len(client.notifications) > seen, timeout=None)
            pushed = client.notifications[position]["params"]
            if "notice" in pushed["meta"]:
                self._history.gaps.append(f"{name}: {pushed['content']}")
            self._note(name, pushed["content"])

    def _poll(self, name, client):
        cursor = 0
        while True:
            client.call("events_wait", after_cursor=cursor, timeout_ms=30_000)
            result = client.call("events_poll", after_cursor=cursor, limit=200)
            if result.get("isError"):
                time.sleep(PACE)
                continue
            page = result["structuredContent"]
            if page.get("gap"):
                self._history.gaps.append(f"{name}: {page['gap']}")
            for event in page["events"]:
                self._note(name, event.get("text", ""))
            cursor = page["next_cursor"]

    def _send(self, name, client):
        chats = until(lambda: client.data("conversations_list")["conversations"])
        for number, chat in enumerate(itertools.cycle(chats)):
            if self._stopping.wait(PACE):
                return
            text, began = f"{name} {number}", time.time()
            where = {"gateway": chat["gateway"], "session_key": chat["sessionKey"]}
            result = client.call("messages_send", text=text, **where)
            self._history.acknowledged[text] = not result.get("isError")
            if result.get("isError"):
                self._report(name, result["content"])
            else:
                self._worked[name] = began

    def _call_tool(self, name, client):
        while not self._stopping.wait(PACE):
            began = time.time()
            answer = client.response(client.start("tools/call", {"name": "docs__whoami"}), 90)
            if answer.get("result", {}).get("content") == [{"type": "text", "text": "alice"}]:
                self._worked[name] = began
            else:
                self._report(name, answer.get("error") or answer["result"]["content"])
