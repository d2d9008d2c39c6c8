"""What the Gateway's session rows and messages mean."""

from typing import Any, NamedTuple

import msgspec

from clawspan_common.mcp.jsonrpc import Json

META = "__openclaw"
#: The `model` of the entry that a send leaves in the transcript.
MIRROR = "delivery-mirror"


class Row(msgspec.Struct, rename="camel", kw_only=True):
    """The few fields of a session's 3 KB row that we use."""

    key: str = ""
    delivery_context: Json | None = None
    origin: Json | None = None
    channel: str | None = None
    last_channel: str | None = None
    last_to: str | None = None
    last_account_id: str | None = None
    last_thread_id: str | int | None = None
    label: str | None = None
    display_name: str | None = None
    derived_title: str | None = None
    last_message_preview: str | None = None
    updated_at: int | float | None = None
    session_id: str | None = None
    agent_id: str | None = None
    status: str | None = None
    archived: bool | None = None

    def route(self) -> Json | None:
        """Where a message to this session goes; None if it belongs to no chat."""
        delivery, origin = self.delivery_context or {}, self.origin or {}
        channel = delivery.get("channel") or self.last_channel or self.channel
        channel, to = channel or origin.get("provider"), delivery.get("to") or self.last_to
        if not channel or not to:
            return None
        route = {"channel": channel.lower(), "to": to}
        if account := delivery.get("accountId") or self.last_account_id or origin.get("accountId"):
            route["accountId"] = account
        if thread := delivery.get("threadId") or self.last_thread_id or origin.get("threadId"):
            route["threadId"] = thread
        return route

    def channel_name(self) -> str:
        return str((self.route() or {}).get("channel", ""))

    def gathers_channels(self) -> bool:
        """By default one session has every channel's direct chats, and its key names none."""
        channel = self.channel_name()
        return bool(channel) and channel not in self.key.lower().split(":")

    def channels_of(self, messages: list[Json], first: str = "") -> list[str]:
        """A reply belongs where the message before it came from; `first` if none is before it.

        What a person types into OpenClaw's own UI came by no channel.
        """
        if not self.gathers_channels():
            return [self.channel_name()] * len(messages)
        found, channel = [], first
        for message in messages:
            if message.get("role") == "user":
                channel = _channel_of(message)
            found.append(channel)
        return found

    def leads_back_to(self, inbound: Json) -> bool:
        """One session can gather several chats, as OpenClaw's main one does every direct chat."""
        meta, route, origin = meta_of(inbound), self.route() or {}, self.origin or {}
        account = (meta.get("senderIdentity") or {}).get("accountId")
        people = {str(origin.get("from", "")).rpartition(":")[2], str(meta.get("senderId", ""))}
        # Only plain ids can be compared. The channels with other kinds never reuse a message's id.
        other_person = len(set(map(str.lower, people))) > 1 and all(map(str.isalnum, people))
        return (
            (meta.get("transport") or {}).get("channel") in (None, route.get("channel"))
            and account in (None, route.get("accountId", account))
            and not (origin.get("chatType") == "direct" and other_person)
        )

    def conversation(self, gateway: str) -> Json | None:
        if not (route := self.route()):
            return None
        names = {
            "label": self.label,
            "displayName": self.display_name,
            "derivedTitle": self.derived_title,
            "lastMessagePreview": self.last_message_preview,
        }
        found = {"gateway": gateway, "sessionKey": self.key, **route}
        return found | {k: v for k, v in names.items() if v} | {"updatedAt": self.updated_at}


class Described(msgspec.Struct):
    session: Row | None = None


class Listing(msgspec.Struct, rename="camel"):
    sessions: list[Row]
    ts: int = 0
    has_more: bool = False


class History(msgspec.Struct, rename="camel"):
    messages: list[Json]
    has_more: bool = False
    next_offset: int | None = None


class Attachment(NamedTuple):
    kind: str
    content_type: str
    name: str
    #: A content block, or an entry of the message's stored media.
    source: Json


def is_from_owner(message: Json) -> bool:
    return meta_of(message).get("senderIsOwner") is True


def came_by_a_channel(message: Json) -> bool:
    return message.get("role") == "user" and bool(_channel_of(message))


def _channel_of(inbound: Json) -> str:
    transport = meta_of(inbound).get("transport")
    return str(transport.get("channel") or "").lower() if isinstance(transport, dict) else ""


def meta_of(message: Json) -> Json:
    meta = message.get(META)
    return meta if isinstance(meta, dict) else {}


def id_of(message: Json) -> str:
    return str(meta_of(message).get("id") or message.get("id") or "")


def channel_id_of(message: Json) -> str:
    """Only inbound messages have one."""
    return str((meta_of(message).get("transport") or {}).get("messageId") or "")


def written_at(message: Json) -> int:
    """When the Gateway stored it, in its milliseconds. `timestamp` may be the channel's."""
    time = meta_of(message).get("recordTimestampMs") or message.get("timestamp")
    return int(time) if isinstance(time, int | float) else 0


def sender_of(message: Json) -> str:
    meta = meta_of(message)
    return str(meta.get("senderName") or meta.get("senderId") or "")


def _blocks(message: Json) -> list[Json]:
    content: Any = message.get("content")
    return [b for b in content if isinstance(b, dict)] if isinstance(content, list) else []


def text_of(message: Json) -> str:
    content = message.get("content")
    if isinstance(content, str):
        return content
    texts = (block.get("text") for block in _blocks(message) if block.get("type") == "text")
    return "\n\n".join(text for text in texts if isinstance(text, str) and text)


def non_text_parts(message: Json) -> list[Json]:
    """As OpenClaw lists attachments: every block but text, then the stored media."""
    media = [item for item in meta_of(message).get("media") or () if isinstance(item, dict)]
    blocks = [block for block in _blocks(message) if block.get("type") != "text"]
    return blocks + [{"type": "openclaw_media", "media": item} for item in media if item]


def attachment_of(part: Json) -> Attachment:
    source = part.get("media") or part.get("attachment") or part
    kind = source.get("kind") or ("file" if source is not part else part.get("type"))
    content_type = source.get("contentType") or source.get("mimeType")
    name = source.get("fileName") or source.get("label")
    return Attachment(str(kind or "file"), str(content_type or ""), str(name or ""), source)


def files_of(message: Json) -> list[Attachment]:
    """The non-text parts that a person would call attachments."""
    parts = non_text_parts(message)
    return [attachment_of(p) for p in parts if p.get("type") not in ("toolCall", "thinking")]
