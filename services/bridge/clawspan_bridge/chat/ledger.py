"""What we meant to send and what came of it, so that nothing is sent twice."""

import hashlib

from clawspan_bridge.chat.conversations import Place
from clawspan_bridge.records import Stamped, decoded, patiently
from clawspan_common.errors import Conflict
from clawspan_common.mcp.jsonrpc import Json, encode
from clawspan_common.store.interface import Records

#: For this long an idempotency key holds, and a message can be edited or deleted.
KEPT_SECONDS = 30 * 86_400
KEY_PREFIX = "clawspan-"


class Intent(Stamped):
    #: Of the content and its target.
    digest: str
    #: The Gateway's `bootId` and our clock when it first left. No boot id: it was refused.
    boot_id: str
    at: int
    #: The Gateway remembers a refusal under its key, so the next attempt needs another.
    attempt: int = 0
    result: Json | None = None


class _Sent(Stamped):
    #: The idempotency key that the Gateway got, which its mirror in the transcript has.
    gateway_key: str


def digest(*parts: object) -> str:
    return hashlib.sha256(encode(parts)).hexdigest()[:32]


class Ledger:
    def __init__(self, records: Records) -> None:
        self._records = records

    async def intent(self, name: str) -> tuple[Intent, int] | None:
        """With its revision."""
        record = await patiently(lambda: self._records.get(f"send:{name}"))
        return (decoded(record, Intent), record.revision) if record else None

    async def save(self, name: str, intent: Intent, expected: int | None = None) -> bool:
        """False if someone else has changed it since the revision `expected`."""
        try:
            await patiently(
                lambda: self._records.put(
                    f"send:{name}",
                    encode(intent),
                    expected=expected,
                    ttl=KEPT_SECONDS,
                    durable=True,
                )
            )
        except Conflict:
            return False
        return True

    async def note_sent(self, place: Place, channel_id: str, gateway_key: str) -> None:
        value = encode(_Sent(gateway_key=gateway_key))
        await patiently(
            lambda: self._records.put(_sent(place, channel_id), value, ttl=KEPT_SECONDS)
        )

    async def key_of(self, place: Place, channel_id: str) -> str:
        """The Gateway's key for a message that we sent to this chat; empty for any other."""
        record = await patiently(lambda: self._records.get(_sent(place, channel_id)))
        return decoded(record, _Sent).gateway_key if record else ""

    async def channel_id(self, place: Place, gateway_key: str) -> str:
        """The channel's id of the message that we sent to this chat with a key, if we know it."""
        if not gateway_key.startswith(KEY_PREFIX):
            return ""
        found = await self.intent(gateway_key.split("-")[1])
        channel_id = str((found[0].result or {}).get("messageId") or "") if found else ""
        return channel_id if await self.key_of(place, channel_id) == gateway_key else ""


def gateway_key(name: str, intent: Intent) -> str:
    return f"{KEY_PREFIX}{name}-{intent.attempt}"


def _sent(place: Place, channel_id: str) -> str:
    """A channel's ids count within a chat, and a session's route can move to another."""
    return f"sent:{digest(place.gateway.log, place.row.key, place.row.route(), channel_id)}"
