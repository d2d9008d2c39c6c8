"""Messages, approvals and events as text that cannot steer a terminal or pose as another line."""

import json
import time
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import Message

from clawspan.v1 import bridge_pb2 as pb
from clawspan_cli import output
from clawspan_cli.invocation import inert, warn


def document(message: Message) -> dict[str, Any]:
    """Unlike protobuf's own JSON, 64-bit numbers stay numbers and `…_json` text is unpacked."""
    fields: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.has_presence and not message.HasField(field.name):
            continue
        if field.name.endswith("_json"):
            fields[field.json_name.removesuffix("Json")] = json.loads(value or "null")
        elif field.is_repeated:
            fields[field.json_name] = [_plain(item) for item in value]
        else:
            fields[field.json_name] = _plain(value)
    return fields


def _plain(value: object) -> object:
    return document(value) if isinstance(value, Message) else value


def confirm(as_json: bool, sentence: str, **facts: object) -> None:
    if as_json:
        output.print_json({"ok": True, **facts})
    else:
        print(inert(sentence))


def report_outages(outages: Iterable[pb.Outage]) -> None:
    for outage in outages:
        warn(f"{outage.gateway}: {outage.problem}")


def when(milliseconds: int) -> str:
    moment = time.localtime(milliseconds / 1000)
    return time.strftime("%Y-%m-%d %H:%M:%S", moment) if milliseconds else "-"


def one_line(text: str) -> str:
    """Line breaks are spelled out: in a command they separate two commands."""
    return inert(text).replace("\n", "\\n")


def _speaker(message: pb.ChatMessage) -> str:
    """Our word comes before the sender's name, which anyone can choose."""
    if message.role != "user":
        return message.role
    return f"{'owner' if message.sender_is_owner else 'guest'} {message.sender}".strip()


def message_text(message: pb.ChatMessage, where: str = "") -> str:
    """A heading at the margin, and everything that the sender wrote indented below it."""
    heading = (when(message.timestamp_ms), where, message.id, _speaker(message))
    lines = inert(message.text).splitlines()
    for index, file in enumerate(message.attachments):
        about = " ".join(filter(None, (file.content_type or file.kind, file.name)))
        lines.append(one_line(f"[attachment {index}: {about}]"))
    return "\n    ".join([one_line("  ".join(filter(None, heading))), *lines])


def event_text(event: pb.Event) -> str:
    where = f"{event.session_key or '-'}  {event.gateway}"
    if event.HasField("message"):
        return message_text(event.message, where)
    approval = event.approval
    state = f"{approval.kind} approval: {approval.decision or 'open'}"
    moment = int(time.time() * 1000) if approval.decision else approval.created_at_ms
    heading = "  ".join((when(moment), where, approval.id, state))
    return f"{one_line(heading)}\n    {one_line(approval.summary)}"
