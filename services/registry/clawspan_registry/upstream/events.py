"""Parses a stream of server-sent events."""

from typing import NamedTuple

from clawspan_common.rpc.endpoints import MAX_FRAME_BYTES
from clawspan_registry.upstream.transport import too_large


class Event(NamedTuple):
    kind: bytes
    data: bytes


class EventParser:
    def __init__(self) -> None:
        #: Where to resume, and how many seconds the server wants us to wait before that.
        self.last_id, self.retry = b"", 1.0
        self.restart()

    def restart(self) -> None:
        """A new stream begins, so forget the unfinished event of the last."""
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._kind, self._id = b"", self.last_id
        self._size = 0
        self._after_return = False

    def feed(self, chunk: bytes) -> list[Event]:
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        events = []
        for piece in chunk.splitlines(keepends=True):
            self._size += len(piece)
            if self._size > MAX_FRAME_BYTES:
                raise too_large()
            self._line.append(piece.rstrip(b"\r\n"))
            if piece.endswith((b"\r", b"\n")):
                line, self._line = b"".join(self._line), []
                if event := self._take(line.removeprefix(b"\xef\xbb\xbf")):
                    events.append(event)
        return events

    def _take(self, line: bytes) -> Event | None:
        if not line:
            event = Event(self._kind or b"message", b"\n".join(self._data))
            self.last_id, self._kind, self._data, self._size = self._id, b"", [], 0
            return event if event.data else None
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._data.append(value)
        elif field == b"event":
            self._kind = value
        elif field == b"id":
            self._id = value
        elif field == b"retry" and value.isdigit() and len(value) < 9:
            self.retry = int(value) / 1000
        elif not self._data:  # Keep-alive comments add up to nothing.
            self._size = 0
        return None
