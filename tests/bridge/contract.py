"""What the bridge must do on any Gateway. These run on the simulated one and on the real one.

The real one is shared and keeps its history, so each test talks in a chat of its own.
"""

import base64
import itertools
import json

import pytest

from tests.bridge.support import CHANNEL, OWNER_CHAT, PERMISSION
from tests.support.stand_ins import PHOTO
from tests.support.waiting import until

_guests = itertools.count(7001)


class Chat:
    def __init__(self, gateway):
        self.gateway, self.id = gateway, next(_guests)
        self.key = f"agent:main:telegram:direct:{self.id}"

    def say(self, text="", **options):
        """Returns once the agent has answered."""
        mark = len(self.gateway.outbox())
        sent = self.gateway.inject(text, sender=self.id, **options)
        self.gateway.wait_outbox("sendMessage", contains=str(self.id), after=mark)
        return sent

    def last(self, method):
        calls = self.gateway.outbox(method)
        return [call["params"] for call in calls if int(call["params"]["chat_id"]) == self.id][-1]


@pytest.fixture
def chat(gateway):
    return Chat(gateway)


def test_a_client_waits_for_lists_reads_and_answers_a_conversation(gateway, serve, chat):
    client = serve(gateway)
    chat.say("hello there")

    asked, echoed = client.events(2, session_key=chat.key)
    assert (asked["role"], asked["text"], asked["senderIsOwner"]) == ("user", "hello there", False)
    assert (echoed["role"], echoed["text"]) == ("assistant", "echo: hello there")
    route = {"sessionKey": chat.key, "channel": "telegram", "to": f"telegram:{chat.id}"}
    assert asked["conversation"] == route | {"accountId": "default", "updatedAt": None}
    assert asked["raw"]["message"]["__openclaw"]["id"] == asked["messageId"]
    assert len(json.dumps(asked)) < 2000

    listed = client.data("conversations_list", channel="Telegram")["conversations"]
    assert route.items() <= next(c for c in listed if c["sessionKey"] == chat.key).items()
    found = client.data("conversation_get", session_key=chat.key)["conversation"]
    assert route.items() <= found.items()
    messages = client.data("messages_read", session_key=chat.key)["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant"]

    sent = client.data("messages_send", session_key=chat.key, text="from the client")
    assert sent["result"]["messageId"] and chat.last("sendMessage")["text"] == "from the client"
    assert client.texts(1, echoed["cursor"], session_key=chat.key) == ["from the client"]


def test_a_reply_to_a_forum_topic_stays_in_it(gateway, serve):
    client = serve(gateway)
    key = gateway.inject("in a topic", topic=7)["session_key"]
    assert client.events(2, session_key=key)[0]["conversation"]["threadId"] == 7
    client.data("messages_send", session_key=key, text="same topic")
    call = gateway.wait_outbox("sendMessage", contains="same topic")
    assert int(call["params"]["message_thread_id"]) == 7


def test_an_unknown_conversation_is_an_error_for_every_tool(gateway, serve):
    client, key = serve(gateway), {"session_key": "agent:main:telegram:direct:404"}
    for tool, more in {
        "conversation_get": {},
        "messages_read": {},
        "messages_send": {"text": "x"},
    }.items():
        assert "conversation not found" in client.error(tool, **key, **more)


def test_every_text_block_and_all_of_a_long_text_reach_the_event(gateway, serve, chat):
    client = serve(gateway)
    chat.say("first || second")
    answer = client.events(2, session_key=chat.key)[1]
    blocks = [block["text"] for block in answer["raw"]["message"]["content"]]
    assert answer["text"] == "\n\n".join(blocks) and blocks[-1] == "second"
    long = " ".join(["word"] * 2500)
    client.data("messages_send", session_key=chat.key, text=long)
    assert client.texts(1, answer["cursor"], session_key=chat.key) == [long]


def test_a_photo_is_seen_reacted_to_answered_with_a_file_edited_and_found(gateway, serve, chat):
    client, where = serve(gateway), {"session_key": chat.key}
    inbound = chat.say(photo=True)
    (photo,) = client.events(1, **where)
    push = client.wait(
        lambda: [p for p in client.received(CHANNEL) if p["meta"]["session_key"] == chat.key]
    )[0]
    assert push["content"] == "[attached: image/png]"
    assert (push["meta"]["sender"], push["meta"]["sender_is_owner"]) == (f"Guest{chat.id}", "false")
    assert all(isinstance(value, str) for value in push["meta"].values())

    about = where | {"message_id": photo["messageId"]}
    (listed,) = client.data("attachments_fetch", **about)["attachments"]
    assert (listed["type"], listed["media"]["kind"]) == ("openclaw_media", "image")
    for message_id in (photo["messageId"], inbound["message_id"]):
        image = client.call("attachments_download", **where, message_id=message_id)["content"][0]
        assert (image["type"], base64.b64decode(image["data"])) == ("image", PHOTO)

    client.data("messages_react", **about, emoji="👍")
    assert int(chat.last("setMessageReaction")["message_id"]) == inbound["message_id"]

    file = {"name": "../notes.pdf", "content_type": "application/pdf"}
    file["data"] = base64.b64encode(b"%PDF-1.4 notes").decode()
    caption = f"minutes{chat.id}"
    sent = client.data(
        "messages_send", **where, text=caption, reply_to=photo["messageId"], attachments=[file]
    )
    upload = chat.last("sendDocument")
    assert (upload["document"]["filename"], upload["document"]["base64"]) == (
        "notes.pdf",
        file["data"],
    )
    assert str(inbound["message_id"]) in str(
        upload.get("reply_parameters") or upload["reply_to_message_id"]
    )

    (match,) = until(lambda: client.data("messages_search", query=caption)["matches"])
    assert match["sessionKey"] == chat.key
    client.data("messages_edit", **where, message_id=match["messageId"], text="amended")
    edit = chat.last("editMessageText")
    assert (str(edit["message_id"]), edit["text"]) == (sent["result"]["messageId"], "amended")
    client.data("messages_delete", **where, message_id=sent["result"]["messageId"])
    assert str(chat.last("deleteMessage")["message_id"]) == sent["result"]["messageId"]


def test_only_our_own_messages_can_be_edited_or_deleted(gateway, serve, chat):
    client, where = serve(gateway), {"session_key": chat.key}
    inbound = chat.say("mine")
    theirs, agents = (event["messageId"] for event in client.events(2, **where))
    before = len(gateway.outbox())
    for message_id in (theirs, inbound["message_id"]):
        assert "someone else's" in client.error("messages_delete", **where, message_id=message_id)
    assert "no id in the channel" in client.error(
        "messages_edit", **where, message_id=agents, text="x"
    )
    assert "no id in the channel" in client.error(
        "messages_send", **where, reply_to=agents, text="x"
    )
    assert "not found" in client.error("messages_react", **where, message_id="99999", emoji="👍")
    assert len(gateway.outbox()) == before


def test_an_idempotency_key_sends_once_and_refuses_other_content(gateway, serve, chat):
    first, second = serve(gateway), serve(gateway)
    chat.say("hi")
    draft = {"session_key": chat.key, "text": "only once", "idempotency_key": f"k{chat.id}"}
    assert first.data("messages_send", **draft) == second.data("messages_send", **draft)
    assert "another message" in first.error("messages_send", **draft | {"text": "other"})
    assert [call["params"]["text"] for call in gateway.outbox("sendMessage")].count(
        "only once"
    ) == 1


def test_pages_reach_the_start_of_a_transcript_while_it_grows(gateway, serve, chat):
    client, where = serve(gateway), {"session_key": chat.key}
    chat.say("start || end")
    client.events(2, **where)
    for number in range(6):
        client.data("messages_send", **where, text=f"n{number}")
    whole = until(lambda: (m := client.data("messages_read", **where)["messages"])[7:] and m)
    page = client.data("messages_read", **where, limit=3)
    paged = page["messages"]
    while "next_before" in page:
        client.data("messages_send", **where, text="later")
        page = client.data("messages_read", **where, limit=3, before=page["next_before"])
        paged = page["messages"] + paged
    assert [m["__openclaw"]["id"] for m in paged] == [m["__openclaw"]["id"] for m in whole]


def test_an_approval_that_the_agent_raises_is_seen_by_a_later_client_and_resolved(
    gateway, serve, own_serve
):
    early = serve(gateway)
    gateway.inject("exec: uname -s")
    (asked,) = early.events(1, session_key=OWNER_CHAT, types=["exec_approval_requested"])
    assert asked["raw"]["request"]["command"] == "uname -s"

    late = own_serve(gateway)  # Another daemon, so another device.
    (found,) = late.data("permissions_list_open")["approvals"]
    assert (found["kind"], found["id"]) == ("exec", asked["raw"]["id"])
    assert late.polled(types=["exec_approval_requested"]) == []
    answer = {"kind": "exec", "id": found["id"]}
    assert "still open" in late.error("permissions_respond", **answer, decision="allow-always")
    mistaken = answer | {"kind": "plugin", "decision": "allow-once"}
    assert "still open" in late.error("permissions_respond", **mistaken)
    assert late.data("permissions_respond", **answer, decision="deny")["result"] == {"ok": True}

    (resolved,) = early.events(1, types=["exec_approval_resolved"])
    assert (resolved["raw"]["id"], resolved["raw"]["decision"]) == (found["id"], "deny")
    assert early.data("permissions_list_open")["approvals"] == []
    assert "already resolved" in early.error("permissions_respond", **answer, decision="allow-once")
    unknown = {"kind": "exec", "id": "nope", "decision": "deny"}
    assert "No approval nope" in early.error("permissions_respond", **unknown)


def test_only_the_owner_settles_a_relayed_permission_prompt(gateway, serve, chat):
    chat.say("hi")
    client, other = serve(gateway, "--permissions-to", chat.key), serve(gateway)
    client.ask_permission("abcde", description="run the tests")
    prompt = gateway.wait_outbox("sendMessage", contains="run the tests")["params"]
    assert int(prompt["chat_id"]) == chat.id and "yes abcde" in prompt["text"]

    chat.say("yes abcde")
    gateway.inject("No abcde.")
    assert client.wait(lambda: client.received(PERMISSION), 60) == [
        {"request_id": "abcde", "behavior": "deny"}
    ]
    assert client.polled(role="user") == ["yes abcde"]
    assert other.texts(2, role="user") == ["yes abcde", "No abcde."]
    assert not other.received(PERMISSION) and "claude_permission_request" not in other.polled()


def test_a_link_to_an_app_is_sent_as_a_button(gateway, serve, chat):
    client, action = serve(gateway), {"label": "Open App", "url": "https://apps.example/open#t"}
    chat.say("hi")
    params = {"name": "messages_send", "arguments": {"session_key": chat.key, "text": "see"}}
    result = client.request("tools/call", params | {"_meta": {"clawspan/action": action}})
    assert result["structuredContent"]["result"]["messageId"], result
    sent = chat.last("sendMessage")
    assert sent["text"] == "see" and action["url"] in str(sent["reply_markup"])


def test_a_wrong_token_is_named_and_sees_nobodys_events(gateway, serve, chat):
    right, wrong = serve(gateway), serve(gateway, token="wrong", connected=False)
    chat.say("private")
    assert right.texts(1, session_key=chat.key) == ["private"]
    for tool, more in {
        "events_poll": {"after_cursor": 1},
        "events_wait": {},
        "conversations_list": {},
    }.items():
        assert "refused the token" in wrong.error(tool, **more)
    assert wrong.notifications == []
