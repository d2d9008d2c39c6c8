"""An event as it lies in the log, and as clients see it."""

import time
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Raw

from clawspan_bridge import transcript
from clawspan_bridge.events.marks import Mark, session_mark
from clawspan_bridge.transcript import Row
from clawspan_common.mcp.jsonrpc import Json, encode
from clawspan_common.store.interface import Event, NewEvent, Retention
from clawspan_common.store.rules import check_format

MESSAGE = "message"
APPROVAL_TYPES = (
    "exec_approval_requested",
    "exec_approval_resolved",
    "plugin_approval_requested",
    "plugin_approval_resolved",
)
PERMISSION_REQUEST = "claude_permission_request"
#: Entries of these two types are bookkeeping, and never shown as events.
GAP, TAKEOVER = "gap", "takeover"

#: The log of what clients, not Gateways, add. Each of its entries has an `owner`.
CLIENTS_LOG = "clients"
RETENTION = Retention(max_age=24 * 3600, max_events_per_log=100_000, max_bytes=256 << 20)


class Stored(msgspec.Struct, omit_defaults=True, kw_only=True):
    """What filters need, beside the event's JSON, so that passing an event on never parses it."""

    v: int
    type: str
    #: When it happened, in milliseconds by the bridge's clock.
    at: int
    session: str = ""
    channel: str = ""
    role: str = ""
    #: Found by a catch-up, so it may be older than a client that attached before its cursor.
    recovered: bool = False
    owner: str = ""
    #: The event without `cursor` and `gateway`.
    body: Raw


_decode = msgspec.json.Decoder(Stored).decode


def admin_log(log: str) -> str:
    """Holds every approval, and is where `--all-approvals` reads them."""
    return f"{log}:admin"


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def new_event(
    log: str, key: str, body: Json, mark: tuple[str, bytes] | None = None, **facts: Any
) -> NewEvent:
    session = body.get("sessionKey", "")
    stored = Stored(v=1, type=body["type"], session=session, body=Raw(encode(body)), **facts)
    return NewEvent(log, key, encode(stored), mark)


def _message_body(row: Row, message: Json, channel: str, *, from_owner: bool) -> Json:
    """OpenClaw's shape. Of its 5 KB of `raw` we keep the message, the ids and the route."""
    message_id, seq = transcript.id_of(message), transcript.meta_of(message).get("seq")
    ids = {"sessionKey": row.key, "messageId": message_id, **({"messageSeq": seq} if seq else {})}
    body = {"type": MESSAGE, **ids, "role": str(message.get("role") or "")}
    raw = {**ids, "sessionId": row.session_id, "agentId": row.agent_id, "message": message}
    if (route := row.route()) and channel in ("", route["channel"]):
        body["conversation"] = {"sessionKey": row.key, **route, "updatedAt": None}
        raw |= {f"last{name[0].upper()}{name[1:]}": value for name, value in route.items()}
    if text := transcript.text_of(message):
        body["text"] = text
    if body["role"] == "user":
        raw["senderIsOwner"] = from_owner
        body |= {"sender": transcript.sender_of(message), "senderIsOwner": from_owner}
    if files := transcript.files_of(message):
        body["attachments"] = [file.content_type or file.kind for file in files]
    body["raw"] = raw
    return body


def message_event(
    log: str, row: Row, message: Json, channel: str, skew: int, *, from_owner: bool, recovered: bool
) -> NewEvent:
    """`channel` is the message's own, which a session that gathers several may have left since."""
    body = _message_body(row, message, channel, from_owner=from_owner)
    written = transcript.written_at(message) or now_ms() + skew
    return new_event(
        log,
        f"{row.key} {body['messageId']}",
        body,
        session_mark(row.key, Mark(body["messageId"], written)),
        at=written - skew,
        channel=channel,
        role=body["role"],
        recovered=recovered,
    )


class Summary(msgspec.Struct, rename="camel", omit_defaults=True):
    """A message event without what is bulky or said twice."""

    type: str
    session_key: str
    message_id: str
    role: str
    sender: str = ""
    sender_is_owner: bool | None = None
    text: str = ""
    attachments: list[str] = []
    conversation: Json | None = None


_summarize = msgspec.json.Decoder(Summary).decode


class Entry:
    """One of these serves every client of a replica, so what it works out is worked out once."""

    def __init__(self, event: Event) -> None:
        self.cursor, self.log, self.key = event.cursor, event.log, event.key
        self.size = len(event.data)
        self.facts = _decode(event.data)
        check_format(self.facts.v, "An event in the store")
        #: The Claude notification, by the name under which a client knows the Gateway.
        self.pushes: dict[str, bytes] = {}

    def body(self) -> Json:
        return msgspec.json.decode(self.facts.body, type=Json)

    @cached_property
    def summary(self) -> Summary:
        return _summarize(self.facts.body)

    def whole(self, gateway: str) -> Raw:
        return self._stamped(gateway, bytes(self.facts.body))

    def brief(self, gateway: str) -> Raw:
        """For the text that a model reads."""
        return self._stamped(gateway, self._brief)

    @cached_property
    def _brief(self) -> bytes:
        if self.facts.type == MESSAGE:
            return encode(msgspec.structs.replace(self.summary, conversation=None))
        return encode(without_nulls(self.body()))

    def _stamped(self, gateway: str, body: bytes) -> Raw:
        source = b'"gateway":%b,' % encode(gateway) if gateway else b""
        return Raw(b'{"cursor":%d,%b%b' % (self.cursor, source, body[1:]))


def entry_of(event: Event) -> Entry:
    try:
        return Entry(event)
    except ValueError:
        return _gap_at(event, "An event in the store is damaged.")


def retention_gap(log: str, last_lost: int) -> Entry:
    return _gap_at(Event(last_lost, log, "", b""), "Older events are no longer kept.")


def _gap_at(place: Event, cause: str) -> Entry:
    stored = new_event(place.log, place.key, {"type": GAP, "cause": cause}, at=0)
    return Entry(place._replace(data=stored.data))


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
