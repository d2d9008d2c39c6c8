"""What a session has to say to its client, gathered into batches."""

import asyncio
from collections import deque

from clawspan.v1.session_pb2 import AttachResponse
from clawspan_common.errors import ClawspanError
from clawspan_common.mcp.jsonrpc import RequestId
from clawspan_common.mcp.parcels import Outbound

#: A batch is closed at this size, and producers wait while a closed one is unsent.
BATCH_BYTES = 256 << 10


class Outlet:
    """Whatever is put in without an `await` in between leaves in one batch or in order."""

    def __init__(self, *, verbose: bool = False) -> None:
        self._verbose = verbose
        self._batches: deque[Outbound] = deque()
        self._batch = AttachResponse()
        self._frames: list[bytes] = []
        self._size = 0
        self._filled = asyncio.Event()
        self._roomy = asyncio.Event()
        self._roomy.set()
        self._ended = False
        self._error: ClawspanError | None = None

    def send(self, frame: bytes, about: RequestId | None = None) -> None:
        """Queue a frame; `about` is the client's request that it answers or belongs to."""
        if self._size >= BATCH_BYTES:
            self._close_batch()
            self._roomy.clear()
        self._frames.append(frame)
        self._size += len(frame)
        self._filled.set()

    def settle(self, number: int) -> None:
        self._batch.settled.append(number)
        self._filled.set()

    def checkpoint(self, state: bytes) -> None:
        self._batch.state = state
        self._filled.set()

    def advance(self, cursor: int, *, confirm: bool = False) -> None:
        """Say that the frames so far have pushed every event up to `cursor`."""
        self._batch.cursor, self._batch.confirm = cursor, confirm
        self._filled.set()

    def notice(self, text: str, *, verbose: bool = False) -> None:
        """A line for the person at the client's stderr."""
        if self._roomy.is_set() and (self._verbose or not verbose):
            self._batch.notices.append(text)
            self._filled.set()

    @property
    def backlog(self) -> int:
        """The bytes that wait for the client."""
        return self._size + sum(len(batch.frames) for batch in self._batches)

    @property
    def full(self) -> bool:
        return not self._roomy.is_set()

    async def room(self) -> None:
        """Wait while the client is behind, so that a stalled one costs bounded memory."""
        await self._roomy.wait()

    def end(self, error: ClawspanError | None = None) -> None:
        """Finish the stream once everything queued has left."""
        if not self._ended:
            self._ended, self._error = True, error
            self._filled.set()

    async def take(self) -> Outbound | None:
        """The next batch, or None at the end."""
        if not self._batches:
            if not self._ended:
                await self._filled.wait()
            if self._ended and not (self._frames or self._batch.ListFields()):
                if self._error:
                    raise self._error
                return None
            self._filled.clear()
            self._close_batch()
        if len(self._batches) == 1:
            self._roomy.set()
        return self._batches.popleft()

    def _close_batch(self) -> None:
        self._batches.append(Outbound(self._batch, b"\n".join([*self._frames, b""])))
        self._batch, self._frames, self._size = AttachResponse(), [], 0
