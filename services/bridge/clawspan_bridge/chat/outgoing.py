"""What a caller wants sent, checked and made into the Gateway's terms."""

import base64
import re
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from clawspan_common.errors import InvalidArgument, LimitExceeded
from clawspan_common.mcp.jsonrpc import Json

MAX_TEXT_CHARS = 200_000
MAX_FILES = 10
#: In base64 this just fits the Gateway's frame of 25 MiB.
MAX_FILE_BYTES = 18 << 20

_JOINER = "\u2060"
_CITATION_MARKS = re.compile("[\ue200-\ue202]")
_MEDIA_LINE = re.compile(r"(?i)((?:^|\n|\\n)(?:[^\S\n]|\ufeff)*media)(?=:)")
_TAG = re.compile(r"(?i)\[(?=\[\s*(?:reply_to|audio_as_voice|tts))")


class File(NamedTuple):
    name: str
    content_type: str
    data: bytes


class Action(NamedTuple):
    """A link to offer with a message, as a button where the channel has them."""

    label: str
    url: str


def inert(text: str) -> str:
    """Break the directives that the Gateway finds in a text, with an invisible joiner.

    A line `MEDIA:/path` would attach a file from the Gateway's host, and `[[reply_to:7]]` would
    pick a message. It strips citation marks before it looks again, so those go first.
    """
    text = _MEDIA_LINE.sub(rf"\1{_JOINER}", _CITATION_MARKS.sub("", text))
    return _TAG.sub(f"[{_JOINER}", text)


def checked_text(text: str) -> str:
    if not text.strip():
        raise InvalidArgument("The text is empty. Give some text.")
    if len(text) > MAX_TEXT_CHARS:
        raise LimitExceeded(f"A text has at most {MAX_TEXT_CHARS:,} characters. Send a file.")
    return inert(text)


def base_name(name: str) -> str:
    """Without folders of either kind, and without control characters."""
    name = re.sub(r"[\x00-\x1f\x7f]", "", PureWindowsPath(name).name)
    return name[-200:] if name.strip(". ") else "file"


def parts(text: str, files: Sequence[File]) -> list[Json]:
    """The Gateway takes one file a call, so each is a message and the text captions the first."""
    if not files:
        return [{"message": checked_text(text)}]
    if len(files) > MAX_FILES:
        raise LimitExceeded(f"A message has at most {MAX_FILES} attachments. Send several.")
    for file in files:
        if not file.data:
            raise InvalidArgument(f"The attachment {file.name!r} is empty.")
        if len(file.data) > MAX_FILE_BYTES:
            raise LimitExceeded(f"{file.name!r} is over {MAX_FILE_BYTES >> 20} MiB. Send a link.")
    found: list[Json] = [
        {
            "buffer": base64.b64encode(file.data).decode(),
            "filename": base_name(file.name),
            "contentType": file.content_type or "application/octet-stream",
        }
        for file in files
    ]
    if text.strip():
        found[0]["message"] = checked_text(text)
    return found


def button(action: Action) -> Json:
    buttons = [{"label": action.label, "action": {"type": "url", "url": action.url}}]
    return {"blocks": [{"type": "buttons", "buttons": buttons}]}


def with_link(part: Json, action: Action) -> Json:
    link = inert(f"{action.label}: {action.url}")
    return part | {"message": f"{part.get('message', '')}\n\n{link}".lstrip()}
