"""Reacting to, editing and deleting a message."""

from typing import NamedTuple

from clawspan_bridge.chat import outgoing
from clawspan_bridge.chat.conversations import Place, locate
from clawspan_bridge.chat.ledger import KEPT_SECONDS, KEY_PREFIX, Ledger, digest
from clawspan_bridge.chat.message_ids import channel_id
from clawspan_bridge.view import View
from clawspan_common.errors import FailedPrecondition, InvalidArgument, PermissionDenied
from clawspan_common.mcp.jsonrpc import Json
from clawspan_common.rpc.access import Scope


class Target(NamedTuple):
    session_key: str
    message_id: str
    #: Names the request, so that the Gateway carries out a repeat of it only once.
    key: str
    gateway: str = ""


async def react(view: View, target: Target, emoji: str, *, remove: bool = False) -> Json:
    if not emoji.strip():
        raise InvalidArgument("The emoji is empty. Give one, also to remove it.")
    return await _act(
        view, target, "react", {"emoji": emoji, **({"remove": True} if remove else {})}
    )


async def edit(view: View, target: Target, text: str) -> Json:
    return await _act(view, target, "edit", {"message": outgoing.checked_text(text)})


async def delete(view: View, target: Target) -> Json:
    return await _act(view, target, "delete", {})


async def send_with_button(place: Place, part: Json, action: outgoing.Action, key: str) -> Json:
    """`send` takes no buttons, but the action of that name does."""
    params = {"replyTo" if name == "replyToId" else name: value for name, value in part.items()}
    outcome = await _call(place, "send", params | {"presentation": outgoing.button(action)}, key)
    sent = {"messageId": str(outcome["messageId"])} if "messageId" in outcome else {}
    return {"runId": key, **sent, "channel": place.route()["channel"]}


async def _act(view: View, target: Target, action: str, params: Json) -> Json:
    view.caller.require(Scope.SEND)
    with view.bridge.audit.action(view.caller, f"message.{action}", target.session_key) as audited:
        place = await locate(view, target.session_key, target.gateway)
        audited.target = place.label
        message = await channel_id(Ledger(view.bridge.records), place, target.message_id)
        if action != "react" and not message.ours:
            raise PermissionDenied(
                f"Message {target.message_id} is someone else's. Only what was sent through "
                f"clawspan in the last {KEPT_SECONDS // 86_400} days can be edited or deleted.",
                reason="NOT_OUR_MESSAGE",
            )
        key = KEY_PREFIX + digest(view.caller.name, target.key)
        result = await _call(place, action, params | {"messageId": message.value}, key)
        return {"gateway": place.gateway.name, "result": result}


async def _call(place: Place, action: str, params: Json, key: str) -> Json:
    route = place.route()
    outcome: Json = await place.connection.call(
        "message.action",
        {
            "channel": route["channel"],
            "accountId": route.get("accountId"),
            "action": action,
            "sessionKey": place.row.key,
            "idempotencyKey": key,
            "conversationReadOrigin": "direct-operator",
            "params": {"to": route["to"], **params},
        },
    )
    if outcome.get("ok") is False:  # The Gateway wraps a channel's refusal in a success.
        said = (outcome.get(name) for name in ("error", "warning", "reason", "hint"))
        cause = "; ".join(str(words) for words in said if words) or "it gave no reason"
        raise FailedPrecondition(
            f"{route['channel']} refused to {action}: {cause}", reason="CHANNEL_REFUSED"
        )
    return outcome
