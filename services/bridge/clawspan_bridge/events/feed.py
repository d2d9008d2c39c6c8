"""The one reader of a replica: it keeps the newest events in memory for all its clients."""

import asyncio
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from operator import attrgetter
from typing import NamedTuple

from clawspan_bridge.events.entry import CLIENTS_LOG, Entry, entry_of, retention_gap
from clawspan_bridge.events.trouble import Trouble
from clawspan_common.store.interface import Event, EventLog

#: Each batch wakes every client that it concerns, so a reader that is behind needs large ones.
BATCH = 2500
#: Past this many stored bytes, the older half leaves memory. A client that far behind reads the
#: store itself, and so delays nobody.
WINDOW_BYTES = 16 << 20
RETRY_SECONDS = 0.1
#: Cursors are microseconds. After a leap this long, retention may have outrun the reader.
LEAP = 60_000_000

_cursor = attrgetter("cursor")


class Slice(NamedTuple):
    entries: list[Entry]
    #: Nothing else lies between the cursor asked for and this one.
    through: int


class Feed:
    def __init__(self, store: EventLog) -> None:
        self._store = store
        self.trouble = Trouble(lambda: self._wake(list(self._signals)))
        #: Memory holds every event after `_floor`, up to `position`.
        self.position = self._floor = 0
        self._window: dict[str, list[Entry]] = defaultdict(list)
        self._bytes = 0
        self._keys: set[tuple[str, str]] = set()
        #: Cursors of events that a failover made the store take a second time.
        self._repeats: set[int] = set()
        self._signals: dict[str, set[Callable[[], None]]] = defaultdict(set)
        self._task: asyncio.Task[None] | None = None
        self._starting = asyncio.Lock()

    async def start(self) -> None:
        async with self._starting:
            if not self._task:
                self.position = self._floor = await self._store.head()
                self._task = asyncio.create_task(self._run())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def subscribe(self, logs: Iterable[str], signal: Callable[[], None]) -> None:
        """Call `signal` whenever one of `logs` grows."""
        for name in logs:
            self._signals[name].add(signal)

    def unsubscribe(self, logs: Iterable[str], signal: Callable[[], None]) -> None:
        for name in logs:
            self._signals[name].discard(signal)
            if not self._signals[name]:
                del self._signals[name]

    async def read(self, logs: Collection[str], after: int, limit: int) -> Slice:
        """Up to `limit` entries of `logs` past a cursor, and a gap wherever some are gone."""
        if after < self._floor:
            return await self._read_store(logs, after, limit)
        found: list[Entry] = []
        for name in logs:
            if (entries := self._window.get(name)) and entries[-1].cursor > after:
                start = bisect_right(entries, after, key=_cursor)
                found += entries[start : start + limit]
        found.sort(key=_cursor)
        del found[limit:]
        return Slice(found, found[-1].cursor if len(found) == limit else max(after, self.position))

    async def _read_store(self, logs: Collection[str], after: int, limit: int) -> Slice:
        await asyncio.sleep(0)  # SQLite never waits, and a long scan must not stop the others.
        floor = self._floor
        events = [e for e in await self._store.read(after, limit, logs) if e.cursor <= floor]
        through = events[-1].cursor if len(events) == limit else floor
        # Asked after the read, so that a trim in between shows as a gap and not as silence.
        trimmed = await self._store.trimmed()
        lost = {name: min(trimmed.get(name, 0), floor) for name in logs if name != CLIENTS_LOG}
        gaps = [retention_gap(name, at) for name, at in lost.items() if after < at <= through]
        entries = [entry_of(event) for event in events if event.cursor not in self._repeats]
        return Slice(sorted(gaps + entries, key=_cursor), through)

    async def _run(self) -> None:
        while True:
            try:
                patience = 0 if self.trouble.failing else 60
                if events := await self._store.wait(self.position, BATCH, patience):
                    if len(events) == BATCH or events[0].cursor - self.position > LEAP:
                        await self._skip_trimmed()
                    self._take(events)
                self.trouble.clear()
            except Exception as error:
                self.trouble.note(error, "all events")
                await asyncio.sleep(RETRY_SECONDS)

    async def _skip_trimmed(self) -> None:
        """Send readers to the store for a stretch that retention has cut into."""
        last_lost = max((await self._store.trimmed()).values(), default=0)
        if last_lost > self.position:
            self._evict(last_lost)
            self.position = last_lost
            self._wake(list(self._signals))

    def _take(self, events: list[Event]) -> None:
        for event in events:
            if event.cursor <= self.position:
                continue
            if (event.log, event.key) in self._keys:
                self._repeats.add(event.cursor)
            else:
                self._window[event.log].append(entry := entry_of(event))
                self._keys.add((event.log, event.key))
                self._bytes += entry.size
            self.position = event.cursor
        if self._bytes > WINDOW_BYTES:
            cursors = sorted(e.cursor for entries in self._window.values() for e in entries)
            self._evict(cursors[len(cursors) // 2])
        self._wake({event.log for event in events})

    def _evict(self, floor: int) -> None:
        self._floor = floor
        for name, entries in list(self._window.items()):
            count = bisect_right(entries, floor, key=_cursor)
            for entry in entries[:count]:
                self._bytes -= entry.size
                self._keys.discard((name, entry.key))
            del entries[:count]
            if not entries:
                del self._window[name]

    def _wake(self, logs: Iterable[str]) -> None:
        for name in logs:
            for signal in self._signals.get(name, ()):
                signal()
