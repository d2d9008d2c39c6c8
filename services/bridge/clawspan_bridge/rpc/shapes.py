"""The core's results, which have OpenClaw's JSON shapes, as protobuf messages."""

from clawspan.v1 import bridge_pb2 as pb
from clawspan_bridge import transcript
from clawspan_bridge.chat.permissions import shown
from clawspan_bridge.events.approvals import session_of, summary_of
from clawspan_bridge.events.entry import MESSAGE, Entry
from clawspan_common.mcp.jsonrpc import Json, encode


def conversation(found: Json) -> pb.Conversation:
    return pb.Conversation(
        gateway=found["gateway"],
        session_key=found["sessionKey"],
        channel=found["channel"],
        to=found["to"],
        account_id=found.get("accountId", ""),
        thread_id=str(found.get("threadId", "")),
        label=found.get("label", ""),
        display_name=found.get("displayName", ""),
        derived_title=found.get("derivedTitle", ""),
        last_message_preview=found.get("lastMessagePreview", ""),
        updated_at_ms=int(found["updatedAt"] or 0),
    )


def message(found: Json) -> pb.ChatMessage:
    return pb.ChatMessage(
        id=transcript.id_of(found),
        channel_message_id=transcript.channel_id_of(found),
        role=found.get("role", ""),
        text=transcript.text_of(found),
        sender=transcript.sender_of(found),
        sender_is_owner=transcript.is_from_owner(found),
        timestamp_ms=transcript.written_at(found),
        attachments=[
            pb.AttachmentInfo(kind=file.kind, content_type=file.content_type, name=file.name)
            for file in transcript.files_of(found)
        ],
        raw_json=encode(found).decode(),
    )


def match(found: Json) -> pb.SearchMessagesResponse.Match:
    return pb.SearchMessagesResponse.Match(
        gateway=found["gateway"],
        session_key=found.get("sessionKey", ""),
        message_id=found.get("messageId", ""),
        role=found.get("role", ""),
        timestamp_ms=int(found.get("timestamp") or 0),
        snippet=found.get("snippet", ""),
    )


def approval(found: Json) -> pb.Approval:
    return pb.Approval(
        gateway=found["gateway"],
        kind=found["kind"],
        id=found["id"],
        session_key=session_of(found),
        summary=summary_of(found),
        allowed_decisions=found["request"].get("allowedDecisions"),
        created_at_ms=int(found["createdAtMs"] or 0),
        expires_at_ms=int(found["expiresAtMs"] or 0),
        request_json=encode(found["request"]).decode(),
    )


def event(gateway: str, entry: Entry) -> pb.Event:
    facts, raw = entry.facts, entry.body()["raw"]
    made = pb.Event(
        cursor=entry.cursor,
        gateway=gateway,
        type=facts.type,
        session_key=facts.session,
        channel=facts.channel,
    )
    if facts.type == MESSAGE:
        made.message.CopyFrom(message(raw["message"]))
        made.message.sender_is_owner = raw.get("senderIsOwner", False)
    else:
        made.approval.CopyFrom(approval(shown(gateway, raw)))
        made.approval.decision = raw.get("decision") or ""
    return made


def outages(result: Json) -> list[pb.Outage]:
    return [pb.Outage(**outage) for outage in result.get("unavailable", ())]
