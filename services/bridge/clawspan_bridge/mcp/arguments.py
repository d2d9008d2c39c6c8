"""The tools' arguments. Each class is both the check and the source of the input schema."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field


def _text(description: str = "", **limits: Any) -> Meta:
    return Meta(description=description or None, **limits)


SessionKey = Annotated[str, _text(min_length=1)]
MessageId = Annotated[str, _text("The transcript's or the channel's id", min_length=1)]
Cursor = Annotated[int, Meta(ge=0, description="The last cursor seen; 0 is this client's start")]
EventType = Literal[
    "message",
    "exec_approval_requested",
    "exec_approval_resolved",
    "plugin_approval_requested",
    "plugin_approval_resolved",
    "claude_permission_request",
]


class Arguments(Struct, kw_only=True):
    gateway: str = ""


class ConversationsList(Arguments, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=500)] = 50
    search: Annotated[str, _text("Matches keys and names, not message text")] = ""
    channel: Annotated[str, _text("Such as telegram")] = ""
    titles: bool = field(default=True, name="includeDerivedTitles")
    previews: bool = field(default=True, name="includeLastMessage")
    page_token: Annotated[str, _text("The last next_page_token")] = ""


class Conversation(Arguments, kw_only=True):
    session_key: SessionKey


class MessagesRead(Conversation, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=200)] = 20
    before: Annotated[str, _text("The last next_before, for older messages")] = ""


class MessagesSearch(Arguments, kw_only=True):
    query: Annotated[str, _text(min_length=1, max_length=4096)]
    session_key: str = ""
    limit: Annotated[int, Meta(ge=1, le=25)] = 10


class Message(Conversation, kw_only=True):
    message_id: MessageId


class AttachmentsFetch(Message, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=200, description="Not needed: any message is found")] = 100


class AttachmentsDownload(Message, kw_only=True):
    index: Annotated[int, Meta(ge=0)] = 0


class Events(Arguments, kw_only=True):
    after_cursor: Cursor = 0
    session_key: str = ""
    types: list[EventType] = []
    role: Annotated[str, _text("user or assistant")] = ""
    channel: str = ""


class EventsPoll(Events, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=200)] = 20


class EventsWait(Events, kw_only=True):
    timeout_ms: Annotated[int, Meta(ge=1, le=300_000)] = 30_000


class Attachment(Struct, forbid_unknown_fields=True):
    name: str
    data: Annotated[bytes, _text("The bytes in base64; never a path or URL")]
    content_type: Annotated[str, _text("Such as image/png")] = ""


class MessagesSend(Conversation, kw_only=True):
    text: Annotated[str, _text("Markdown; may be left out with attachments")] = ""
    reply_to: Annotated[str, _text("A message's id, the transcript's or the channel's")] = ""
    attachments: list[Attachment] = []
    idempotency_key: Annotated[str, _text("A repeat with this key sends nothing")] = ""


class MessagesReact(Message, kw_only=True):
    emoji: Annotated[str, _text(min_length=1)]
    remove: bool = False


class MessagesEdit(Message, kw_only=True):
    text: Annotated[str, _text(min_length=1)]


class PermissionsRespond(Arguments, kw_only=True):
    kind: Literal["exec", "plugin"]
    id: Annotated[str, _text(min_length=1)]
    decision: Literal["allow-once", "allow-always", "deny"]
