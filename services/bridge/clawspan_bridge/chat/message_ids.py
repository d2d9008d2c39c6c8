"""A message has a transcript id and, in its channel, another. Callers may give either."""

from typing import NamedTuple

from clawspan_bridge import transcript
from clawspan_bridge.chat import messages
from clawspan_bridge.chat.conversations import Place
from clawspan_bridge.chat.ledger import Ledger
from clawspan_bridge.gateway import history
from clawspan_common.errors import FailedPrecondition, InvalidArgument
from clawspan_common.mcp.jsonrpc import Json


class ChannelId(NamedTuple):
    value: str
    ours: bool


def mirror_key(message: Json) -> str:
    """The idempotency key with which the message was sent."""
    return str(message.get("idempotencyKey") or transcript.meta_of(message).get("idempotencyKey"))


async def find(ledger: Ledger, place: Place, message_id: str) -> Json:
    """The transcript's message."""
    if not message_id.strip():
        raise InvalidArgument("The message id is empty. Read the conversation for the ids.")
    found = await history.message(place.connection, place.row.key, message_id)
    if not found and (key := await ledger.key_of(place, message_id)):
        found = await messages.newest(place, lambda message: mirror_key(message) == key)
    found = found or await messages.newest(
        place, lambda m: transcript.channel_id_of(m) == message_id and place.row.leads_back_to(m)
    )
    if not found:
        raise messages.message_not_found(message_id)
    return found


async def channel_id(ledger: Ledger, place: Place, message_id: str) -> ChannelId:
    """The id by which the chat that the session now leads to knows the message."""
    if await ledger.key_of(place, message_id):
        return ChannelId(message_id, ours=True)
    message = await find(ledger, place, message_id)
    if inbound := transcript.channel_id_of(message):
        if not place.row.leads_back_to(message):
            raise FailedPrecondition(
                f"Message {message_id} came from another chat than the one that {place.row.key} "
                "leads to now, where its id means another message."
            )
        return ChannelId(inbound, ours=False)
    if sent := await ledger.channel_id(place, mirror_key(message)):
        return ChannelId(sent, ours=True)
    raise FailedPrecondition(
        f"Message {message_id} has no id in the channel: OpenClaw keeps none for its agent's own "
        "replies. Only inbound messages, and those sent through clawspan, can be acted on.",
        reason="NO_CHANNEL_ID",
    )
