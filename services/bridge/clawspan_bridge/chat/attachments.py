"""What is attached to a message, and its bytes."""

import base64
import binascii
import mimetypes

from clawspan_bridge import transcript
from clawspan_bridge.chat import messages, outgoing
from clawspan_bridge.chat.conversations import Place, locate
from clawspan_bridge.chat.ledger import Ledger
from clawspan_bridge.chat.message_ids import find
from clawspan_bridge.chat.outgoing import File
from clawspan_bridge.gateway import media
from clawspan_bridge.view import View
from clawspan_common.errors import NotFound
from clawspan_common.mcp.jsonrpc import Json

FIRST_LOOK = 20


async def fetch(view: View, session_key: str, message_id: str, gateway: str = "") -> Json:
    place = await locate(view, session_key, gateway)
    message = await _allowed_message(view, place, message_id)
    parts = transcript.non_text_parts(message)
    return {"gateway": place.gateway.name, "attachments": parts, "message": message}


async def download(
    view: View, session_key: str, message_id: str, index: int, gateway: str = ""
) -> File:
    place = await locate(view, session_key, gateway)
    shown = await _allowed_message(view, place, message_id)
    files = transcript.files_of(await _as_stored(place, shown))
    if not 0 <= index < len(files):
        raise NotFound(
            f"Message {message_id} has {len(files)} stored attachments, so none at index {index}. "
            "Of a file that was sent from here, OpenClaw keeps only the name.",
            reason="UNKNOWN_ATTACHMENT",
        )
    file = files[index]
    source, content_type = str(file.source.get("path") or file.source.get("url") or ""), ""
    if not (data := _inline(file.source)):
        data, content_type = await media.download(place.connection, place.row.key, source)
    name = outgoing.base_name(file.name or source)
    content_type = file.content_type or content_type or mimetypes.guess_type(name)[0] or ""
    return File(name, content_type or "application/octet-stream", data)


async def _allowed_message(view: View, place: Place, message_id: str) -> Json:
    message = await find(Ledger(view.bridge.records), place, message_id)
    if not place.allowed([message]):
        raise messages.message_not_found(message_id)
    return message


def _inline(block: Json) -> bytes:
    try:
        return base64.b64decode(block.get("data") or b"")
    except (binascii.Error, TypeError):
        return b""


async def _as_stored(place: Place, shown: Json) -> Json:
    """Only the stored form has a file's path, and it can be read only from the newest end."""
    wanted, seq = transcript.id_of(shown), transcript.meta_of(shown).get("seq", 1)
    limit = FIRST_LOOK
    while True:
        tail = await messages.stored_tail(place, limit)
        found = next((message for message in tail if transcript.id_of(message) == wanted), None)
        if found or len(tail) < limit:
            return found or shown
        limit = max(2 * limit, transcript.meta_of(tail[-1]).get("seq", 0) - seq + FIRST_LOOK)
