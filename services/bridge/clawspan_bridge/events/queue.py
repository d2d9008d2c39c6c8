"""A client's queue: the part of the log that it may see and asks for."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import NamedTuple

from clawspan_bridge.events.clock import ClockWatch
from clawspan_bridge.events.entry import CLIENTS_LOG, GAP, Entry, Stored, now_ms
from clawspan_bridge.gateway.protocol import State
from clawspan_bridge.records import patiently
from clawspan_bridge.view import Gateway, View, combined, outage_list
from clawspan_common.errors import InvalidArgument
from clawspan_common.mcp.jsonrpc import Json

#: Entries are looked through this many at a time.
SCAN = 250
#: How long a poll waits for a connection or a catch-up that is under way.
SETTLE_SECONDS = 5.0
DAY = 86_400


class Filter(NamedTuple):
    """An empty field lets everything through."""

    gateway: str = ""
    session_key: str = ""
    types: frozenset[str] = frozenset()
    role: str = ""
    channel: str = ""

    def matches(self, event: Stored) -> bool:
        if event.type == GAP:
            return not self.session_key or event.session in ("", self.session_key)
        return (
            self.session_key in ("", event.session)
            and (not self.types or event.type in self.types)
            and self.role in ("", event.role)
            and self.channel in ("", event.channel)
        )


def checked_role(role: str) -> str:
    """One that no event has would read as a quiet chat."""
    if (known := role.strip().lower()) not in ("", "user", "assistant"):
        raise InvalidArgument(f"The role is user or assistant, not {role!r}.")
    return known


class Page(NamedTuple):
    #: Each with the name of its Gateway.
    events: list[tuple[str, Entry]]
    gap: Json | None
    next_cursor: int
    unavailable: list[Json]


class Queue:
    def __init__(
        self, view: View, not_before: int = 0, own: Callable[[Entry], bool | None] = lambda _: None
    ) -> None:
        """Recovered events older than `not_before` are from before this client's time.

        `own` has the first word on whether the client sees an entry; None leaves it to the policy.
        """
        self.view, self.not_before, self._own = view, not_before, own
        # A `not_before` that is still to come was taken before the clock was set back.
        self._clock = ClockWatch(max(now_ms(), not_before))

    def shows(self, entry: Entry, not_before: int) -> bool:
        if entry.facts.recovered and entry.facts.at < not_before - self._clock.set_back(now_ms()):
            return False
        if (verdict := self._own(entry)) is not None:
            return verdict
        if entry.log == CLIENTS_LOG or self.view.has_twice(entry):
            return False
        return self.view.policy.shows(entry.facts)

    async def poll(self, after: int, wanted: Filter, limit: int, wait: float = 0) -> Page:
        """Waits up to `wait` seconds for an event or a gap.

        With nothing to give and no Gateway connected, it raises the cause instead.
        """
        view, deadline = self.view, time.monotonic() + wait
        self._require_ours(after)
        if pending := [
            g for g in view.chosen(wanted.gateway) if not g.source.follower.caught_up.is_set()
        ]:
            with suppress(TimeoutError):
                async with asyncio.timeout(SETTLE_SECONDS):
                    await asyncio.gather(*map(_settle, pending))
        position, logs = after, view.logs()
        while True:
            version = view.version
            if logs is not view.logs():  # A log that has become readable was not scanned yet.
                position, logs = after, view.logs()
            page, position = await self._scan(after, position, wanted, limit)
            if page.events or page.gap:
                return page
            gateways, left = view.chosen(wanted.gateway), deadline - time.monotonic()
            states = {gateway.source.link.state for gateway in gateways}
            if left <= 0 or states <= {State.REFUSED, State.PAIRING_NEEDED}:
                if len(page.unavailable) == len(gateways):
                    raise combined(view.problems(wanted.gateway))
                return page
            await view.changed(version, left)

    async def watch(self, after: int, wanted: Filter, limit: int) -> AsyncIterator[Page]:
        """A first page at once; then one whenever there are events, a gap or other outages."""
        self._require_ours(after)
        view, position, unavailable = self.view, after, None
        while True:
            version = view.version
            page, scanned = await self._scan(after, position, wanted, 0 if self.held_up else limit)
            if page.events or page.gap or page.unavailable != unavailable:
                yield page
                after, unavailable = page.next_cursor, page.unavailable
            if scanned == position:
                await view.changed(version)
            position = scanned

    def _require_ours(self, cursor: int) -> None:
        if cursor > max(self.view.bridge.feed.position, (time.time() + DAY) * 1e6):
            raise InvalidArgument(f"The cursor {cursor} is not one of ours. Start again with 0.")

    @property
    def held_up(self) -> bool:
        """Moving on before the caller's own Gateway has accepted it would skip that log."""
        gateways = self.view.gateways
        if not gateways or gateways[0].readable:
            return False
        return len(gateways) == 1 or gateways[0].source.link.state is State.CONNECTING

    async def _scan(
        self, after: int, position: int, wanted: Filter, limit: int
    ) -> tuple[Page, int]:
        """Look from `position` on without waiting. Also returns how far it has looked."""
        feed, logs = self.view.bridge.feed, self.view.logs()
        if wanted.gateway:
            logs = {log: name for log, name in logs.items() if name == wanted.gateway}
        events: list[tuple[str, Entry]] = []
        gaps: list[Entry] = []
        while logs and position < feed.position and len(events) < limit:
            found = await patiently(lambda: feed.read(logs, position, SCAN))  # noqa: B023
            position = found.through
            for entry in found.entries:
                if not (wanted.matches(entry.facts) and self.shows(entry, self.not_before)):
                    continue
                if entry.facts.type == GAP:
                    gaps.append(entry)
                    continue
                events.append((logs[entry.log], entry))
                if len(events) == limit:
                    position = entry.cursor
                    break
        last = max([after, *(e.cursor for _, e in events[-1:]), *(gap.cursor for gap in gaps)])
        gap = self._gap(after, gaps) if gaps else None
        return Page(events, gap, last, outage_list(self.view.problems(wanted.gateway))), position

    def cause(self, gap: Entry) -> str:
        """It names no session that the client may not know of."""
        if gap.facts.session and not self.view.policy.allows(gap.facts.session, gap.facts.channel):
            return "A conversation was deleted while the Gateway was not followed."
        return str(gap.body()["cause"])

    def _gap(self, after: int, gaps: list[Entry]) -> Json:
        return {
            "requested_after_cursor": after,
            "oldest_available_cursor": gaps[-1].cursor + 1,
            "causes": list(dict.fromkeys(map(self.cause, gaps[:20]))),
        }


async def _settle(gateway: Gateway) -> None:
    """A Gateway that is known to be away holds nobody up, unless it waits to be asked again."""
    link = gateway.source.link
    if link.state in (State.CONNECTING, State.REFUSED):
        await link.retry()
    if not gateway.source.problem:
        await gateway.source.follower.caught_up.wait()
