"""`AuditService`: reads the audit trail."""

import json
from collections.abc import AsyncIterator

from clawspan.v1.registry_audit_pb2 import (
    AuditEntry,
    ListAuditEntriesRequest,
    ListAuditEntriesResponse,
    WatchAuditEntriesRequest,
    WatchAuditEntriesResponse,
)
from clawspan_common import audit
from clawspan_common.errors import FailedPrecondition, InvalidArgument
from clawspan_common.rpc.access import Caller, Scope, requires
from clawspan_common.store.interface import Event, EventLog, Store

DEFAULT_LIMIT, MAX_LIMIT = 100, 10_000
PAGE = 1000
WAIT_SECONDS = 30.0


class AuditServicer:
    def __init__(self, store: Store) -> None:
        self._store = store

    @requires(Scope.ADMIN)
    async def ListAuditEntries(
        self, request: ListAuditEntriesRequest, caller: Caller
    ) -> ListAuditEntriesResponse:
        caller.require_unlimited()
        if not 0 <= request.limit <= MAX_LIMIT:
            raise InvalidArgument(f"The limit is at most {MAX_LIMIT:,}.")
        trail = self._store.space(audit.SPACE).log
        head = await trail.head()
        events = await _newest(trail, head, request.limit or DEFAULT_LIMIT)
        cursor = events[-1].cursor if events else head
        return ListAuditEntriesResponse(entries=map(_entry, events), cursor=cursor)

    @requires(Scope.ADMIN)
    async def WatchAuditEntries(
        self, request: WatchAuditEntriesRequest, caller: Caller
    ) -> AsyncIterator[WatchAuditEntriesResponse]:
        caller.require_unlimited()
        trail, cursor = self._store.space(audit.SPACE).log, request.after_cursor
        while True:
            if events := await trail.wait(cursor, PAGE, WAIT_SECONDS):
                cursor = events[-1].cursor
                yield WatchAuditEntriesResponse(entries=map(_entry, events))


async def _newest(trail: EventLog, head: int, limit: int) -> list[Event]:
    """A log reads only forwards, so bisect for a cursor that has just enough events after it."""
    too_early, too_late, after = 0, head, 0
    while too_early + 1 < too_late:
        events = await trail.read(after, 2 * limit)
        if limit <= len(events) < 2 * limit or (not after and len(events) < limit):
            return events[-limit:]
        if len(events) < limit:
            too_late = after
        else:
            too_early = events[limit - 1].cursor
        after = (too_early + too_late) // 2
    return (await trail.read(too_early, 2 * limit))[-limit:]


def _entry(event: Event) -> AuditEntry:
    try:
        return _decoded(event)
    except (ValueError, LookupError, TypeError, AttributeError):  # It must not hide the others.
        entry = AuditEntry(
            cursor=event.cursor, action="audit.gap", target="1 entry", outcome="damaged"
        )
        entry.time.FromMicroseconds(event.cursor)
        return entry


def _decoded(event: Event) -> AuditEntry:
    fields = json.loads(event.data)
    if fields.pop("v") != audit.FORMAT:
        raise FailedPrecondition(
            "A newer clawspan has written to the audit trail. Upgrade this one."
        )
    seconds = fields.pop("time")
    texts = {name: text.encode(errors="replace").decode() for name, text in fields.items()}
    entry = AuditEntry(cursor=event.cursor, **texts)
    entry.time.FromMilliseconds(int(seconds * 1000))
    return entry
