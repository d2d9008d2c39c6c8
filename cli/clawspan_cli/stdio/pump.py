"""Carries JSON-RPC frames between stdio and a service, and hides the service's restarts.

It never looks inside a frame. It keeps each one until the service says that it is settled, and
keeps the session's state for the service, so a new stream carries on where the last one broke.
"""

import os
import select
import sys
import threading
import time
from collections.abc import Iterator

import grpc
from google.protobuf.message import Message

from clawspan.v1.session_pb2 import AttachRequest, AttachResponse, Open
from clawspan_cli.daemon import control
from clawspan_cli.invocation import warn
from clawspan_common.errors import ClawspanError, Unavailable
from clawspan_common.mcp.lines import LineSplitter
from clawspan_common.rpc.channel import bearer, blocking_channel
from clawspan_common.rpc.endpoints import MAX_FRAME_BYTES, Endpoint, configured_endpoint

ATTACH = "/clawspan.v1.SessionService/Attach"
#: As much as a pipe holds. A larger buffer would be mapped and unmapped for each small frame.
READ_BYTES = 64 << 10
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
                self._attach(
                    configured_endpoint(self._service) or control.ensure_running(self._service)
                )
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

    def _attach(self, endpoint: Endpoint) -> None:
        self._attached = False
        with blocking_channel(endpoint) as channel:
            attach: grpc.StreamStreamMultiCallable[AttachRequest, AttachResponse]
            attach = channel.stream_stream(
                ATTACH, AttachRequest.SerializeToString, AttachResponse.FromString
            )
            try:
                for response in attach(
                    self._requests(self._stream), metadata=bearer(endpoint.token)
                ):
                    self._deliver(response)
            except grpc.RpcError as failure:
                raise _explain(failure, endpoint) from None
            finally:
                self._stream += 1
                os.write(self._wake_write, b".")

    def _deliver(self, response: AttachResponse) -> None:
        self._attached = True
        if frames := response.frames:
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
            view = memoryview(data)
            while view:
                try:
                    view = view[os.write(1, view) :]
                except BlockingIOError:  # Some clients hand us a non-blocking pipe.
                    select.select([], [1], [])

    def _requests(self, stream: int) -> Iterator[AttachRequest]:
        """Runs on gRPC's sending thread, which thus reads stdin itself and saves a hand-over."""
        yield AttachRequest(open=self._opening)
        with self._reading:
            backlog = list(self._unsettled.items())
        for frame in backlog:
            yield self._hand_over([frame])
        while stream == self._stream and not self._input_ended:
            if request := self._next_request(stream):
                yield request

    def _next_request(self, stream: int) -> AttachRequest | None:
        with self._reading:  # The thread of a broken stream may not have left yet.
            if stream != self._stream:
                return None
            ready = select.select([0, self._wake_read], [], [])[0]
            if self._wake_read in ready:
                os.read(self._wake_read, 4096)
                return AttachRequest(delivered=self._delivered) if self._delivered else None
            frames = self._read_frames()
        return self._hand_over(frames) if frames else None

    def _read_frames(self) -> list[tuple[int, bytes]]:
        chunk = os.read(0, READ_BYTES)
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

    def _hand_over(self, frames: list[tuple[int, bytes]]) -> AttachRequest:
        request = AttachRequest()
        for number, data in frames:
            request.frames.add(number=number, data=data, repeated=number <= self._sent)
            self._sent = max(self._sent, number)
        return request

    def _client_has_gone(self) -> bool:
        """While no stream is open nothing reads stdin, so its end is looked for here."""
        with self._reading:
            room = MAX_FRAME_BYTES - sum(map(len, self._unsettled.values()))
            while room > 0 and not self._input_ended and select.select([0], [], [], 0)[0]:
                room -= sum(len(line) for _, line in self._read_frames())
        return self._input_ended


def _explain(failure: grpc.RpcError, endpoint: Endpoint) -> ClawspanError:
    from clawspan_common.rpc.status import error_of

    return error_of(failure, endpoint)


def pump(service: str, options: Message, *, verbose: bool = False) -> None:
    """Serve this process's stdio from `service`, then exit."""
    sys.stdout = sys.stderr  # Only frames may reach the real one.
    Pump(service, options, verbose=verbose).run()
    os._exit(0)
