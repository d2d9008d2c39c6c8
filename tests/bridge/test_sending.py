"""A message goes out once, to the right chat, as the text that it is."""

import random

import pytest

from clawspan_bridge.chat.outgoing import base_name, inert
from clawspan_cli.simulated.sessions import Route
from clawspan_cli.simulated.wire import Refusal
from tests.bridge.support import OWNER_CHAT
from tests.support.waiting import until

WHERE = {"session_key": OWNER_CHAT}


@pytest.fixture
def gateway(quiet):
    quiet.write("hi")
    return quiet


def start_send(client, gateway, text):
    call = client.start(
        "tools/call", {"name": "messages_send", "arguments": WHERE | {"text": text}}
    )
    until(lambda: gateway.calls("send"))
    return call


def test_a_send_takes_the_route_that_the_gateway_holds_at_that_moment(gateway, serve):
    client = serve(gateway)
    client.data("messages_send", **WHERE, text="first")
    gateway.patch_session(OWNER_CHAT, announce=False, route=Route(555))
    client.data("messages_send", **WHERE, text="second")
    assert [int(call["params"]["chat_id"]) for call in gateway.outbox()] == [1001, 555]
    gateway.patch_session(OWNER_CHAT, announce=False, route=None)
    assert "not found" in client.error("messages_send", **WHERE, text="third")


def test_an_id_from_the_chat_that_a_session_has_left_acts_on_nothing(gateway, serve):
    client = serve(gateway)
    ours = client.data("messages_send", **WHERE, text="first")["result"]["messageId"]
    inbound = client.data("messages_read", **WHERE)["messages"][0]["__openclaw"]["id"]
    gateway.patch_session(OWNER_CHAT, route=Route(555))
    assert "not found" in client.error("messages_delete", **WHERE, message_id=ours)
    assert "another chat" in client.error("messages_react", **WHERE, message_id=inbound, emoji="👍")
    assert gateway.calls("message.action") == []


@pytest.mark.parametrize("executed", [True, False])
@pytest.mark.parametrize("breaks", ["connection", "daemon"])
def test_a_send_that_loses_its_answer_is_made_once(breaks, executed, gateway, own_serve):
    client = own_serve(gateway)
    gateway.swallow("send", executed=executed)
    call = start_send(client, gateway, "once")
    gateway.drop_connections() if breaks == "connection" else own_serve.kill_daemon()
    assert client.response(call)["result"]["structuredContent"]["result"]["messageId"]
    assert len(gateway.outbox("sendMessage")) == 1


@pytest.mark.parametrize("executed", [True, False])
def test_a_permission_prompt_is_sent_once_although_the_daemon_dies(executed, gateway, own_serve):
    client = own_serve(gateway, "--permissions-to", OWNER_CHAT)
    gateway.swallow("send", executed=executed)
    client.ask_permission("abcde")
    until(lambda: gateway.calls("send"))
    own_serve.kill_daemon()
    until(lambda: len(gateway.calls("send")) == 2)
    (prompt,) = until(lambda: gateway.outbox("sendMessage"))
    assert "yes abcde" in prompt["params"]["text"]


@pytest.mark.parametrize("executed", [True, False])
def test_after_a_gateway_restart_the_transcript_decides(executed, gateway, serve):
    client = serve(gateway)
    gateway.swallow("send", executed=executed)
    call = start_send(client, gateway, "perhaps")
    gateway.restart(kill=True)
    text = client.response(call)["result"]["content"][0]["text"]
    assert text.startswith("sent" if executed else "It is unknown whether")
    assert len(gateway.outbox("sendMessage")) == executed


def test_a_message_that_was_partly_delivered_is_not_sent_again(gateway, serve):
    client, draft = serve(gateway), WHERE | {"text": "long", "idempotency_key": "partial"}
    details = {"partialDelivery": {"visibleReplySent": True}}
    gateway.server.faults["send"].append(lambda _: Refusal("cut", "UNAVAILABLE", details=details))
    assert "a part of it was delivered" in client.error("messages_send", **draft)
    client.call("messages_send", **draft)
    assert len({call["idempotencyKey"] for call in gateway.calls("send")}) == 1


def test_a_refused_repeat_does_not_say_that_the_first_call_failed(gateway, serve):
    client = serve(gateway)
    gateway.swallow("send")
    gateway.fail("send")
    call = start_send(client, gateway, "once")
    gateway.drop_connections()
    assert client.response(call)["result"]["content"][0]["text"].startswith("sent")


def test_a_repeat_that_cannot_sign_in_does_not_say_that_the_first_call_failed(gateway, own_serve):
    client = own_serve(gateway)
    gateway.swallow("send")
    call = start_send(client, gateway, "once")
    gateway.change_token("another-token")
    own_serve.kill_daemon()
    assert "unknown whether" in client.response(call)["result"]["content"][0]["text"]


def test_a_channels_refusal_is_an_error_and_frees_the_key(gateway, serve):
    client, draft = serve(gateway), WHERE | {"text": "again", "idempotency_key": "refused"}
    inbound = client.data("messages_read", **WHERE)["messages"][0]["__openclaw"]["id"]
    gateway.refuse_channel()
    assert "blocked" in client.error("messages_send", **draft)
    assert "blocked" in client.error("messages_react", **WHERE, message_id=inbound, emoji="👍")
    gateway.refuse_channel(None)
    assert client.data("messages_send", **draft)["result"]["messageId"]


def test_each_attachment_is_a_message_and_none_can_be_a_path(gateway, serve):
    client = serve(gateway)
    files = [{"name": f"{name}.txt", "data": "aGk=", "content_type": "text/plain"} for name in "ab"]
    assert len(client.data("messages_send", **WHERE, text="two", attachments=files)["results"]) == 2
    assert [(c["filename"], c.get("message")) for c in gateway.calls("send")] == [
        ("a.txt", "two"),
        ("b.txt", None),
    ]
    for bad in ({"name": "x", "path": "/etc/hosts"}, {"name": "x", "data": "/etc/hosts.conf"}):
        assert "Invalid arguments" in client.error("messages_send", **WHERE, attachments=[bad])
    assert "empty" in client.error("messages_send", **WHERE, text=" ")
    assert "at most 10" in client.error("messages_send", **WHERE, attachments=files * 6)


def test_where_a_channel_has_no_buttons_an_action_is_a_link(gateway, serve):
    key = gateway.inject("hi", sender=5, channel="signal")["session_key"]
    params = {"name": "messages_send", "arguments": {"session_key": key, "text": "see"}}
    action = {"clawspan/action": {"label": "Open App", "url": "https://apps.example/#t"}}
    serve(gateway).request("tools/call", params | {"_meta": action})
    assert gateway.calls("send")[0]["message"] == "see\n\nOpen App: https://apps.example/#t"


def test_no_session_is_subscribed_to_while_a_file_is_being_sent(gateway, serve):
    client, file = serve(gateway), {"name": "a.txt", "data": "aGk="}
    client.data("permissions_list_open")
    gateway.swallow("send")
    client.start(
        "tools/call", {"name": "messages_send", "arguments": WHERE | {"attachments": [file]}}
    )
    until(lambda: gateway.calls("send"))
    gateway.write("new", session_key="agent:main:new")
    client.events(1, session_key="agent:main:new")
    client.data("conversations_list")  # Anything sent before this has now arrived.
    assert [call["key"] for call in gateway.calls("sessions.messages.subscribe")] == [OWNER_CHAT]


def test_no_text_keeps_a_directive_and_none_looks_different():
    pieces = [
        "MEDIA:",
        "media:",
        "MED",
        "IA:",
        "\n",
        "\\n",
        " ",
        "\ufeff",
        "\ue200",
        "[[",
        "reply_to:1]]",
        "/a",
    ]
    rng = random.Random(7)
    for _ in range(2000):
        text = "".join(rng.choices(pieces, k=6))
        made = inert(text)
        assert made.replace("\u2060", "") == text.replace("\ue200", "")
        assert not any(
            line.lstrip(" \ufeff").upper().startswith("MEDIA:") for line in made.split("\n")
        )
        assert "[[reply_to" not in made
    assert inert("social media: [[wiki]]") == "social media: [[wiki]]"


def test_a_files_name_has_no_folder():
    names = ["../../a.txt", "C:\\x\\b.txt", "..", "", "c\r\n.txt"]
    assert list(map(base_name, names)) == ["a.txt", "b.txt", "file", "file", "c.txt"]
