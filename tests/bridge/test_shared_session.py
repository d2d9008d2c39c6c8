"""`--channel` in a session that gathers several channels, as OpenClaw's main one does."""

import subprocess

import pytest

from clawspan_cli.simulated.sessions import Route, Session
from tests.bridge.support import CHANNEL

MAIN = "agent:main:main"


@pytest.fixture
def say(quiet, monkeypatch):
    """The owner writes on a channel, which becomes the route, and the agent answers there."""
    inbound = Session._inbound

    def by_own_channel(session, entry):
        meta = inbound(session, entry)
        channel = entry.text.split()[0]
        meta["transport"]["channel"] = None if channel == "ui" else channel
        return meta

    def on(channel):
        quiet.state.session(MAIN).route = Route(1001, channel=channel)
        (asked,) = quiet.write(f"{channel} question", session_key=MAIN)
        quiet.write(f"{channel} answer", session_key=MAIN, role="assistant")
        return asked

    monkeypatch.setattr(Session, "_inbound", by_own_channel)
    return on


def test_another_channels_messages_cannot_be_read_or_found(quiet, serve, say):
    hidden, shown = say("signal"), say("telegram")
    client, where = serve(quiet, "--channel", "telegram"), {"session_key": MAIN}
    for limit in (20, 3):
        read = client.data("messages_read", **where, limit=limit)["messages"]
        assert len(read) == 2 and "signal" not in str(read)
    assert client.data("messages_read", **where, before=shown)["messages"] == []
    assert client.data("attachments_fetch", **where, message_id=shown)
    assert "not found" in client.error("attachments_fetch", **where, message_id=hidden)
    assert client.data("messages_search", query="signal")["matches"] == []
    assert "several channels" in client.error("messages_search", query="signal", **where)
    assert "derivedTitle" not in client.data("conversation_get", **where)["conversation"]
    assert len(serve(quiet).data("messages_read", **where)["messages"]) == 4


def test_what_is_typed_into_openclaws_own_ui_belongs_to_no_channel(quiet, serve, say):
    limited, free = serve(quiet, "--channel", "telegram"), serve(quiet)
    say("telegram")
    quiet.write("ui question", session_key=MAIN)
    quiet.write("ui answer", session_key=MAIN, role="assistant")
    limited.data("messages_send", session_key=MAIN, text="ours")
    assert limited.texts(3) == ["telegram question", "telegram answer", "ours"]
    read = limited.data("messages_read", session_key=MAIN)["messages"]
    assert "ui question" not in str(read) and "ui answer" not in str(read)
    assert free.pushed(2) == ["telegram question", "ui question"]


def test_a_catch_up_gives_each_message_its_own_channel(quiet, serve, say):
    limited, free = serve(quiet, "--channel", "telegram"), serve(quiet)
    quiet.stop(kill=True)
    say("signal")
    say("telegram")
    quiet.start()
    assert limited.texts(2) == ["telegram question", "telegram answer"]
    assert limited.pushed(1) == ["telegram question"]
    assert free.pushed(2) == ["signal question", "telegram question"]
    assert free.polled(channel="signal") == ["signal question", "signal answer"]
    quiet.stop(kill=True)
    quiet.write("a late reply", session_key=MAIN, role="assistant")
    quiet.start()
    assert limited.texts(3)[-1] == "a late reply"


def test_a_catch_up_gives_no_message_the_route_of_another_person(quiet, serve):
    client = serve(quiet)
    quiet.stop(kill=True)
    for person in (2002, 1001):
        quiet.state.session(MAIN).route = Route(person)
        quiet.write("question", session_key=MAIN, sender=person)
        quiet.write("answer", session_key=MAIN, role="assistant")
    quiet.start()
    routes = [event.get("conversation", {}).get("to") for event in client.events(4)]
    assert routes == [None, None, "telegram:1001", "telegram:1001"]
    client.pushed(2)
    pushes = [(push["meta"]["sender"], push["meta"]["to"]) for push in client.received(CHANNEL)]
    assert pushes == [("Guest2002", ""), ("Owner", "telegram:1001")]


def test_an_approval_stays_with_the_channel_on_which_it_was_raised(quiet, serve, say):
    say("signal")
    limited, free = serve(quiet, "--channel", "telegram"), serve(quiet)
    free.data("permissions_list_open")  # Returns once the connection follows every session.
    hidden = quiet.raise_approval(session_key=MAIN)
    say("telegram")
    shown = quiet.raise_approval(session_key=MAIN)
    free.events(4)
    assert [each["id"] for each in limited.data("permissions_list_open")["approvals"]] == [shown]
    assert "No approval" in limited.error(
        "permissions_respond", kind="exec", id=hidden, decision="allow-once"
    )
    quiet.end_approval(hidden, "deny")
    quiet.end_approval(shown, "deny")
    assert limited.events(1, types=["exec_approval_resolved"])[0]["raw"]["id"] == shown


def test_a_permission_prompt_never_goes_to_a_guest_who_wrote_last(quiet, own_serve):
    def write(person):
        quiet.state.session(MAIN).route = Route(person)
        quiet.write("hello", session_key=MAIN, sender=person)

    write(2002)
    client = own_serve(quiet, "--permissions-to", MAIN, stderr=subprocess.PIPE)
    client.ask_permission("abcde")
    assert b"was not the owner" in client.process.stderr.readline()
    write(1001)
    client.ask_permission("fghij")
    prompt = quiet.wait_outbox("sendMessage")["params"]
    assert int(prompt["chat_id"]) == 1001 and "yes fghij" in prompt["text"]
