"""The limits that uvicorn lacks: on the size of a request's head, and on a client that stalls."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 << 10
#: Longer than proxies keep an idle connection, so that none reuses a closed one.
PATIENCE_SECONDS = 75


class LimitedProtocol(HttpToolsProtocol):
    """A connection on which it is the client's turn ends after two looks that show no progress."""

    _steps = 0
    _head_bytes = 0
    _last_look: tuple[int, int] | None = None
    _timer: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._look()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The URL and headers are over {MAX_HEAD_BYTES >> 10} KiB.")

    def on_headers_complete(self) -> None:
        self._steps, self._head_bytes = self._steps + 1, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._steps, self._head_bytes = self._steps + 1, 0
        super().on_body(body)

    def resume_writing(self) -> None:
        self._steps += 1
        super().resume_writing()

    def _look(self) -> None:
        cycle, unsent = self.cycle, self.transport.get_write_buffer_size()
        answering = cycle and not (cycle.more_body or cycle.response_complete)
        our_turn = answering and not (unsent or self.flow.write_paused)
        look = None if our_turn else (self._steps, unsent)
        if look and look == self._last_look:
            self.transport.abort()
        self._last_look = look
        self._timer = self.loop.call_later(PATIENCE_SECONDS, self._look)
