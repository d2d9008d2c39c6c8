"""Simulated Gateways in a process of their own, with a steady flow of numbered messages."""

import gc
import itertools
import multiprocessing
import threading
import time
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from clawspan_cli.simulated.driver import SimulatedGateway
from clawspan_cli.simulated.loop import LoopThread

TOKEN = "gateway-token-for-tests"


class Message(NamedTuple):
    """All that a checker needs, carried in the text."""

    chat: str
    number: int
    written: float

    def text(self):
        return f"flow {self.chat} {self.number} {self.written:.6f}"

    @classmethod
    def parse(cls, text):
        words = text.split()
        return cls(words[1], int(words[2]), float(words[3])) if words[:1] == ["flow"] else None


class _Gateways:
    """What runs in the other process. Its methods are the requests that it takes."""

    def __init__(self, stack, names, chats):
        self._thread = stack.enter_context(LoopThread())
        self._gateways = {
            name: stack.enter_context(
                SimulatedGateway(token=TOKEN, echo=False, thread=self._thread)
            )
            for name in names
        }
        keys = {name: gateway.add_sessions(chats) for name, gateway in self._gateways.items()}
        self._turns = itertools.cycle((n, keys[n][chat]) for chat in range(chats) for n in names)
        self._written = {}
        self._flow = None

    def urls(self):
        return {name: gateway.url for name, gateway in self._gateways.items()}

    def write(self, count):
        """One message to each chat in turn."""

        def on_loop(few):
            for name, key in itertools.islice(self._turns, few):
                chat = f"{name}/{key}"
                number = self._written[chat] = self._written.get(chat, 0) + 1
                text = Message(chat, number, time.time()).text()
                self._gateways[name].write(text, session_key=key)

        for left in range(count, 0, -100):
            self._thread.call(partial(on_loop, min(left, 100)))

    def start_flow(self, per_second):
        def flow(stopping):
            began, sent = time.monotonic(), 0
            while not stopping.wait(1 / per_second):
                due = int((time.monotonic() - began) * per_second)
                self.write(due - sent)
                sent = due

        stopping = threading.Event()
        self._flow = stopping, threading.Thread(target=flow, args=(stopping,), daemon=True)
        self._flow[1].start()

    def stop_flow(self):
        self._flow[0].set()
        self._flow[1].join()

    def written(self):
        return self._thread.call(lambda: dict(self._written))

    def sent(self):
        """The text of each message that went out to the channel."""
        calls = (call for gateway in self._gateways.values() for call in gateway.outbox())
        return [call["params"]["text"] for call in calls]

    def followers(self):
        return min(gateway.followers() for gateway in self._gateways.values())

    def stop(self, kill):
        for gateway in self._gateways.values():
            gateway.stop(kill=kill)

    def start(self):
        for gateway in self._gateways.values():
            gateway.start()


def _serve(pipe, names, chats):
    with ExitStack() as stack:
        gateways = _Gateways(stack, names, chats)
        gc.disable()  # Its pauses would count against the bridge.
        while request := pipe.recv():
            pipe.send(getattr(gateways, request[0])(*request[1:]))


class GatewayProcess:
    def __init__(self, names, chats):
        spawning = multiprocessing.get_context("spawn")
        self._pipe, theirs = spawning.Pipe()
        self.process = spawning.Process(target=_serve, args=(theirs, names, chats), daemon=True)

    def __enter__(self):
        self.process.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()

    def ask(self, *request):
        """Call a method of `_Gateways` there."""
        self._pipe.send(request)
        return self._pipe.recv()
