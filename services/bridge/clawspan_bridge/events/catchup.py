"""Finds, in a Gateway's transcripts, the messages that its log lacks."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from clawspan_bridge import transcript
from clawspan_bridge.events import marks
from clawspan_bridge.events.entry import GAP, RETENTION, message_event, new_event
from clawspan_bridge.events.marks import Mark
from clawspan_bridge.gateway import history
from clawspan_bridge.gateway.connection import Connection
from clawspan_bridge.gateway.protocol import MALFORMED
from clawspan_bridge.records import soon_over
from clawspan_bridge.transcript import Described, History, Row
from clawspan_common.errors import ClawspanError, InvalidArgument
from clawspan_common.mcp.jsonrpc import Json
from clawspan_common.store.interface import NewEvent

FIRST_PAGE = 50
#: A session's `updatedAt` is written apart from its messages, so it can be a little behind.
UPDATE_SLACK_MS = 60_000
#: Sessions are read this many at once, and their messages put in order this many at a time.
SESSIONS_AT_ONCE, SORTED_TOGETHER = 4, 20_000
#: A transcript that fails after each of these pauses is given up, so that the others go on.
RETRY_PAUSES = (0.1, 0.5, 2.0)


class Missed(NamedTuple):
    #: Oldest first.
    messages: list[Json]
    #: When the session was reset, if that cut off part of what was missed; 0 if that is unknown.
    cut_at: int | None = None
    #: Some of those before them, which tell what a first reply answers.
    earlier: Sequence[Json] = ()


def _may_have_changed(row: Row, synced: int) -> bool:
    return row.status == "running" or (row.updated_at or synced) >= synced - UPDATE_SLACK_MS


def _rows_at(row: Row, messages: list[Json]) -> list[Row]:
    """The row has the route of whoever wrote last, so another chat's messages get none."""
    unrouted = Row(key=row.key, session_id=row.session_id, agent_id=row.agent_id)
    found, current, gathers = [], row, row.gathers_channels()
    for message in messages:
        if gathers and message.get("role") == "user":
            current = row if row.leads_back_to(message) else unrouted
        found.append(current)
    return found


async def _page(connection: Connection, key: str, params: Json) -> History:
    for pause in RETRY_PAUSES:
        try:
            return await history.page(connection, key, params)
        except ClawspanError as error:
            if error.details.get("gateway_code") != "UNAVAILABLE":
                raise
        await asyncio.sleep(pause)
    return await history.page(connection, key, params)


async def _missed_messages(connection: Connection, key: str, mark: Mark) -> Missed:
    """Pages back from the newest message until it meets the mark."""
    found: dict[str, Json] = {}
    params: Json = {"limit": FIRST_PAGE}
    while True:
        page = await _page(connection, key, params)
        # Times decide only where the id cannot, since the Gateway's clock may have been set back.
        by_id = mark.message_id and mark.message_id in map(transcript.id_of, page.messages)
        for index, message in reversed([*enumerate(page.messages)]):
            written = transcript.written_at(message)
            kind = transcript.meta_of(message).get("kind")
            if kind == "reset" and (by_id or written > mark.at):
                return Missed([*reversed(found.values())], written)
            if transcript.id_of(message) == mark.message_id if by_id else 0 < written < mark.at:
                return Missed([*reversed(found.values())], earlier=page.messages[: index + 1])
            if not kind and message.get("role") != "toolResult":  # Neither is ever broadcast.
                found.setdefault(transcript.id_of(message), message)
        if len(found) > RETENTION.max_events_per_log or not (page.has_more and page.next_offset):
            cut = page.has_more or mark.message_id
            return Missed([*reversed(found.values())], 0 if cut else None)
        params = {"limit": history.MAX_PAGE, "offset": page.next_offset}


class CatchUp:
    """One pass over a Gateway's sessions, against the watermarks of its log."""

    def __init__(
        self, connection: Connection, stored: dict[str, bytes], blind_until: int, set_back: int
    ) -> None:
        """`blind_until` dates a loss of unknown time: clients attached before it hear of it.

        A clock has been `set_back` by so much, so a stored time may be that much too late.
        """
        self._connection, self._blind_until, self._set_back = connection, blind_until, set_back
        self._log, self._skew = connection.address.log, connection.skew
        self._marks = marks.session_marks(stored)
        self._first = Mark("", int(stored[marks.SINCE]) + self._skew)
        self._synced = int(stored.get(marks.SYNCED, self._first.at))
        #: To be saved once every event is.
        self.new_marks: dict[str, bytes | None] = {}

    async def events(self, rows: dict[str, Row], now: int) -> AsyncIterator[list[NewEvent]]:
        """What the log lacks, in the order in which to append it."""
        self.new_marks = {marks.SYNCED: b"%d" % now}
        # Every session gets a mark, so that its deletion is noticed.
        self.new_marks.update(marks.session_mark(k, self._first) for k in rows.keys() - self._marks)
        oldest = now - int(RETENTION.max_age * 1000)
        if self._synced < oldest:
            cause = "The Gateway was not followed for longer than events are kept."
            yield [self._gap("", "", Mark("", self._synced), cause, oldest - self._skew)]
        else:
            oldest = 0
        if now < self._synced:  # The Gateway's clock was set back, perhaps while we did not run.
            self._set_back, self._synced = max(self._set_back, self._synced - now), 0
        self._synced -= self._set_back
        changed = [row for row in rows.values() if _may_have_changed(row, self._synced)]
        found: list[list[tuple[int, NewEvent]]] = []
        for start in range(0, len(changed), SESSIONS_AT_ONCE):
            some = changed[start : start + SESSIONS_AT_ONCE]
            found += filter(None, await asyncio.gather(*(self._of(row, oldest) for row in some)))
            if start + len(some) == len(changed) or sum(map(len, found)) > SORTED_TOGETHER:
                yield [event for _, event in heapq.merge(*found, key=lambda timed: timed[0])]
                found = []
        yield [gap for key in self._marks.keys() - rows if (gap := await self._deletion(key))]

    async def _of(self, row: Row, oldest: int) -> list[tuple[int, NewEvent]]:
        mark = self._marks.get(row.key, self._first)
        mark = mark if mark.at >= oldest else Mark("", oldest)
        earliest = mark._replace(at=mark.at - self._set_back)
        cause = f"{row.key} was reset while the Gateway was not followed."
        try:
            missed = await _missed_messages(self._connection, row.key, earliest)
        except ClawspanError as error:
            if soon_over(error):
                raise
            missed, cause = Missed([], 0), f"{row.key} could not be caught up. {error.message}"
        except MALFORMED:
            missed, cause = Missed([], 0), f"{row.key} has a form that clawspan cannot read."
        events = []
        # A `/new` in a chat is not announced as a reset, but what came before it was followed.
        if missed.cut_at is not None and not 0 < missed.cut_at <= self._synced:
            at = missed.cut_at - self._skew if missed.cut_at else self._blind_until
            gap = self._gap(row.key, row.channel_name(), mark, cause, at)
            moved = marks.session_mark(row.key, Mark("", missed.cut_at or mark.at))
            events.append((missed.cut_at, gap._replace(mark=moved)))
        channels = row.channels_of([*missed.earlier, *missed.messages])[len(missed.earlier) :]
        then = _rows_at(row, [*missed.earlier, *missed.messages])[len(missed.earlier) :]
        for message, channel, its_row in zip(missed.messages, channels, then, strict=True):
            events.append((transcript.written_at(message), self._event(its_row, message, channel)))
        if events:
            self.new_marks.pop(marks.SESSION + row.key, None)
        return events

    def _event(self, row: Row, message: Json, channel: str) -> NewEvent:
        owner = transcript.is_from_owner(message)
        try:
            return message_event(
                self._log, row, message, channel, self._skew, from_owner=owner, recovered=True
            )
        except MALFORMED:
            mark = Mark(transcript.id_of(message), transcript.written_at(message))
            cause = f"A message in {row.key} has a form that clawspan cannot read."
            gap = self._gap(row.key, channel, mark, cause, mark.at - self._skew)
            return gap._replace(mark=marks.session_mark(row.key, mark))

    async def _deletion(self, key: str) -> NewEvent | None:
        with suppress(InvalidArgument):  # Its agent is gone too.
            if (
                await self._connection.call_as(Described, "sessions.describe", {"key": key})
            ).session:
                return None
        self.new_marks[marks.SESSION + key] = None
        cause = f"{key} was deleted while the Gateway was not followed."
        return self._gap(key, "", self._marks[key], cause, self._blind_until)

    def _gap(self, key: str, channel: str, mark: Mark, cause: str, at: int) -> NewEvent:
        body = {"type": GAP, "sessionKey": key, "cause": cause}
        name = f"gap {key} {mark.message_id} {mark.at}"
        return new_event(self._log, name, body, at=at, channel=channel, recovered=True)
