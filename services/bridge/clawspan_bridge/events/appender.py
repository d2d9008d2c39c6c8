"""The one writer of a replica: appends that wait at the same time share a trip to the store."""

import asyncio
from collections.abc import Callable, Sequence

from clawspan_common.store.interface import EventLog, NewEvent, Rewound


class Appender:
    def __init__(self, log: EventLog) -> None:
        self.log = log
        #: Counts the times that the store has lost confirmed writes.
        self.epoch = 0
        self.on_rewind: set[Callable[[], None]] = set()
        self._waiting: list[tuple[Sequence[NewEvent], asyncio.Future[list[int]]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def append(self, events: Sequence[NewEvent], epoch: int | None = None) -> list[int]:
        """Raises `Rewound` if the store has lost writes since `epoch`, or finds that it has."""
        if epoch is not None and epoch != self.epoch:
            raise Rewound("The store lost recent events, which must be caught up first.")
        done = asyncio.Future[list[int]]()
        self._waiting.append((events, done))
        self._writer = self._writer or asyncio.create_task(self._write())
        return await done

    async def _write(self) -> None:
        try:
            while self._waiting:
                batch, self._waiting = self._waiting, []
                try:
                    cursors = await self.log.append([e for events, _ in batch for e in events])
                except Exception as error:
                    self._fail(batch, error)
                    continue
                start = 0
                for events, done in batch:
                    if not done.done():
                        done.set_result(cursors[start : start + len(events)])
                    start += len(events)
        finally:
            self._writer = None

    def _fail(
        self, batch: list[tuple[Sequence[NewEvent], asyncio.Future[list[int]]]], error: Exception
    ) -> None:
        if isinstance(error, Rewound):
            self.epoch += 1
            batch, self._waiting = batch + self._waiting, []
            for callback in self.on_rewind:
                callback()
        for _, done in batch:
            if not done.done():
                done.set_exception(error)
