"""Sessions and their transcripts, in the forms in which the Gateway shows them."""

import base64
import uuid
from dataclasses import dataclass, field

import msgspec

from clawspan_cli.simulated import ballast
from clawspan_cli.simulated.wire import Json, now_ms

OWNER_ID, GUEST_ID, GROUP_ID, FORUM_ID = 1001, 2002, -1003003, -1004004
DISPLAY_CHARS = 8000
MIRROR = "delivery-mirror"


def new_id() -> str:
    return str(uuid.uuid4())


def display_name(chat_id: int) -> str:
    return (
        "Owner" if chat_id == OWNER_ID else f"{'Guest' if chat_id > 0 else 'Group'}{abs(chat_id)}"
    )


@dataclass(frozen=True)
class Route:
    """A chat on a channel. Groups have negative ids."""

    chat_id: int
    topic: int | None = None
    channel: str = "telegram"
    account: str = "default"

    @property
    def kind(self) -> str:
        return "direct" if self.chat_id > 0 else "group"

    @property
    def peer(self) -> str:
        return f"{self.chat_id}:topic:{self.topic}" if self.topic else str(self.chat_id)

    @property
    def session_key(self) -> str:
        return f"agent:main:{self.channel}:{self.kind}:{self.peer}"

    def context(self) -> Json:
        to = f"{self.channel}:{self.peer}"
        thread = {"threadId": self.topic} if self.topic else {}
        return {"channel": self.channel, "to": to, "accountId": self.account, **thread}

    def row_fields(self) -> Json:
        context, name = self.context(), display_name(self.chat_id)
        title = f"{name} id:{self.chat_id}" if self.kind == "direct" else name
        origin = {"label": title, "provider": self.channel, "surface": self.channel}
        origin |= {key: value for key, value in context.items() if key != "channel"}
        return {
            **dict.fromkeys(("kind", "chatType", "peerKind", "classification"), self.kind),
            **{f"last{key[0].upper()}{key[1:]}": value for key, value in context.items()},
            "displayName": title,
            "channel": self.channel,
            "origin": origin | {"chatType": self.kind, "from": context["to"]},
            "deliveryContext": context,
        }


class Entry(msgspec.Struct, gc=False):
    """One line of a transcript, kept small: a load test writes millions."""

    role: str
    content: str | list[Json]
    sender: int = 0
    channel_id: int = 0
    media: Json | None = None
    model: str = "echo"
    idempotency_key: str = ""
    id: str = msgspec.field(default_factory=new_id)
    timestamp: int = msgspec.field(default_factory=now_ms)
    seq: int = 0

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(block["text"] for block in self.content if block["type"] == "text")

    @property
    def silent(self) -> bool:
        """The agent chose not to answer. That is stored, but neither broadcast nor displayed."""
        return self.role == "assistant" and self.text == "NO_REPLY"


def said(*texts: str, model: str = "echo", key: str = "") -> Entry:
    """An assistant's entry with one block for each text."""
    blocks = [{"type": "text", "text": text} for text in texts]
    return Entry("assistant", blocks, model=model, idempotency_key=key)


@dataclass
class Session:
    key: str
    route: Route | None
    id: str = field(default_factory=new_id)
    #: Changes on a reset, which voids every delta cursor.
    generation: str = field(default_factory=new_id)
    entries: list[Entry] = field(default_factory=list)
    label: str | None = None
    archived: bool = False
    created_at: int = field(default_factory=now_ms)
    updated_at: int = field(default_factory=now_ms)

    def row(self, *, title: bool = True, preview: bool = False) -> Json:
        row = {**ballast.ROW, **(self.route.row_fields() if self.route else {"kind": "direct"})}
        row |= {"key": self.key, "sessionId": self.id, "archived": self.archived}
        row |= {"createdAt": self.created_at, "updatedAt": self.updated_at}
        row |= dict.fromkeys(("lastInteractionAt", "startedAt", "snapshotAt"), self.updated_at)
        if self.label:
            row["label"] = self.label
        if title and (name := self.label or row.get("displayName")):
            row["derivedTitle"] = name
        if preview and self.entries:
            row["lastMessagePreview"] = self.entries[-1].text[:240]
        return row

    def snapshot(self) -> Json:
        """What every event about this session drags along."""
        row = self.row()
        payload = {**ballast.EVENT, **row, "sessionKey": self.key, "session": row}
        del payload["key"]
        return payload

    def event(self, entry: Entry, max_chars: int = DISPLAY_CHARS) -> Json:
        """The payload of `session.message`."""
        payload = self.snapshot()
        payload |= {"messageId": entry.id, "messageSeq": entry.seq}
        payload["message"] = self.displayed(entry, max_chars)
        if entry.role == "user":
            payload["senderIsOwner"] = entry.sender == OWNER_ID
        return payload

    def stored(self, entry: Entry) -> Json:
        meta: Json = {"id": entry.id, "seq": entry.seq, "recordTimestampMs": entry.timestamp}
        meta["transcriptPosition"] = {"source": self.generation, "rawSeq": entry.seq}
        message: Json = {"role": entry.role, "content": entry.content, "timestamp": entry.timestamp}
        key = entry.idempotency_key
        if entry.role == "user":
            meta |= self._inbound(entry)
            key = f"channel-user:v1:{entry.id}:{self.id}"
        elif entry.role == "assistant":
            provider = "openclaw" if entry.model == MIRROR else "simulated"
            message |= {"api": "openclaw-transcript", "provider": provider, "model": entry.model}
            message |= {"usage": ballast.USAGE, "stopReason": "stop"}
        elif entry.role == "system":
            meta["kind"] = "reset"
        if key:
            message["idempotencyKey"] = meta["idempotencyKey"] = key
        return message | {"__openclaw": meta}

    def _inbound(self, entry: Entry) -> Json:
        route, sender = self.route or Route(entry.sender), str(entry.sender)
        transport = {"channel": route.channel, "conversationRef": f"conv_{self.id}"}
        transport["messageId"] = str(entry.channel_id)
        identity = {"type": "observation", "id": sender, "pluginId": route.channel}
        return {
            "senderIsOwner": entry.sender == OWNER_ID,
            "senderId": sender,
            "senderName": display_name(entry.sender),
            "senderIdentity": identity | {"accountId": route.account, "senderKind": "human"},
            "transport": transport | ({"threadId": str(route.topic)} if route.topic else {}),
            **({"media": [entry.media]} if entry.media else {}),
        }

    def displayed(self, entry: Entry, max_chars: int = DISPLAY_CHARS) -> Json:
        """Long text is cut and media paths are left out."""
        message = self.stored(entry)
        meta = message["__openclaw"]
        if entry.media:
            meta["media"] = [{k: v for k, v in entry.media.items() if k not in ("path", "url")}]

        def cut(text: str) -> str:
            if len(text) <= max_chars:
                return text
            meta.update(truncated=True, reason="display-cap")
            return f"{text[:max_chars]}\n...(truncated)..."

        if isinstance(entry.content, str):
            return message | {"content": cut(entry.content)}
        blocks = [b | {"text": cut(b["text"])} if "text" in b else b for b in entry.content]
        return message | {"content": blocks}

    def cursor(self) -> str:
        return base64.urlsafe_b64encode(f"{self.generation} {len(self.entries)}".encode()).decode()

    def since(self, cursor: str) -> list[Entry] | None:
        """None if the cursor is not of this transcript."""
        try:
            generation, position = base64.urlsafe_b64decode(cursor).decode().split()
            return self.entries[int(position) :] if generation == self.generation else None
        except ValueError:
            return None
