"""Copies one Gateway's events into its log, once and in order, whatever breaks.

After any break (of the connection, in `seq`, or of the store) it first catches up from the
watermarks, and only then appends what came live meanwhile. Appends are idempotent, so the overlap
is harmless, and so is a second replica that does the same.
"""

import asyncio
import hashlib
import logging
from collections import deque
from itertools import islice, takewhile

import msgspec
from msgspec import Raw

from clawspan_bridge import transcript
from clawspan_bridge.events import marks
from clawspan_bridge.events.appender import Appender
from clawspan_bridge.events.approvals import OpenApprovals, session_of
from clawspan_bridge.events.catchup import CatchUp
from clawspan_bridge.events.clock import ClockWatch
from clawspan_bridge.events.entry import admin_log, message_event, new_event, now_ms
from clawspan_bridge.events.marks import Mark
from clawspan_bridge.events.trouble import Trouble
from clawspan_bridge.gateway import history
from clawspan_bridge.gateway.address import Address
from clawspan_bridge.gateway.connection import SKIPPED, Connection, Unanswered
from clawspan_bridge.gateway.protocol import MALFORMED
from clawspan_bridge.gateway.sessions import list_sessions
from clawspan_bridge.transcript import Row
from clawspan_common.mcp.jsonrpc import Json, encode
from clawspan_common.metrics import Counter
from clawspan_common.store.interface import NewEvent

log = logging.getLogger(__name__)
EVENTS = Counter("bridge_events", "Events that this replica was first to append.", "gateway")
GAPS = Counter("bridge_gaps", "Breaks in which a Gateway's messages were lost for good.")

BATCH = 250
#: What may wait for the store. Past it messages are let go, and a catch-up finds them again.
MAX_WAITING = 10_000
FIRST_RETRY, LAST_RETRY = 0.05, 1.0
#: Each attempt lists every session, so a failure that needs a person is tried less often.
TROUBLED_RETRY = 3.0


class _Payload(Row):
    """A `session.message` or `sessions.changed`, which has the row's fields at its top."""

    session_key: str = ""
    message: Json | None = None
    message_id: str | None = None
    message_seq: int | None = None
    sender_is_owner: bool | None = None
    reason: str | None = None
    ts: int | None = None


#: An event to append, watermarks to set, or a message whose whole text is still to be fetched.
_Step = NewEvent | dict[str, bytes | None] | _Payload
_decode = msgspec.json.Decoder(_Payload).decode


class Follower:
    def __init__(self, address: Address, appender: Appender, *, admin: bool) -> None:
        self.log = address.log
        self.trouble = Trouble()
        #: For the metrics and the log.
        self.name = "default"
        #: Set while the log lacks nothing that was written before the current connection.
        self.caught_up = asyncio.Event()
        self.approvals: OpenApprovals | None = None
        #: The channel of each session, which approvals do not name.
        self._channels: dict[str, str] = {}
        #: Of each open approval, since its session may move on to another channel.
        self._raised_on: dict[str, str] = {}
        #: Of each session that gathers channels, the one that a reply now belongs to.
        self._asked_on: dict[str, str] = {}
        self._appender, self._admin = appender, admin
        self._connection: Connection | None = None
        self._skew = 0
        self._since = self._current_at = now_ms()
        self._blind_until = self._since - 1
        self._our_clock, self._its_clock = ClockWatch(self._since), ClockWatch()
        self._behind = True
        self._epoch = appender.epoch
        self._steps: deque[_Step] = deque()
        self._work = asyncio.Event()

    def lag_ms(self) -> int:
        current = self.caught_up.is_set() and not self._steps
        return 0 if current else now_ms() - self._current_at

    def channel_of(self, approval: Json) -> str:
        session = session_of(approval)
        now = self._asked_on.get(session, self._channels.get(session, ""))
        return self._raised_on.get(approval["id"], now)

    def note_outage(self) -> None:
        """Clients attached by now have been waiting through a break."""
        self._blind_until = now_ms()

    # What the link calls

    async def follow(self, connection: Connection) -> None:
        self.approvals = OpenApprovals(connection, self._take_approval)
        self._skew = connection.skew
        self._fall_behind()
        try:
            await connection.call("sessions.subscribe", {})
            self._connection = connection
            self._work.set()
            await self.approvals.run()
        finally:
            self._connection = None
            self._current_at = now_ms() - self.lag_ms()
            self.caught_up.clear()

    def on_event(self, name: str, payload: Raw) -> None:
        try:
            if name == "session.message":
                self._take_message(_decode(payload), payload)
            elif name == "sessions.changed":
                self._take_change(_decode(payload))
            elif name == "tick":  # Its own time, since it may have waited while this host slept.
                self._queue({marks.SYNCED: b"%d" % msgspec.json.decode(payload)["ts"]})
            elif ".approval" in name and self.approvals:
                self.approvals.on_event(name, msgspec.json.decode(payload))
            elif name == SKIPPED:
                self._fall_behind()
        except MALFORMED as error:
            log.warning("a %s event has an unknown form (%s); catching up instead", name, error)
            self._fall_behind()

    # From events to steps

    def _take_message(self, payload: _Payload, raw: Raw) -> None:
        payload.key, message = payload.session_key, payload.message
        if not payload.key or message is None:
            return
        self._note_session(payload)
        meta = message.setdefault(transcript.META, {})
        if "id" not in meta:
            meta["id"] = payload.message_id or hashlib.sha256(raw).hexdigest()[:32]
        if payload.message_seq:
            meta.setdefault("seq", payload.message_seq)
        if len(self._steps) >= MAX_WAITING:
            self._fall_behind()
        else:
            self._queue(payload if meta.get("truncated") else self._event(payload, message))

    def _event(self, payload: _Payload, message: Json) -> NewEvent:
        owner = payload.sender_is_owner is True
        channel = payload.channel_name()
        if payload.gathers_channels() and message.get("model") != transcript.MIRROR:
            (channel,) = payload.channels_of([message], self._asked_on.get(payload.key, channel))
            self._asked_on[payload.key] = channel
        return message_event(
            self.log, payload, message, channel, self._skew, from_owner=owner, recovered=False
        )

    def _take_change(self, payload: _Payload) -> None:
        if not (key := payload.session_key):
            return
        if payload.reason == "delete":
            self._channels.pop(key, None)
            self._asked_on.pop(key, None)
            self._queue({marks.SESSION + key: None})
            return
        self._note_session(payload)
        if payload.reason in ("reset", "new"):  # Seen as it happened, so nothing was missed.
            self._queue(
                dict([marks.session_mark(key, Mark("", payload.ts or now_ms() + self._skew))])
            )

    def _note_session(self, payload: _Payload) -> None:
        if channel := payload.channel_name():
            self._channels[payload.session_key] = channel
        if self.approvals:
            self.approvals.watch(payload.session_key)

    def _take_approval(self, phase: str, approval: Json, recovered: bool) -> None:
        """An admin's connection cannot tell which approvals the Gateway hides from the others."""
        session, logs = session_of(approval), {admin_log(self.log): marks.ADMIN_APPROVAL}
        if session and not self._admin:
            logs[self.log] = marks.APPROVAL
        body = {"type": f"{approval['approvalKind']}_approval_{phase}", "raw": approval}
        happened = approval.get("createdAtMs" if phase == "requested" else "ts")
        event = new_event(
            self.log,
            f"approval {approval['id']} {phase}",
            body | {"sessionKey": session} if session else body,
            at=happened - self._skew if happened else self._blind_until,
            channel=self.channel_of(approval),
            recovered=recovered,
        )
        if phase == "resolved":
            self._raised_on.pop(approval["id"], None)
        elif session in self._channels:
            self._raised_on[approval["id"]] = self.channel_of(approval)
        for name in logs:
            self._queue(event._replace(log=name))
        still_open = encode(approval) if phase == "requested" else None
        self._queue({prefix + approval["id"]: still_open for prefix in logs.values()})

    def _queue(self, step: _Step) -> None:
        if not self._steps and self.caught_up.is_set():
            self._current_at = now_ms()
        self._steps.append(step)
        self._work.set()

    def _fall_behind(self) -> None:
        if self.caught_up.is_set():
            self._current_at = now_ms() - self.lag_ms()
            self.note_outage()
        self._behind = True
        self._asked_on.clear()
        self.caught_up.clear()
        self._work.set()

    # From steps to the store

    async def run(self) -> None:
        self._appender.on_rewind.add(self._fall_behind)
        delay, began = FIRST_RETRY, False
        try:
            while True:
                self._work.clear()
                try:
                    began = began or bool(await self._load_marks())
                    await self._drain()
                except Exception as error:
                    if not isinstance(error, Unanswered):  # The link reports that.
                        self.trouble.note(error, f"the events of {self.name}")
                    self._fall_behind()
                    await asyncio.sleep(delay)
                    delay = min(delay * 2, TROUBLED_RETRY if self.trouble.error else LAST_RETRY)
                else:
                    delay = FIRST_RETRY
                    await self._work.wait()
        finally:
            self._appender.on_rewind.discard(self._fall_behind)

    async def _drain(self) -> None:
        while self._behind or self._steps:
            if not self._behind:
                await self._step()
            elif self._connection and self.approvals:
                await self._catch_up(self._connection, self.approvals)
            else:
                return

    async def _step(self) -> None:
        """A step leaves the queue only when it is done, so a failure loses none."""
        step, count = self._steps[0], 1
        if isinstance(step, NewEvent):
            run = takewhile(lambda s: isinstance(s, NewEvent), islice(self._steps, BATCH))
            events = [event for event in run if isinstance(event, NewEvent)]
            await self._append(events)
            count = len(events)
        elif isinstance(step, dict):
            await self._appender.log.set_marks(self.log, step)
        else:
            await self._append_whole(step)
        for _ in range(count):
            self._steps.popleft()

    async def _append_whole(self, payload: _Payload) -> None:
        """Without a connection it is left to the next catch-up, which finds all of it."""
        try:
            if self._connection:
                message = await history.whole(self._connection, payload.key, payload.message or {})
                await self._append([self._event(payload, message)])
                return
        except (Unanswered, *MALFORMED):
            pass
        self._fall_behind()

    async def _append(self, events: list[NewEvent]) -> list[int]:
        cursors = await self._appender.append(events, self._epoch)
        EVENTS.add(self.name, amount=len(cursors) - cursors.count(0))
        return cursors

    async def _load_marks(self) -> dict[str, bytes]:
        stored = await self._appender.log.marks(self.log)
        if marks.SINCE not in stored:
            stored[marks.SINCE] = b"%d" % self._since
            await self._appender.log.set_marks(self.log, {marks.SINCE: stored[marks.SINCE]})
        self._since = int(stored[marks.SINCE])
        return stored

    async def _catch_up(self, connection: Connection, approvals: OpenApprovals) -> None:
        self._behind, self._epoch = False, self._appender.epoch
        stored = await self._load_marks()
        await self._append([])  # So that a store which loses these marks is found out.
        rows, now = await list_sessions(connection)
        self._channels |= {key: row.channel_name() for key, row in rows.items()}
        approvals.sweep(key for key, row in rows.items() if not row.archived)
        set_back = max(
            self._our_clock.set_back(now_ms()), self._its_clock.set_back(now_ms() + connection.skew)
        )
        catch_up = CatchUp(connection, stored, self._blind_until, set_back)
        async for events in catch_up.events(rows, now):
            for start in range(0, len(events), BATCH):
                batch = events[start : start + BATCH]
                appended = zip(batch, await self._append(batch), strict=True)
                GAPS.add(amount=sum(e.key.startswith("gap ") for e, cursor in appended if cursor))
        await self._appender.log.set_marks(self.log, catch_up.new_marks)
        await approvals.load_listed()
        for name, requested in stored.items():
            if name.startswith(marks.ADMIN_APPROVAL if self._admin else marks.APPROVAL):
                await approvals.settle(msgspec.json.decode(requested))
        self.trouble.clear()
        if not self._behind and self._connection is connection:
            self.caught_up.set()
