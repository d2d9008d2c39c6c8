"""Sends a message once, through restarts of ours and of the Gateway.

The intent is stored before anything leaves. The Gateway forgets an idempotency key after five
minutes or a restart, so an unanswered send is repeated only before either; otherwise its mirror in
the transcript decides, or the outcome is reported as unknown.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import NamedTuple

from msgspec.structs import replace

from clawspan_bridge import transcript
from clawspan_bridge.chat import actions, messages, outgoing
from clawspan_bridge.chat.conversations import Place, locate
from clawspan_bridge.chat.ledger import Intent, Ledger, digest, gateway_key
from clawspan_bridge.chat.message_ids import channel_id, mirror_key
from clawspan_bridge.chat.outgoing import Action, File
from clawspan_bridge.events.entry import now_ms
from clawspan_bridge.gateway.connection import Unanswered
from clawspan_bridge.gateway.protocol import State
from clawspan_bridge.view import View
from clawspan_common.errors import (
    ClawspanError,
    FailedPrecondition,
    InvalidArgument,
    OutcomeUnknown,
    Unavailable,
)
from clawspan_common.mcp.jsonrpc import Json
from clawspan_common.rpc.access import Scope
from clawspan_common.store.interface import ABSENT

log = logging.getLogger(__name__)

#: Safely inside the five minutes for which the Gateway knows a key.
KEY_LIFETIME_MS = 240_000
#: How long a send that lost its answer waits for the Gateway to come back.
RECONNECT_PATIENCE, RECONNECT_CHECK = 30.0, 0.1
#: Allows for the two clocks' difference when looking for a mirror.
MIRROR_SLACK_MS = 60_000
BUTTON_CHANNELS = ("telegram", "discord", "slack")


class Draft(NamedTuple):
    session_key: str
    text: str
    #: The same key sends nothing a second time.
    key: str
    gateway: str = ""
    reply_to: str = ""
    files: Sequence[File] = ()
    action: Action | None = None
    #: The operator chose this chat, so the allow-lists for the model do not apply.
    for_owner: bool = False


async def send(view: View, draft: Draft) -> Json:
    view.caller.require(Scope.SEND)
    return await view.bridge.to_the_end(_send(view, draft))


async def _send(view: View, draft: Draft) -> Json:
    with view.bridge.audit.action(view.caller, "message.send", draft.session_key) as audited:
        parts, ledger = outgoing.parts(draft.text, draft.files), Ledger(view.bridge.records)
        names = [digest(view.caller.name, draft.key, index) for index in range(len(parts))]
        try:
            place = await locate(view, draft.session_key, draft.gateway, anywhere=draft.for_owner)
        except (Unavailable, FailedPrecondition) as error:
            if (earlier := await ledger.intent(names[0])) and earlier[0].boot_id:
                raise _unknown(error.message) from error
            raise
        audited.target = place.label
        if draft.for_owner and place.row.gathers_channels():
            await _require_owners_route(place)
        content = digest(place.gateway.log, place.row.key, parts, draft.reply_to)
        if draft.reply_to:
            parts[0]["replyToId"] = (await channel_id(ledger, place, draft.reply_to)).value
        results: list[Json] = []
        for name, part in zip(names, parts, strict=True):
            try:
                delivery = _Delivery(ledger, place, name, content)
                results.append(await delivery.once(part, None if results else draft.action))
            except ClawspanError as error:
                if results:
                    error.message = f"The first {len(results)} were sent. {error.message}"
                raise
        several = {"results": results} if len(results) > 1 else {}
        return {"gateway": place.gateway.name, "result": results[0], **several}


async def _require_owners_route(place: Place) -> None:
    """A session that gathers direct chats leads to whoever wrote last."""
    last = await messages.newest(place, transcript.came_by_a_channel)
    if not (last and transcript.is_from_owner(last) and place.row.leads_back_to(last)):
        raise FailedPrecondition(
            "That session gathers every direct chat, and the last to write was not the owner. "
            "Write to the agent, or name a chat that has a session of its own."
        )


def _unknown(cause: str) -> OutcomeUnknown:
    return OutcomeUnknown(
        f"It is unknown whether the message went out. {cause} Read the conversation before you "
        "send it again.",
        reason="OUTCOME_UNKNOWN",
    )


class _Delivery:
    """One message on its way."""

    def __init__(self, ledger: Ledger, place: Place, name: str, content: str) -> None:
        self._ledger, self._place = ledger, place
        self._name, self._content = name, content
        #: An earlier call with our key may have sent it.
        self._repeating = False

    async def once(self, part: Json, action: Action | None) -> Json:
        self._place.route()
        intent = await self._declare()
        deadline = time.monotonic() + RECONNECT_PATIENCE
        while intent.result is None:
            young = 0 <= now_ms() - intent.at < KEY_LIFETIME_MS
            try:
                if young and intent.boot_id == self._place.connection.boot_id:
                    result = await self._call(part, action, intent)
                else:
                    result = await self._from_mirror(intent, "The Gateway did not answer.")
            except Unanswered:
                self._repeating = True
                await self._reconnect(deadline)
            else:
                intent = replace(intent, result=result)
                await self._record(intent)
        return intent.result

    async def _declare(self) -> Intent:
        """Our intent, or that of an earlier call with this key."""
        while True:
            earlier, revision = await self._ledger.intent(self._name) or (None, ABSENT)
            if earlier and earlier.boot_id:
                if earlier.digest != self._content:
                    raise InvalidArgument(
                        "This idempotency key was used for another message. Use a new key.",
                        reason="IDEMPOTENCY_KEY_REUSED",
                    )
                self._repeating = True
                return earlier
            intent = Intent(
                digest=self._content,
                boot_id=self._place.connection.boot_id,
                at=now_ms(),
                attempt=earlier.attempt + 1 if earlier else 0,
            )
            if await self._ledger.save(self._name, intent, revision):
                return intent

    async def _call(self, part: Json, action: Action | None, intent: Intent) -> Json:
        key, route = gateway_key(self._name, intent), self._place.route()
        if "threadId" in route:
            part = part | {"threadId": str(route["threadId"])}
        try:
            if action and route["channel"] in BUTTON_CHANNELS and "buffer" not in part:
                with suppress(InvalidArgument):  # It has no buttons here, and has sent nothing.
                    return await actions.send_with_button(self._place, part, action, key)
            params = route | (outgoing.with_link(part, action) if action else part)
            params |= {"sessionKey": self._place.row.key, "idempotencyKey": key}
            approvals = self._place.gateway.source.follower.approvals
            async with approvals.paused() if approvals and "buffer" in part else nullcontext():
                result: Json = await self._place.connection.call("send", params)
        except Unanswered:
            raise
        except ClawspanError as error:
            if error.reason == "OUTBOUND_DELIVERY_QUEUED":
                raise _unknown(f"{error.message}, and will try again by itself.") from error
            if "partial" in error.details:
                raise _unknown(f"{error.message}, after a part of it was delivered.") from error
            if self._repeating:  # This refusal says nothing of the earlier call.
                return await self._from_mirror(intent, f"{error.message}.")
            await self._ledger.save(self._name, replace(intent, boot_id=""))
            raise
        return result

    async def _from_mirror(self, intent: Intent, cause: str) -> Json:
        key, since = gateway_key(self._name, intent), intent.at + self._place.connection.skew
        if await messages.newest(
            self._place, lambda m: mirror_key(m) == key, since - MIRROR_SLACK_MS
        ):
            return {"runId": key, "channel": self._place.route()["channel"]}
        raise _unknown(f"{cause} Its transcript does not show the message.")

    async def _reconnect(self, deadline: float) -> None:
        gateway = self._place.gateway
        while (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(left, RECONNECT_CHECK))
            if gateway.source.link.state is State.CONNECTED:
                self._place = self._place._replace(connection=await gateway.connection())
                return
        raise _unknown("The Gateway went away before it answered.")

    async def _record(self, intent: Intent) -> None:
        """The message is out, so failing to note that must not read as a failed send."""
        try:
            if sent := (intent.result or {}).get("messageId"):
                await self._ledger.note_sent(
                    self._place, str(sent), gateway_key(self._name, intent)
                )
            await self._ledger.save(self._name, intent)
        except ClawspanError as error:
            log.warning("a sent message could not be noted: %s", error.message)
