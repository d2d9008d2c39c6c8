"""Reads a transcript in its display form, without the cuts that this form makes."""

from itertools import groupby

from clawspan_bridge import transcript
from clawspan_bridge.gateway.connection import Connection, Unanswered
from clawspan_bridge.transcript import History
from clawspan_common.errors import ClawspanError
from clawspan_common.mcp.jsonrpc import Json

#: The most that `chat.history` allows. By default it cuts a text at 8,000 characters.
MAX_CHARS, MAX_PAGE = 500_000, 1000


async def page(connection: Connection, session_key: str, params: Json) -> History:
    asked = {"sessionKey": session_key, "maxChars": MAX_CHARS} | params
    found = await connection.call_as(History, "chat.history", asked)
    parts = groupby(found.messages, lambda shown: transcript.id_of(shown) or id(shown))
    found.messages = [await whole(connection, session_key, _joined([*same])) for _, same in parts]
    return found


def _joined(parts: list[Json]) -> Json:
    """The history shows an agent's commentary and its answer as two messages with one id."""
    if len(parts) == 1:
        return parts[0]
    joined = parts[-1] | {"content": [block for part in parts for block in part["content"]]}
    if any(transcript.meta_of(part).get("truncated") for part in parts):
        joined[transcript.META] = transcript.meta_of(joined) | {"truncated": True}
    return joined


async def message(connection: Connection, session_key: str, message_id: str) -> Json | None:
    params = {"sessionKey": session_key, "messageId": message_id}
    found: Json | None = (await connection.call("chat.message.get", params)).get("message")
    return found


async def whole(connection: Connection, session_key: str, shown: Json) -> Json:
    """An event cuts a long text, and a page has only a placeholder for a message over 128 KiB.

    If the Gateway will not give the rest, the message stays as it is, marked as truncated.
    """
    if not transcript.meta_of(shown).get("truncated"):
        return shown
    try:
        return await message(connection, session_key, transcript.id_of(shown)) or shown
    except Unanswered:
        raise
    except ClawspanError:
        return shown
