"""Carries JSON-RPC frames between stdio and a service, and hides the service's restarts.

It never looks inside a frame. It keeps each one until the service says that it is settled, and
keeps the session's state for the service, so a new stream carries on where the last one broke.
"""

import os
import select
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing

from google.protobuf.message import Message

from clawspan.v1.session_pb2 import AttachRequest, AttachResponse, Open
from clawspan_cli.daemon import control, files
from clawspan_cli.direct import client as direct
from clawspan_cli.invocation import warn
from clawspan_cli.stdio import pipes
from clawspan_common.errors import Unavailable
from clawspan_common.mcp.lines import LineSplitter
from clawspan_common.mcp.parcels import Inbound, Outbound
from clawspan_common.memory import reuse_freed_memory
from clawspan_common.rpc.endpoints import MAX_FRAME_BYTES, configured_endpoint

FIRST_RETRY, LAST_RETRY = 0.02, 2.0
#: A break shorter than this is not mentioned.
QUIET_SECONDS = 1.0
TOO_LARGE = (
    '{"jsonrpc":"2.0","id":null,"error":{"code":-32600,'
    f'"message":"A message may have at most {MAX_FRAME_BYTES >> 20} MiB."}}}}\n'
).encode()


class Pump:
    def __init__(self, service: str, options: Message, *, verbose: bool) -> None:
        self._service = service
        self._opening = Open(session_id=os.urandom(16).hex(), verbose=verbose)
        self._opening.options.Pack(options)
        self._lines = LineSplitter(MAX_FRAME_BYTES)
        self._unsettled: dict[int, bytes] = {}
        self._count = self._sent = 0
        self._input_ended = False
        self._delivered = 0
        self._attached = False
        self._reading = threading.Lock()
        self._writing = threading.Lock()
        self._stream = 0
        self._wake_read, self._wake_write = os.pipe()

    def run(self) -> None:
        """Returns when the client has closed stdin. Raises what no retry can mend."""
        delay, tell_at = FIRST_RETRY, time.monotonic() + QUIET_SECONDS
        while True:
            try:
                self._attach()
                return
            except Unavailable as error:
                if self._attached:
                    delay, tell_at = FIRST_RETRY, time.monotonic() + QUIET_SECONDS
                elif self._client_has_gone():
                    raise
                elif time.monotonic() > tell_at:
                    warn(f"{error.message} Retrying.")
                    tell_at = float("inf")
            time.sleep(delay)
            delay = min(delay * 2, LAST_RETRY)

    def _attach(self) -> None:
        self._attached = False
        try:
            with closing(_open(self._service, self._requests(self._stream))) as batches:
                for response, frames in batches:
                    self._deliver(response, frames)
                    del frames  # They may be large, and the next ones far off.
        finally:
            self._stream += 1
            os.write(self._wake_write, b".")

    def _deliver(self, response: AttachResponse, frames: bytes) -> None:
        self._attached = True
        if frames:
            self._write(frames)
        for number in response.settled:
            self._unsettled.pop(number, None)
        if response.state:
            self._opening.state = response.state
        if response.cursor:
            self._opening.cursor = response.cursor
            if response.confirm:
                self._delivered = response.cursor
                os.write(self._wake_write, b".")
        for notice in response.notices:
            warn(notice)

    def _write(self, data: bytes) -> None:
        with self._writing:
            pipes.write(data)

    def _requests(self, stream: int) -> Iterator[Inbound]:
        """Runs on the sending thread, which thus reads stdin itself and saves a hand-over."""
        yield Inbound(AttachRequest(open=self._opening), [])
        with self._reading:
            backlog = deque(self._unsettled.items())
        while backlog:
            yield self._hand_over([backlog.popleft()])
        while stream == self._stream and not self._input_ended:
            if request := self._next_request(stream):
                yield request
                del request

    def _next_request(self, stream: int) -> Inbound | None:
        with self._reading:  # The thread of a broken stream may not have left yet.
            if stream != self._stream:
                return None
            ready = select.select([0, self._wake_read], [], [])[0]
            if self._wake_read in ready:
                os.read(self._wake_read, 4096)
                receipt = Inbound(AttachRequest(delivered=self._delivered), [])
                return receipt if self._delivered else None
            frames = self._read_frames()
        return self._hand_over(frames) if frames else None

    def _read_frames(self) -> list[tuple[int, bytes]]:
        if (chunk := pipes.read()) is None:
            return []
        self._input_ended = not chunk
        frames = []
        for line in self._lines.feed(chunk or b"\n"):
            if line is None:
                self._write(TOO_LARGE)
                continue
            self._count += 1
            self._unsettled[self._count] = line
            frames.append((self._count, line))
        return frames

    def _hand_over(self, frames: list[tuple[int, bytes]]) -> Inbound:
        request = AttachRequest()
        for number, _ in frames:
            request.frames.add(number=number, repeated=number <= self._sent)
            self._sent = max(self._sent, number)
        return Inbound(request, [data for _, data in frames])

    def _client_has_gone(self) -> bool:
        """While no stream is open nothing reads stdin, so its end is looked for here."""
        with self._reading:
            room = MAX_FRAME_BYTES - sum(map(len, self._unsettled.values()))
            while room > 0 and not self._input_ended and select.select([0], [], [], 0)[0]:
                room -= sum(len(line) for _, line in self._read_frames())
        return self._input_ended


def _open(service: str, requests: Iterator[Inbound]) -> Generator[Outbound, None, None]:
    if not (endpoint := configured_endpoint(service)):
        endpoint = control.ensure_running(service)
        if link := direct.connect(files.direct_path()):  # A split daemon has only gRPC.
            return direct.attach(link, requests)
    from clawspan_cli.stdio import remote

    return remote.attach(endpoint, requests)


def pump(service: str, options: Message, *, verbose: bool = False) -> None:
    """Serve this process's stdio from `service`, then exit."""
    sys.stdout = sys.stderr  # Only frames may reach the real one.
    reuse_freed_memory()
    Pump(service, options, verbose=verbose).run()
    os._exit(0)
