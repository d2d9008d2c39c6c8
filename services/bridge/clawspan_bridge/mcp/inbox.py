"""One MCP client's events: where its queue starts, what it polls, and what is pushed to it."""

import asyncio
import logging

import msgspec

from clawspan_bridge.events.entry import (
    CLIENTS_LOG,
    GAP,
    PERMISSION_REQUEST,
    TAKEOVER,
    Entry,
    new_event,
    now_ms,
)
from clawspan_bridge.events.feed import LEAP
from clawspan_bridge.events.queue import SCAN, Filter, Page, Queue
from clawspan_bridge.mcp import claude, resources
from clawspan_bridge.mcp.consumer import Consumer
from clawspan_bridge.records import patiently
from clawspan_bridge.view import View
from clawspan_common.errors import ClawspanError, FailedPrecondition
from clawspan_common.mcp.revisions import RESOURCE_UPDATED
from clawspan_common.mcp.session import Session

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0


class Saved(msgspec.Struct):
    """The part of a session's state that concerns its events."""

    #: What `after_cursor` 0 stands for.
    start: int
    #: When the client, or its consumer name, first attached.
    since: int
    #: It has polled from a cursor of an earlier run, so it wants what was written since that.
    looks_back: bool = False
    prompts: dict[str, claude.Prompt] = {}
    #: The prompts on their way to a chat, by the idempotency key of their send.
    relaying: dict[str, str] = {}


class Inbox:
    def __init__(self, session: Session, view: View, consumer: str, *, channel: bool) -> None:
        self._session, self._view, self._channel = session, view, channel
        bridge = view.bridge
        self._consumer = consumer and Consumer(bridge, view.caller.name, consumer, session.id)
        self._taken_over = asyncio.Event()
        self._subscribed: dict[str, str] = {}

    async def open(self, pushed: int) -> None:
        """`pushed` is how far an earlier stream of this session got."""
        bridge, state = self._view.bridge, self._session.state
        if state.own:
            await patiently(bridge.feed.start)
            self._saved = msgspec.convert(state.own, Saved)
            if self._consumer and not await self._consumer.still_held():
                self._taken_over.set()
        else:
            self._saved = Saved(since=now_ms(), start=await bridge.present())
            if self._consumer:
                position = await self._consumer.claim(self._saved.start, self._saved.since)
                self._saved = Saved(position.cursor, position.since)
        self._prompts = claude.Prompts(self._saved.prompts)
        self._queue = Queue(
            self._view, self._saved.since * (not self._saved.looks_back), self._owns
        )
        self._position = self._told = pushed or self._saved.start
        self.delivered(pushed)
        self.subscriptions_changed()
        self._checkpoint()

    async def close(self) -> None:
        if self._consumer:
            await self._consumer.flush()

    def delivered(self, cursor: int) -> None:
        if self._consumer:
            self._consumer.advance(cursor)

    def subscriptions_changed(self) -> None:
        self._subscribed = {resources.canonical(uri): uri for uri in self._session.subscribed()}

    async def poll(self, after: int, wanted: Filter, limit: int, wait: float = 0) -> Page:
        saved = self._saved
        self._require_name()
        if 0 < after < saved.start and not saved.looks_back:
            saved.looks_back, self._queue.not_before = True, 0
            self._checkpoint()
        if not self._consumer:
            return await self._queue.poll(after or saved.start, wanted, limit, wait)
        if saved.start < after <= await patiently(self._view.bridge.log.head):
            saved.start = after
            self._consumer.advance(after)
            self._checkpoint()
        polling = asyncio.create_task(self._queue.poll(after or saved.start, wanted, limit, wait))
        ousted = asyncio.create_task(self._taken_over.wait())
        try:
            await asyncio.wait((polling, ousted), return_when=asyncio.FIRST_COMPLETED)
        finally:
            polling.cancel()
            ousted.cancel()
        self._require_name()
        return polling.result()

    async def ask_permission(self, request: claude.PermissionRequest, number: int) -> None:
        """Claude's request becomes an event of this client alone."""
        body = {
            "type": PERMISSION_REQUEST,
            "requestId": request.request_id,
            "toolName": request.tool_name,
            "description": request.description,
            "inputPreview": request.input_preview,
        }
        prompt = claude.Prompt(self._view.bridge.feed.position, now_ms())
        self._prompts.add(request.request_id, prompt)
        self._checkpoint()
        owner = self._session.id
        event = new_event(CLIENTS_LOG, f"{owner} {number}", body, at=prompt.at, owner=owner)
        try:
            await patiently(lambda: self._view.bridge.appender.append([event]))
        except ClawspanError as error:  # Ending the stream would only bring this frame again.
            self._session.outlet.notice(f"A permission request was not queued. {error.message}")

    @property
    def relaying(self) -> dict[str, str]:
        return self._saved.relaying

    def note_relaying(self, key: str, text: str | None) -> None:
        """Until it is noted as None, the next stream of this session would send it again."""
        others = {other: each for other, each in self.relaying.items() if other != key}
        self._saved.relaying = others if text is None else others | {key: text}
        self._checkpoint()

    async def push(self, ready: asyncio.Event) -> None:
        """Follows the log for as long as the session lasts, from the moment that it is `ready`."""
        await ready.wait()
        view, feed, outlet = self._view, self._view.bridge.feed, self._session.outlet
        while True:
            version = view.version
            if self._position >= feed.position or self._queue.held_up:
                await view.changed(version)
                continue
            if outlet.full:
                await outlet.room()
            logs = view.logs()
            try:
                found = await feed.read(logs, self._position, SCAN)
            except ClawspanError as error:
                log.debug("cannot push: %s", error.message)
                await asyncio.sleep(RETRY_SECONDS)
                continue
            self._push([(logs[entry.log], entry) for entry in found.entries], found.through)

    def _push(self, entries: list[tuple[str, Entry]], through: int) -> None:
        pushed, updated = 0, dict[str, None]()
        for gateway, entry in entries:
            if self._settles(entry) or not self._queue.shows(entry, self._saved.since):
                continue
            if self._subscribed:
                changed = (
                    self._subscribed
                    if entry.facts.type == GAP
                    else resources.changed_by(entry, gateway)
                )
                updated |= dict.fromkeys(changed)
            if self._channel and not self._taken_over.is_set() and self._notify(gateway, entry):
                # With each frame, since a stream can break between the batches of a slice.
                pushed = entry.cursor
                self._session.outlet.advance(pushed, confirm=bool(self._consumer))
        for uri in updated:
            if uri in self._subscribed:
                self._session.announce(RESOURCE_UPDATED, self._subscribed[uri])
        self._position = through
        if pushed:
            self._told = pushed
        elif through - self._told > LEAP and not self._consumer:
            self._told = through  # So that a reconnect need not look through it all again.
            self._session.outlet.advance(through)

    def _notify(self, gateway: str, entry: Entry) -> bool:
        if entry.facts.type == GAP:
            self._tell(
                f"Messages may be missing. {self._queue.cause(entry)}",
                gateway=gateway,
                notice="gap",
            )
        elif frame := claude.push_frame(entry, gateway):
            self._session.outlet.send(frame)
        else:
            return False
        return True

    def _settles(self, entry: Entry) -> bool:
        """Acts on an entry that is meant for the client itself and not for its model."""
        if entry.facts.type == TAKEOVER and entry.facts.owner == self._session.id:
            self._taken_over.set()
            self._session.outlet.notice(self._ousted())
            if self._channel:
                self._tell(self._ousted(), notice="taken_over")
            return True
        if not (answer := self._prompts.answer_in(entry)):
            return False
        prompt = self._prompts.known[answer[0]]
        if not prompt.answered_by:
            prompt.answered_by = entry.cursor
            self._session.notify(
                claude.PERMISSION, {"request_id": answer[0], "behavior": answer[1]}
            )
            self._session.outlet.advance(entry.cursor, confirm=bool(self._consumer))
            self._checkpoint()
        return True

    def _owns(self, entry: Entry) -> bool | None:
        if entry.facts.type == PERMISSION_REQUEST:
            return entry.facts.owner == self._session.id
        return False if self._prompts.answer_in(entry) else None

    def _tell(self, text: str, **meta: str) -> None:
        self._session.notify(claude.CHANNEL, {"content": text, "meta": meta})

    def _ousted(self) -> str:
        name = self._consumer and self._consumer.name
        return (
            f"Another client has taken over the consumer {name!r}, so this one gets no more "
            "events. Restart it to take them back."
        )

    def _require_name(self) -> None:
        if self._taken_over.is_set():
            raise FailedPrecondition(self._ousted(), reason="TAKEN_OVER")

    def _checkpoint(self) -> None:
        self._saved.prompts = self._prompts.known
        self._session.state.own = msgspec.to_builtins(self._saved)
        self._session.checkpoint()
