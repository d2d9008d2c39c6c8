"""The audit trail: who did what to which target, and how it ended. Never arguments or secrets."""

import asyncio
import json
import logging
import os
import time
from types import TracebackType

from clawspan_common.errors import ClawspanError
from clawspan_common.rpc.access import Caller
from clawspan_common.store.interface import NewEvent, Retention, Store

log = logging.getLogger(__name__)

SPACE = LOG = "audit"
FORMAT = 1
RETENTION = Retention(max_age=30 * 86400, max_events_per_log=200_000, max_bytes=32 << 20)
#: Entries gather for this long, so that an action never waits for the store.
FLUSH_SECONDS = 0.1
RETRY_SECONDS = 1.0
TRIM_SECONDS = 60.0
#: While the store is away. Past it entries are counted, and the count becomes an entry.
MAX_WAITING = 50_000
MAX_FIELD_CHARS = 256
BATCH = 500

_Entry = tuple[float, str, str, str, str, str]
_FIELDS = ("who", "action", "target", "outcome", "via")


class Audit:
    """Each service makes one, and awaits `close()` when it closes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[_Entry] = []
        self._dropped = 0
        self._writer: asyncio.Task[None] | None = None
        self._next_trim, self._complaint = 0.0, ""
        # Keys that stay the same on a retry, which the log thus ignores if it has them.
        self._prefix, self._written = os.urandom(6).hex(), 0

    def record(
        self, caller: Caller, action: str, target: str, outcome: str = "ok", *, via: str = ""
    ) -> None:
        """Never raises and never waits. `action` reads like "message.send"."""
        if len(self._waiting) >= MAX_WAITING:
            self._dropped += 1
            return
        target, via = target[:MAX_FIELD_CHARS], via[:MAX_FIELD_CHARS]
        self._waiting.append((time.time(), caller.name, action, target, outcome, via))
        self._writer = self._writer or asyncio.create_task(self._write_soon())

    def action(self, caller: Caller, action: str, target: str, *, via: str = "") -> "Action":
        """`with audit.action(...):` records the block, and an exception's reason as its outcome."""
        return Action(self, caller, action, target, via)

    async def close(self) -> None:
        if writer := self._writer:
            writer.cancel()
            await asyncio.wait([writer])
            self._writer = None
        if self._waiting and not await self._flush():
            log.error("%d audit entries are lost", len(self._waiting) + self._dropped)

    async def _write_soon(self) -> None:
        delay = FLUSH_SECONDS
        while self._waiting:
            await asyncio.sleep(delay)
            delay = FLUSH_SECONDS if await self._flush() else RETRY_SECONDS
        self._writer = None

    async def _flush(self) -> bool:
        try:
            trail = self._store.space(SPACE).log
            while batch := self._waiting[:BATCH]:
                await trail.append([self._event(n, entry) for n, entry in enumerate(batch)])
                del self._waiting[: len(batch)]
                self._written += len(batch)
                if self._dropped:
                    lost, self._dropped = f"{self._dropped} entries", 0
                    self._waiting.append((time.time(), "clawspan", "audit.gap", lost, "lost", ""))
            if time.monotonic() >= self._next_trim:
                self._next_trim = time.monotonic() + TRIM_SECONDS
                await trail.trim(RETENTION)
        except ClawspanError as error:
            if self._complaint != error.message:  # It is tried each second, maybe for days.
                log.error("cannot write the audit trail: %s", error.message)
            self._complaint = error.message
            return False
        self._complaint = ""
        return True

    def _event(self, offset: int, entry: _Entry) -> NewEvent:
        fields = {"v": FORMAT, "time": entry[0], **dict(zip(_FIELDS, entry[1:], strict=True))}
        return NewEvent(LOG, f"{self._prefix}{self._written + offset}", json.dumps(fields).encode())


class Action:
    """An action under way. Set `outcome` if it can fail without raising."""

    def __init__(self, audit: Audit, caller: Caller, action: str, target: str, via: str) -> None:
        self._audit, self._caller, self._action, self._via = audit, caller, action, via
        self.target, self.outcome = target, "ok"

    def __enter__(self) -> "Action":
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, ClawspanError):
            self.outcome = error.reason.lower()
        elif error:
            self.outcome = "cancelled" if isinstance(error, asyncio.CancelledError) else "error"
        self._audit.record(self._caller, self._action, self.target, self.outcome, via=self._via)
