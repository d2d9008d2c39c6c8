"""Sending, editing, reacting and deleting, each once per idempotency key."""

import base64
import re
from collections.abc import Callable
from typing import Literal

from clawspan_cli.simulated.methods.table import method
from clawspan_cli.simulated.sessions import MIRROR, Route, said
from clawspan_cli.simulated.state import State
from clawspan_cli.simulated.wire import WRITE, Json, Link, Name, Params, Refusal, now_ms, parse

KEY_LIFE_MS, KEYS_KEPT = 300_000, 1000
_TARGET = re.compile(r"(?:[a-z]+:)?(?:group:)?(-?\d+)(?::topic:(\d+))?")
_FILE_KINDS = {"image": "photo", "audio": "audio", "video": "video"}


def _once(state: State, name: str, key: str, act: Callable[[], Json]) -> Json:
    """A known key gets its first answer, whatever the request now says."""
    when, answer = state.answered.get((name, key), (0, {}))
    if now_ms() - when > KEY_LIFE_MS:
        answer = act()
        state.answered[name, key] = now_ms(), answer
        if len(state.answered) > KEYS_KEPT:
            del state.answered[next(iter(state.answered))]
    return answer


def _route(to: object, thread: str, channel: str, account: str) -> Route:
    target = _TARGET.fullmatch(str(to))
    if not target:
        raise Refusal(f"unknown target {to!r}")
    topic = thread if thread.isdecimal() else target[2]
    return Route(int(target[1]), int(topic) if topic else None, channel, account)


class Send(Params):
    to: Name
    idempotency_key: Name
    message: str = ""
    channel: str = "telegram"
    account_id: str = "default"
    thread_id: str = ""
    session_key: str = ""
    agent_id: str = ""
    reply_to_id: str = ""
    buffer: str = ""
    filename: str = "attachment"
    content_type: str = "application/octet-stream"
    force_document: bool = False
    silent: bool = False


@method("send", WRITE)
def send(state: State, link: Link, params: Send) -> Json:
    return _once(state, "send", params.idempotency_key, lambda: _deliver(state, params, {}))


def _deliver(state: State, params: Send, extras: Json) -> Json:
    text, channel = params.message.strip(), state.channel
    if not text and not params.buffer:
        raise Refusal("invalid send params: text or media is required")
    route = _route(params.to, params.thread_id, params.channel, params.account_id)
    if channel.refusal or text == "NO_REPLY":
        raise Refusal(channel.refusal or "No delivery result", "UNAVAILABLE")
    if params.reply_to_id.isdecimal():
        extras = extras | {"reply_to_message_id": int(params.reply_to_id)}
    if params.buffer:
        kind = _FILE_KINDS.get(params.content_type.partition("/")[0], "document")
        kind = "document" if params.force_document else kind
        message_id = channel.send_file(route, kind, _upload(params), text, **extras)
        text = f"{text}\n{params.filename}".strip()
    else:
        message_id = channel.send_text(route, text, **extras)
    session = state.session(params.session_key or route.session_key, route)
    state.append(session, said(text, model=MIRROR, key=params.idempotency_key))
    return {"runId": params.idempotency_key, "messageId": str(message_id), "channel": route.channel}


def _upload(params: Send) -> Json:
    try:
        size = len(base64.b64decode(params.buffer, validate=True))
    except ValueError:
        raise Refusal("buffer is not base64") from None
    return {"filename": params.filename, "size": size, "base64": params.buffer}


class Action(Params):
    channel: Name
    action: Name
    params: Json
    idempotency_key: Name
    account_id: str = "default"
    session_key: str = ""
    agent_id: str = ""
    conversation_read_origin: Literal["direct-operator"] | None = None


@method("message.action", WRITE)
def act(state: State, link: Link, params: Action) -> Json:
    return _once(state, "message.action", params.idempotency_key, lambda: _act(state, params))


def _send_with_buttons(state: State, params: Action) -> Json:
    arguments = dict(params.params)
    blocks = arguments.pop("presentation", {}).get("blocks", [])
    rows = [
        [{"text": button["label"], "url": button["action"]["url"]} for button in block["buttons"]]
        for block in blocks
        if block["type"] == "buttons"
    ]
    arguments["replyToId"] = arguments.pop("replyTo", "")
    arguments["threadId"] = str(arguments.get("threadId", ""))
    arguments |= {"channel": params.channel, "accountId": params.account_id}
    arguments |= {"sessionKey": params.session_key, "idempotencyKey": params.idempotency_key}
    markup = {"reply_markup": {"inline_keyboard": rows}} if rows else {}
    sent = _deliver(state, parse("message.action", arguments, Send), markup)
    return {"ok": True, "messageId": sent["messageId"]}


def _act(state: State, params: Action) -> Json:
    action, arguments, channel = params.action, params.params, state.channel
    if action == "send":
        return _send_with_buttons(state, params)
    if action not in ("react", "edit", "delete"):
        raise Refusal(f"channel {params.channel} does not support action {action}")
    route = _route(arguments.get("to"), "", params.channel, params.account_id)
    message_id, refusal = str(arguments.get("messageId")), channel.refusal
    if not params.conversation_read_origin:
        refusal = "the action needs a trusted conversation"
    elif not message_id.isdecimal():
        refusal = "messageId must be a positive integer"
    if refusal and action == "react":
        return {"ok": False, "reason": "error", "hint": refusal}
    if refusal:
        raise Refusal(refusal, "UNAVAILABLE")
    target = {"chat_id": str(route.chat_id), "message_id": int(message_id)}
    if action == "delete":
        channel.outbox.record("deleteMessage", target, True)
        return {"ok": True, "deleted": True}
    if action == "edit":
        edited = target | {"text": arguments.get("message")}
        channel.outbox.record("editMessageText", edited, {"message_id": int(message_id)})
        return {"ok": True, "messageId": message_id, "chatId": str(route.chat_id)}
    emoji, remove = arguments.get("emoji"), arguments.get("remove")
    reaction = [] if remove else [{"type": "emoji", "emoji": emoji}]
    channel.outbox.record("setMessageReaction", target | {"reaction": reaction}, True)
    return {"ok": True, "removed": True} if remove else {"ok": True, "added": emoji}
