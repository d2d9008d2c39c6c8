"""Listing, reading, following and searching sessions."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from clawspan_cli.simulated.methods.table import method, require
from clawspan_cli.simulated.sessions import DISPLAY_CHARS, Entry, Session
from clawspan_cli.simulated.state import State
from clawspan_cli.simulated.wire import (
    APPROVALS,
    READ,
    Count,
    Json,
    Link,
    Name,
    Offset,
    Params,
    Refusal,
    now_ms,
)

#: A longer backlog is not served as a delta.
DELTA_ENTRIES, DELTA_BYTES = 200, 1_000_000
PAGED_MESSAGE_BYTES = 128 << 10


@method("sessions.subscribe", READ)
def follow_all(state: State, link: Link, params: Params) -> Json:
    link.follows_all = True
    return {"subscribed": True}


class Key(Params):
    key: Name
    agent_id: Name = ""


class Follow(Key):
    include_approvals: bool = False


@method("sessions.messages.subscribe", READ)
def follow(state: State, link: Link, params: Follow) -> Json:
    key = params.key
    answer: Json = {"subscribed": True, "key": key}
    if params.include_approvals:
        require(link, APPROVALS)
        if not link.device and not link.may("operator.admin"):
            raise Refusal("includeApprovals requires a paired device")
        pending = [a for a in state.approvals.pending() if a.request["sessionKey"] == key]
        approvals = [a.record() | {"sourceSessionKey": key} for a in pending if a.open_to(link)]
        replay = {"sessionKey": key, "updatedAtMs": now_ms(), "truncated": False}
        answer["approvalReplay"] = replay | {"approvals": approvals}
    link.follows[key] = params.include_approvals
    return answer


@method("sessions.messages.unsubscribe", READ)
def unfollow(state: State, link: Link, params: Key) -> Json:
    link.follows.pop(params.key, None)
    return {"subscribed": False, "key": params.key}


class Listing(Params):
    limit: Count = 100
    offset: Offset = 0
    search: str = ""
    sort_by: Literal["updatedAt", "lastInteractionAt", "activity"] = "updatedAt"
    include_derived_titles: bool = False
    include_last_message: bool = False
    include_global: bool = False
    include_unknown: bool = False
    agent_id: Name = "main"
    label: Name = ""
    active_minutes: Count = 0
    archived: bool | Literal["all"] = False

    def matches(self, session: Session) -> bool:
        if self.search:
            names = f"{session.key} {session.label or ''} {session.row().get('displayName', '')}"
            if self.search.lower() not in names.lower():
                return False
        idle_minutes = self.active_minutes and (now_ms() - session.updated_at) / 60_000
        return (
            self.archived in ("all", session.archived)
            and self.label in ("", session.label)
            and self.agent_id == "main"
            and idle_minutes <= self.active_minutes
        )


@method("sessions.list", READ)
def list_sessions(state: State, link: Link, params: Listing) -> Json:
    found = list(filter(params.matches, reversed(state.sessions.values())))
    end = params.offset + params.limit
    title, preview = params.include_derived_titles, params.include_last_message
    rows = [session.row(title=title, preview=preview) for session in found[params.offset : end]]
    return {
        "ts": now_ms(),
        "count": len(rows),
        "totalCount": len(found),
        "limitApplied": params.limit,
        "nextOffset": end if end < len(found) else None,
        "hasMore": end < len(found),
        "sessions": rows,
    }


class Describe(Key):
    include_derived_titles: bool = False
    include_last_message: bool = False


@method("sessions.describe", READ)
def describe(state: State, link: Link, params: Describe) -> Json:
    session = state.sessions.get(params.key)
    title, preview = params.include_derived_titles, params.include_last_message
    return {"session": session and session.row(title=title, preview=preview)}


class Tail(Key, forbid_unknown_fields=False):
    limit: Count = 200


@method("sessions.get", READ)
def tail(state: State, link: Link, params: Tail) -> Json:
    session = state.sessions.get(params.key) or Session(params.key, None)
    return {"messages": [session.stored(entry) for entry in session.entries[-params.limit :]]}


class History(Params):
    session_key: Name
    agent_id: Name = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 200
    offset: Offset = -1
    cursor: str = ""
    message_id: Name = ""
    max_chars: Annotated[int, Meta(ge=1, le=500_000)] = DISPLAY_CHARS
    max_bytes: Annotated[int, Meta(ge=1024)] = 0


@method("chat.history", READ)
def history(state: State, link: Link, params: History) -> Json:
    if sum(map(bool, (params.offset >= 0, params.cursor, params.message_id))) > 1:
        raise Refusal("offset, cursor and messageId cannot be used together")
    session = state.sessions.get(params.session_key)
    if params.cursor:
        return _delta(session, params)
    if session is None:
        return {"sessionKey": params.session_key, "messages": []}
    total = len(session.entries)
    end = max(0, total - max(0, params.offset))
    if params.message_id:
        seq = next(
            (e.seq for e in session.entries if e.id == params.message_id and not e.silent), 0
        )
        end = seq and min(total, max(seq + params.limit // 2, params.limit))
    start = max(0, end - params.limit)
    page: Json = {"sessionKey": session.key, "sessionId": session.id, "sessionInfo": session.row()}
    page["messages"] = [
        _paged(session, e, params.max_chars) for e in session.entries[start:end] if not e.silent
    ]
    if params.message_id:
        return page
    page |= {"hasMore": start > 0, "totalMessages": total}
    if start:
        page["nextOffset"] = total - start
    if params.offset <= 0:
        page["deltaCursor"] = session.cursor()
    return page


def _paged(session: Session, entry: Entry, max_chars: int) -> Json:
    """A message too large for a page leaves a placeholder, without its sender or media."""
    message = session.displayed(entry, max_chars)
    if len(msgspec.json.encode(message)) <= PAGED_MESSAGE_BYTES:
        return message
    meta = {"id": entry.id, "seq": entry.seq, "truncated": True, "reason": "oversized"}
    content = [{"type": "text", "text": "[chat.history omitted: message too large]"}]
    return {
        "role": entry.role,
        "timestamp": entry.timestamp,
        "content": content,
        "__openclaw": meta,
    }


def _delta(session: Session | None, params: History) -> Json:
    entries = session.since(params.cursor) if session else None
    if session is None or entries is None or len(entries) > DELTA_ENTRIES:
        return {"kind": "reset"}
    events = [session.event(entry, params.max_chars) for entry in entries]
    if len(msgspec.json.encode(events)) > DELTA_BYTES:
        return {"kind": "reset"}
    position = {"deltaCursor": session.cursor(), "sessionInfo": session.row()}
    return {"kind": "delta", "messages": events, **position}


class OneMessage(Params):
    session_key: Name
    message_id: Name
    agent_id: Name = ""
    max_chars: Annotated[int, Meta(ge=1, le=2_000_000)] = 1_000_000


@method("chat.message.get", READ)
def one_message(state: State, link: Link, params: OneMessage) -> Json:
    session = state.sessions.get(params.session_key) or Session(params.session_key, None)
    for entry in session.entries:
        if entry.id == params.message_id:
            return {"ok": True, "message": session.displayed(entry, params.max_chars)}
    return {"ok": False, "unavailableReason": "not_found"}


class Search(Params):
    query: Annotated[str, Meta(min_length=1, max_length=4096)]
    session_keys: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=200)] = ()
    agent_id: Name = ""
    limit: Annotated[int, Meta(ge=1, le=25)] = 10
    scope: Listing = msgspec.field(default_factory=lambda: Listing(archived="all"))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


@method("sessions.search", READ)
def search(state: State, link: Link, params: Search) -> Json:
    """Whole words, all of them, newest first."""
    if not params.query.strip():
        raise Refusal("query must not be empty")
    wanted = _words(params.query)
    hits = [
        (session, entry)
        for session in state.sessions.values()
        if params.scope.matches(session)
        if not params.session_keys or session.key in params.session_keys
        for entry in reversed(session.entries)
        if wanted and entry.role != "toolResult" and wanted <= _words(entry.text)
    ]
    hits.sort(key=lambda hit: -hit[1].timestamp)
    results = [
        {"sessionKey": session.key, "sessionId": session.id, "messageId": entry.id, "score": 1.0}
        | {"role": entry.role, "timestamp": entry.timestamp, "snippet": entry.text[:500]}
        for session, entry in hits[: params.limit]
    ]
    return {"results": results, **({"truncated": True} if len(hits) > params.limit else {})}
