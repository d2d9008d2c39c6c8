"""A named consumer: a place in the events that outlives a client, and that one holds at a time."""

import asyncio
import logging

from msgspec.structs import replace

from clawspan_bridge.core import CONSUMERS, Bridge
from clawspan_bridge.events.entry import CLIENTS_LOG, TAKEOVER, new_event
from clawspan_bridge.records import Stamped, decoded, patiently
from clawspan_common.errors import ClawspanError, Conflict, InvalidArgument
from clawspan_common.mcp.jsonrpc import encode
from clawspan_common.store.interface import ABSENT

log = logging.getLogger(__name__)

#: A name that no client has used for this long is forgotten.
KEPT_SECONDS = 30 * 86_400
MAX_NAME = 128


class Position(Stamped):
    holder: str
    #: The last event that was pushed, or passed as `after_cursor`.
    cursor: int
    #: When the name first attached, in milliseconds.
    since: int


class Consumer:
    def __init__(self, bridge: Bridge, caller: str, name: str, session_id: str) -> None:
        if len(name) > MAX_NAME or not name.isprintable():
            raise InvalidArgument(f"A consumer's name has up to {MAX_NAME} printable characters.")
        self.name = name
        self.key = f"{CONSUMERS}{encode([caller, name]).decode()}"
        self._bridge, self._session_id = bridge, session_id
        self._wanted = self._saved = 0
        self._saving: asyncio.Task[None] | None = None

    async def claim(self, start: int, since: int) -> Position:
        """Take the name, and tell its last holder. A new name begins at `start`."""
        fresh = Position(holder=self._session_id, cursor=start, since=since)
        while True:
            held, revision = await self._load()
            position = replace(held, holder=self._session_id) if held else fresh
            if await self._store(position, revision):
                break
        self._bridge.has_consumers = True
        if held and held.holder != self._session_id:
            notice = new_event(
                CLIENTS_LOG, self._session_id, {"type": TAKEOVER}, at=0, owner=held.holder
            )
            await patiently(lambda: self._bridge.appender.append([notice]))
        return position

    async def still_held(self) -> bool:
        held, _ = await self._load()
        return not held or held.holder == self._session_id

    def advance(self, cursor: int) -> None:
        if cursor > self._wanted:
            self._wanted = cursor
            self._saving = self._saving or asyncio.create_task(self._save())

    async def flush(self) -> None:
        if self._saving:
            await asyncio.shield(self._saving)

    async def _save(self) -> None:
        """It writes even after a takeover, since this client did get those events."""
        try:
            while self._saved < (wanted := self._wanted):
                held, revision = await self._load()
                if not held or await self._store(
                    replace(held, cursor=max(wanted, held.cursor)), revision
                ):
                    self._saved = wanted
        except ClawspanError as error:
            log.warning("the place of consumer %s is not saved: %s", self.name, error.message)
        finally:
            self._saving = None

    async def _load(self) -> tuple[Position | None, int]:
        record = await patiently(lambda: self._bridge.records.get(self.key))
        return (decoded(record, Position), record.revision) if record else (None, ABSENT)

    async def _store(self, position: Position, revision: int) -> bool:
        put = self._bridge.records.put
        try:
            await patiently(
                lambda: put(self.key, encode(position), expected=revision, ttl=KEPT_SECONDS)
            )
        except Conflict:
            return False
        return True
