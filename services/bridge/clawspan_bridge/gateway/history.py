"""Reads a transcript in its display form, without the cuts that this form makes."""

from clawspan_bridge import transcript
from clawspan_bridge.gateway.connection import Connection
from clawspan_bridge.transcript import History
from clawspan_common.mcp.jsonrpc import Json

#: The most that `chat.history` allows. By default it cuts a text at 8,000 characters.
MAX_CHARS, MAX_PAGE = 500_000, 1000


async def page(connection: Connection, session_key: str, params: Json) -> History:
    asked = {"sessionKey": session_key, "maxChars": MAX_CHARS} | params
    found = await connection.call_as(History, "chat.history", asked)
    found.messages = [await whole(connection, session_key, shown) for shown in found.messages]
    return found


async def message(connection: Connection, session_key: str, message_id: str) -> Json | None:
    params = {"sessionKey": session_key, "messageId": message_id}
    found: Json | None = (await connection.call("chat.message.get", params)).get("message")
    return found


async def whole(connection: Connection, session_key: str, shown: Json) -> Json:
    """An event cuts a long text, and a page has only a placeholder for a message over 128 KiB."""
    if not transcript.meta_of(shown).get("truncated"):
        return shown
    return await message(connection, session_key, transcript.id_of(shown)) or shown
