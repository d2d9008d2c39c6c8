"""The tools' JSON schemas, kept short since a model reads them in every conversation."""

from typing import Any

import msgspec

from clawspan_common.mcp.jsonrpc import Json


def input_schema(shape: type) -> Json:
    """msgspec's schema with its references inlined, which not every client follows."""
    (root,), components = msgspec.json.schema_components([shape], ref_template="{name}")

    def tidy(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        node = components[node["$ref"]] if "$ref" in node else node
        kept = {k: v for k, v in node.items() if k != "title" and v not in ("", [])}
        if "enum" in kept:
            kept["type"] = "string"
        if "properties" in kept:
            kept["properties"] = {name: tidy(each) for name, each in node["properties"].items()}
        return kept | ({"items": tidy(kept["items"])} if "items" in kept else {})

    schema: Json = tidy(root)
    return schema


def shape(*required: str, **properties: Json) -> Json:
    needs = {"required": list(required)} if required else {}
    return {"type": "object", "properties": properties, **needs}


def list_of(item: Json) -> Json:
    return {"type": "array", "items": item}


TEXT, NUMBER, FLAG, OBJECT = ({"type": t} for t in ("string", "integer", "boolean", "object"))
UNAVAILABLE = list_of(shape(gateway=TEXT, problem=TEXT))
CONVERSATION = shape(
    "sessionKey", "channel", "to", gateway=TEXT, sessionKey=TEXT, channel=TEXT, to=TEXT
)
EVENT = shape(
    "cursor", "type", cursor=NUMBER, type=TEXT, sessionKey=TEXT, messageId=TEXT, text=TEXT
)
GAP = shape(requested_after_cursor=NUMBER, oldest_available_cursor=NUMBER, causes=list_of(TEXT))

CONVERSATIONS = shape(
    "conversations",
    conversations=list_of(CONVERSATION),
    next_page_token=TEXT,
    unavailable=UNAVAILABLE,
)
ONE_CONVERSATION = shape("conversation", conversation=CONVERSATION)
MESSAGES = shape("messages", messages=list_of(OBJECT), next_before=TEXT)
MATCHES = shape(
    "matches", matches=list_of(shape(sessionKey=TEXT, messageId=TEXT, snippet=TEXT)), truncated=FLAG
)
ATTACHMENTS = shape("attachments", "message", attachments=list_of(OBJECT), message=OBJECT)
FILE = shape("name", "content_type", "size", name=TEXT, content_type=TEXT, size=NUMBER)
EVENTS = shape(
    "events",
    "next_cursor",
    events=list_of(EVENT),
    next_cursor=NUMBER,
    gap=GAP,
    unavailable=UNAVAILABLE,
)
ONE_EVENT = shape("event", event={"anyOf": [EVENT, {"type": "null"}]}, next_cursor=NUMBER, gap=GAP)
APPROVALS = shape(
    "approvals",
    approvals=list_of(shape(kind=TEXT, id=TEXT, request=OBJECT)),
    unavailable=UNAVAILABLE,
)
RESULT = shape("result", result=OBJECT)
