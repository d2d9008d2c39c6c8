"""Conversations and open approvals as MCP resources."""

from urllib.parse import quote, unquote

from clawspan_bridge.chat import conversations, messages, permissions
from clawspan_bridge.events.entry import APPROVAL_TYPES, MESSAGE, Entry, without_nulls
from clawspan_bridge.view import View
from clawspan_common.errors import NotFound
from clawspan_common.mcp.jsonrpc import Json, encode

CONVERSATIONS, APPROVALS = "clawspan://conversations", "clawspan://approvals"
JSON_TYPE = "application/json"
MESSAGES_SHOWN = 20
TEMPLATE = {
    "uriTemplate": CONVERSATIONS + "/{gateway}/{session_key}",
    "name": "conversation",
    "description": f"The last {MESSAGES_SHOWN} messages of a conversation.",
    "mimeType": JSON_TYPE,
}
_FIXED = {CONVERSATIONS: "The most recent conversations.", APPROVALS: "The open approvals."}


def uri_of(gateway: str, session_key: str) -> str:
    return f"{CONVERSATIONS}/{gateway}/{quote(session_key, safe='')}"


def canonical(uri: str) -> str:
    """Clients differ on whether they escape the colons of a session key."""
    gateway, _, key = uri.removeprefix(f"{CONVERSATIONS}/").partition("/")
    return uri_of(gateway, unquote(key)) if uri.startswith(f"{CONVERSATIONS}/") else uri


def changed_by(entry: Entry, gateway: str) -> tuple[str, ...]:
    if entry.facts.type == MESSAGE:
        return CONVERSATIONS, uri_of(gateway, entry.facts.session)
    return (APPROVALS,) if entry.facts.type in APPROVAL_TYPES else ()


async def listing(view: View, cursor: str) -> Json:
    fixed = [
        {"uri": uri, "name": uri.rpartition("/")[2], "description": text, "mimeType": JSON_TYPE}
        for uri, text in _FIXED.items()
        if not cursor and not (uri == APPROVALS and view.policy.no_approvals)
    ]
    query = conversations.Query(limit=100, page_token=cursor, titles=False, previews=False)
    page = await conversations.listing(view, query)
    found = [
        {
            "uri": uri_of(conversation["gateway"], conversation["sessionKey"]),
            "name": conversation["sessionKey"],
            "title": conversation.get("label")
            or conversation.get("displayName")
            or conversation["to"],
            "mimeType": JSON_TYPE,
        }
        for conversation in page["conversations"]
    ]
    more = {"nextCursor": page["next_page_token"]} if "next_page_token" in page else {}
    return {"resources": fixed + found, **more}


async def read(view: View, uri: str) -> Json:
    if uri == CONVERSATIONS:
        content = await conversations.listing(view, conversations.Query())
    elif uri == APPROVALS and not view.policy.no_approvals:
        content = without_nulls(await permissions.list_open(view))
    elif uri.startswith(f"{CONVERSATIONS}/"):
        gateway, _, key = uri.removeprefix(f"{CONVERSATIONS}/").partition("/")
        content = await messages.read(view, unquote(key), MESSAGES_SHOWN, gateway=gateway)
    else:
        raise NotFound(f"There is no resource {uri}. List the resources for their URIs.")
    return {"contents": [{"uri": uri, "mimeType": JSON_TYPE, "text": encode(content).decode()}]}
