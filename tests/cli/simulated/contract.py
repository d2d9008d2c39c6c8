"""The wire protocol, checked alike on the simulated Gateway and on the real one.

The real one is shared and keeps its history, so each test talks in a chat of its own.
"""

import base64
import itertools
import json
import uuid

import httpx
import pytest

from tests.support.gateway_client import GatewayClient, Refused
from tests.support.stand_ins import PHOTO

_guests = itertools.count(9001)


@pytest.fixture
def client(gateway):
    with GatewayClient(gateway) as connected:
        connected.call("sessions.subscribe")
        yield connected


@pytest.fixture
def admin(gateway):
    with GatewayClient(gateway, scopes=["admin"]) as connected:
        yield connected


@pytest.fixture
def chat(client):
    """The params of `send` for a new chat, in which one message has been sent."""
    number = next(_guests)
    route = {"to": f"telegram:{number}", "channel": "telegram", "accountId": "default"}
    route["sessionKey"] = f"agent:main:telegram:direct:{number}"
    send(client, route, "first")
    return route


def send(client, chat, text, **more):
    """Returns the response and the mirror's event."""
    params = chat | {"message": text, "idempotencyKey": str(uuid.uuid4())} | more
    answer = client.call("send", **params)
    key = params["idempotencyKey"]
    return answer, client.event("session.message", lambda p: key in json.dumps(p["message"]))


def refusal(client, method, **params):
    with pytest.raises(Refused) as caught:
        client.call(method, **params)
    return caught.value


def texts(messages):
    return [message["content"][0]["text"] for message in messages]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"auth": {"token": "wrong"}}, "AUTH_TOKEN_MISMATCH"),
        ({"auth": {}}, "AUTH_TOKEN_MISSING"),
        ({"auth": {"deviceToken": "wrong"}}, "AUTH_DEVICE_TOKEN_MISMATCH"),
        ({"tamper": lambda p: p["scopes"].pop()}, "DEVICE_AUTH_SIGNATURE_INVALID"),
        ({"tamper": lambda p: p["device"].update(nonce="x")}, "DEVICE_AUTH_NONCE_MISMATCH"),
        ({"tamper": lambda p: p["device"].update(signedAt=1)}, "DEVICE_AUTH_SIGNATURE_EXPIRED"),
        ({"tamper": lambda p: p["device"].update(id="0")}, "DEVICE_AUTH_DEVICE_ID_MISMATCH"),
        ({"tamper": lambda p: p.update(minProtocol=9, maxProtocol=9)}, "PROTOCOL_MISMATCH"),
        ({"tamper": lambda p: p["client"].update(mode="operator")}, None),
    ],
)
def test_a_bad_handshake_is_refused_with_its_code(gateway, options, code):
    with pytest.raises(Refused) as caught, GatewayClient(gateway, **options):
        pass
    assert (caught.value.code, caught.value.details.get("code")) == ("INVALID_REQUEST", code)


def test_a_device_token_logs_in_alone(gateway, client):
    auth = {"deviceToken": client.hello["auth"]["deviceToken"]}
    with GatewayClient(gateway, key=client.key, auth=auth) as again:
        assert again.hello["server"]["bootId"] == client.hello["server"]["bootId"]


def test_params_and_scopes_are_strict(client):
    assert refusal(client, "sessions.list", channel="telegram").code == "INVALID_REQUEST"
    assert refusal(client, "sessions.list", search=None).code == "INVALID_REQUEST"
    assert refusal(client, "chat.history", sessionKey="k", limit=1001).code == "INVALID_REQUEST"
    for method in ("chat.inject", "config.patch", "no.such.method"):
        assert refusal(client, method).details["missingScope"] == "operator.admin"


def test_an_unknown_session_reads_as_empty(client):
    key = "agent:main:nobody"
    assert client.call("sessions.describe", key=key) == {"session": None}
    assert client.call("sessions.get", key=key) == {"messages": []}
    assert client.call("chat.history", sessionKey=key)["messages"] == []
    assert not client.call("chat.message.get", sessionKey=key, messageId="x")["ok"]


def test_an_inbound_photo_has_its_path_only_in_the_stored_form(gateway, client):
    sent = gateway.inject("look", sender=next(_guests), photo=True)
    key = sent["session_key"]
    event = client.event("session.message", lambda p: p["sessionKey"] == key)
    meta = event["message"]["__openclaw"]
    assert (event["senderIsOwner"], event["message"]["content"]) == (False, "look")
    assert meta["transport"]["messageId"] == str(sent["message_id"])
    assert meta["media"] == [{"contentType": "image/png", "kind": "image"}]
    assert 5000 < len(json.dumps(event, separators=",:")) < 8000
    (media,) = client.call("sessions.get", key=key)["messages"][0]["__openclaw"]["media"]
    url = f"{gateway.url.replace('ws', 'http', 1)}/__openclaw__/assistant-media"
    with httpx.Client(params={"source": media["path"], "sessionKey": key}, trust_env=False) as http:
        assert http.get(url).status_code == 401
        assert http.get(url, headers={"Authorization": f"Bearer {gateway.token}"}).content == PHOTO


def test_a_reused_key_returns_the_first_result_whatever_the_text(gateway, client, chat):
    answer, mirror = send(client, chat, "once")
    assert mirror["message"]["model"] == "delivery-mirror" and mirror["lastTo"] == chat["to"]
    again = client.call("send", **chat, message="other", idempotencyKey=answer["runId"])
    assert again == answer
    assert texts(client.call("sessions.get", key=chat["sessionKey"])["messages"]) == [
        "first",
        "once",
    ]
    assert (
        refusal(client, "send", **chat, message=" ", idempotencyKey="k").code == "INVALID_REQUEST"
    )


def test_a_file_leaves_its_caption_and_name_in_the_transcript(gateway, client, chat):
    file = {"buffer": base64.b64encode(PHOTO).decode(), "filename": "red.png"}
    _, mirror = send(client, chat, "caption", **file, contentType="image/png", replyToId="1")
    call = gateway.outbox("sendPhoto")[-1]["params"]
    assert (call["caption"], int(call["reply_to_message_id"])) == ("caption", 1)
    caption, name = texts([mirror["message"]])[0].split("\n")
    assert caption == "caption" and name.startswith("red")


def test_history_pages_by_offset_window_and_delta(client, chat):
    def history(**params):
        return client.call("chat.history", sessionKey=chat["sessionKey"], **params)

    cursor = history()["deltaCursor"]
    ids = [send(client, chat, text)[1]["messageId"] for text in "abcdef"]
    page = history(limit=2, offset=1)
    assert (texts(page["messages"]), page["nextOffset"]) == (["d", "e"], 3)
    assert page["hasMore"] and page["totalMessages"] == 7 and "deltaCursor" not in page
    assert not history(offset=5)["hasMore"]
    windows = [(2, 3), (2, 4), (2, 1), (5, 3), (0, 5)]
    found = [texts(history(messageId=ids[at], limit=size)["messages"]) for at, size in windows]
    assert list(map("".join, found)) == ["bcd", "bcde", "c", "def", "firstabcd"]
    assert history(messageId="unknown")["messages"] == []
    assert [event["messageId"] for event in history(cursor=cursor)["messages"]] == ids
    assert history(cursor="foreign") == {"kind": "reset"}


def test_long_text_is_cut_for_display_only(client, admin, chat):
    key = chat["sessionKey"]
    added = admin.call("chat.inject", sessionKey=key, message="word " * 2000 + "end")["messageId"]
    event = client.event("session.message", lambda p: p["messageId"] == added)
    assert event["message"]["__openclaw"]["truncated"]
    whole = client.call("chat.message.get", sessionKey=key, messageId=added)["message"]
    assert texts([whole])[0].endswith("end") and "end" not in texts([event["message"]])[0]


def test_a_page_holds_a_placeholder_for_a_message_over_128_kib(client, admin, chat):
    key, text = chat["sessionKey"], "word " * 30_000 + "end"
    added = admin.call("chat.inject", sessionKey=key, message=text)["messageId"]
    paged = client.call("chat.history", sessionKey=key, maxChars=500_000)["messages"][-1]
    assert texts([paged]) == ["[chat.history omitted: message too large]"]
    meta = paged["__openclaw"]
    assert (meta["id"], meta["truncated"], meta["reason"]) == (added, True, "oversized")
    assert "recordTimestampMs" not in meta
    whole = client.call("chat.message.get", sessionKey=key, messageId=added)["message"]
    assert texts([whole]) == [text]


def test_a_reset_voids_cursors_and_a_delete_removes_the_row(client, admin, chat):
    key = chat["sessionKey"]
    before = client.call("chat.history", sessionKey=key)
    admin.call("sessions.reset", key=key)
    client.event("sessions.changed", lambda p: p.get("reason") == "reset")
    after = client.call("chat.history", sessionKey=key)
    assert after["sessionId"] == before["sessionId"]
    assert [m["__openclaw"].get("kind") for m in after["messages"]] == ["reset"]
    delta = client.call("chat.history", sessionKey=key, cursor=before["deltaCursor"])
    assert delta == {"kind": "reset"}
    admin.call("sessions.delete", key=key)
    assert client.event("sessions.changed", lambda p: p.get("reason") == "delete")["sessionKey"]
    assert client.call("sessions.describe", key=key) == {"session": None}


def test_search_finds_whole_words(client, chat):
    _, mirror = send(client, chat, "Marmalade sandwich")
    within = {"sessionKeys": [chat["sessionKey"]]}
    (hit,) = client.call("sessions.search", query="marmalade", **within)["results"]
    assert (hit["messageId"], hit["role"]) == (mirror["messageId"], "assistant")
    assert client.call("sessions.search", query="marmal", **within)["results"] == []


def test_a_failed_reaction_is_a_successful_call(gateway, client, chat):
    def react(message_id):
        target = {"to": chat["to"], "messageId": message_id, "emoji": "👍"}
        envelope = {key: chat[key] for key in ("channel", "accountId", "sessionKey")}
        envelope |= {"conversationReadOrigin": "direct-operator", "action": "react"}
        key = str(uuid.uuid4())
        return client.call("message.action", **envelope, params=target, idempotencyKey=key)

    assert react("1") == {"ok": True, "added": "👍"}
    assert react("not a number")["ok"] is False


@pytest.mark.parametrize(
    ("kind", "subject"),
    [("exec", {"command": "true"}), ("plugin", {"title": "Deploy", "description": "All of it"})],
)
def test_another_devices_approval_is_reached_by_session_or_as_admin(
    gateway, client, admin, chat, kind, subject
):
    key = chat["sessionKey"]
    with GatewayClient(gateway) as asker:
        asked = asker.call(f"{kind}.approval.request", **subject, sessionKey=key, twoPhase=True)
        wanted = {"id": asked["id"], "decision": "deny"}
        assert admin.event(f"{kind}.approval.requested")["request"].items() >= subject.items()
        assert client.call(f"{kind}.approval.list") == []
        unseen = refusal(client, f"{kind}.approval.resolve", **wanted)
        assert unseen.details["reason"] == "APPROVAL_NOT_FOUND"
        replay = client.call("sessions.messages.subscribe", key=key, includeApprovals=True)
        assert [a["id"] for a in replay["approvalReplay"]["approvals"]] == [asked["id"]]
        assert client.call("approval.resolve", **wanted, kind=kind)["applied"]
        assert asker.response(asker.last_id)["decision"] == "deny"
    ended = client.event("session.approval")
    assert (ended["phase"], ended["approval"]["status"]) == ("terminal", "denied")
    assert not client.call("approval.resolve", **wanted, kind=kind)["applied"]
    assert admin.call(f"{kind}.approval.resolve", **wanted) == {"ok": True}
    late = refusal(admin, f"{kind}.approval.resolve", id=asked["id"], decision="allow-once")
    assert late.details["reason"] == "APPROVAL_ALREADY_RESOLVED"


def test_an_approval_that_expires_reads_as_denied_by_nobody(client, admin):
    client.call("exec.approval.request", command="true", timeoutMs=200, twoPhase=True)
    assert client.response(client.last_id)["decision"] is None
    ended = admin.event("exec.approval.resolved")
    assert (ended["decision"], ended["resolvedBy"]) == ("deny", None)


def test_the_config_is_patched_against_its_hash_and_hides_secrets(admin):
    def patch(server, **more):
        raw = json.dumps({"mcp": {"servers": {"wire": server}}})
        return {"raw": raw, "baseHash": admin.call("config.get")["hash"], **more}

    first = patch({"command": "true", "args": ["a"], "enabled": False, "env": {"A": "b"}})
    saved = admin.call("config.patch", **first)["config"]["mcp"]["servers"]["wire"]
    assert saved["env"] == {"A": "__OPENCLAW_REDACTED__"}
    assert refusal(admin, "config.patch", **first).code == "INVALID_REQUEST"
    assert refusal(admin, "config.patch", **patch(None)).code == "INVALID_REQUEST"
    admin.call("config.patch", **patch(None, replacePaths=["mcp.servers.wire.args"]))
