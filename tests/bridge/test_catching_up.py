"""Nothing is lost, repeated or reordered, whatever breaks."""

import signal

import pytest

from clawspan_cli.simulated.driver import SimulatedGateway
from tests.bridge.support import CHANNEL, OWNER_CHAT
from tests.support.redis_server import RedisServer
from tests.support.waiting import until


def test_a_queue_starts_when_its_client_attaches(quiet, serve):
    quiet.write("before anyone")
    first = serve(quiet)
    quiet.write("for the first")
    assert first.texts(1) == ["for the first"]
    second = serve(quiet)
    quiet.write("for both")
    assert (first.texts(2), second.texts(1)) == (["for the first", "for both"], ["for both"])


def test_messages_written_during_an_outage_come_once_and_in_order(quiet, own_serve, store_env):
    client = own_serve(quiet, env=store_env)
    quiet.write("live")
    assert client.texts(1) == ["live"]
    quiet.stop(kill=True)
    missed = [f"missed {number}" for number in range(120)]
    quiet.write(*missed)
    quiet.write("never broadcast", role="toolResult")
    quiet.write("in a new session", session_key="agent:main:new")
    assert "unreachable" in client.error("conversations_list")
    quiet.before("sessions.list", lambda: quiet.write("during the catch-up"))
    quiet.start()
    assert client.pushed(122) == ["live", *missed, "during the catch-up"]
    assert client.polled(session_key="agent:main:new") == ["in a new session"]
    assert len(client.polled()) == 123


def test_a_message_too_large_for_a_history_page_is_caught_up_whole(quiet, serve):
    client, text = serve(quiet), "word " * 30_000
    quiet.stop(kill=True)
    quiet.write(text)
    quiet.start()
    (event,) = client.events(1)
    assert (event["text"], event["senderIsOwner"]) == (text, True)
    assert client.pushed(1) == [text]


@pytest.mark.parametrize("fault", ["lose_events", "drop_connections", "go_silent"])
def test_a_break_that_nothing_announces_is_caught_up(fault, serve):
    with SimulatedGateway(echo=False, tick_ms=150) as gateway:
        client = serve(gateway)
        getattr(gateway, fault)()
        gateway.write("one", "two")
        assert client.texts(2) == client.polled() == ["one", "two"]


@pytest.mark.parametrize("change", ["reset", "deleted"])
def test_a_session_cut_off_during_an_outage_gives_a_gap(change, quiet, serve):
    quiet.write("old")
    client = serve(quiet)
    quiet.stop(kill=True)
    quiet.write("lost for good")
    (quiet.reset_session if change == "reset" else quiet.delete_session)(OWNER_CHAT)
    quiet.start()
    answer = client.data("events_wait")
    assert answer["event"] is None and f"{OWNER_CHAT} was {change}" in answer["gap"]["causes"][0]
    assert client.wait(lambda: client.received(CHANNEL))[0]["meta"]["notice"] == "gap"
    quiet.write("new")
    assert client.texts(1, answer["gap"]["oldest_available_cursor"] - 1) == ["new"]


def test_a_reset_or_deletion_seen_live_gives_no_gap_later(quiet, serve):
    client = serve(quiet)
    quiet.write("a")
    quiet.write("b", session_key="agent:main:scratch")
    quiet.reset_session(OWNER_CHAT)
    quiet.delete_session("agent:main:scratch")
    quiet.write("c", session_key="agent:main:other")
    assert client.texts(3) == ["a", "b", "c"]
    quiet.drop_connections()
    quiet.write("d")
    assert client.texts(4) == ["a", "b", "c", "d"]


def test_a_saved_cursor_outlives_client_daemon_and_token(quiet, own_serve):
    first = own_serve(quiet)
    quiet.write("seen")
    (seen,) = first.events(1)
    assert first.close() == 0
    own_serve.machine.run("down")
    quiet.write("while nothing ran")
    quiet.change_token("another-token")
    second = own_serve(quiet)
    assert second.polled() == []
    assert second.polled(seen["cursor"]) == ["while nothing ran"]
    quiet.write("fresh")
    assert second.pushed(1) == ["fresh"]


def test_a_busy_chat_pushes_no_other_out(quiet, serve):
    client = serve(quiet, "--claude-channel-mode", "off")
    quiet.write("rare", session_key="agent:main:rare")
    quiet.write(*["x" * 3000] * 1500, "last")
    quiet.write("end", session_key="agent:main:rare")
    assert client.texts(2, session_key="agent:main:rare") == ["rare", "end"]


def test_killing_the_daemon_mid_wait_costs_only_time(quiet, own_serve):
    client = own_serve(quiet)
    quiet.write("before")
    (before,) = client.events(1)
    client.pushed(1)
    waiting = client.start(
        "tools/call", {"name": "events_wait", "arguments": {"after_cursor": before["cursor"]}}
    )
    client.request("ping")
    own_serve.kill_daemon()
    quiet.write("while it was dead")
    event = client.response(waiting)["result"]["structuredContent"]["event"]
    assert event["text"] == "while it was dead"
    assert client.pushed(2) == ["before", "while it was dead"]


@pytest.mark.parametrize("persistent", [True, False], ids=["with its data", "empty"])
def test_killing_redis_mid_wait_costs_only_time(persistent, quiet, own_serve):
    with RedisServer(persistent=persistent) as redis:
        client = own_serve(quiet, env={"CLAWSPAN_REDIS_URL": redis.url})
        quiet.write("before")
        (before,) = client.events(1)
        waiting = client.start(
            "tools/call", {"name": "events_wait", "arguments": {"after_cursor": before["cursor"]}}
        )
        redis.kill()
        quiet.write("while it was dead")
        redis.start()
        event = client.response(waiting)["result"]["structuredContent"]["event"]
        assert event["text"] == "while it was dead"
        assert client.pushed(2) == ["before", "while it was dead"]


def test_a_returning_consumer_neither_misses_nor_repeats(quiet, own_serve, store_env):
    first = own_serve(quiet, "--consumer", "desk", env=store_env)
    quiet.write("one")
    assert first.pushed(1) == ["one"]
    first.request("ping")
    assert first.close() == 0
    own_serve.machine.run("down", env=store_env)
    quiet.write("two", "three")
    assert own_serve(quiet, "--consumer", "desk", env=store_env).pushed(2) == ["two", "three"]


def test_a_polling_consumer_resumes_after_the_cursor_that_it_passed(quiet, serve):
    flags = ("--consumer", "poller", "--claude-channel-mode", "off")
    first = serve(quiet, *flags)
    quiet.write("done", "fetched but not done")
    first.events(2)
    assert first.close() == 0
    assert serve(quiet, *flags).polled() == ["fetched but not done"]


def test_a_second_client_takes_a_consumer_over_and_the_first_is_told(quiet, serve):
    first = serve(quiet, "--consumer", "window")
    waiting = first.start("tools/call", {"name": "events_wait"})
    second = serve(quiet, "--consumer", "window")
    assert "taken over" in first.response(waiting)["result"]["content"][0]["text"]
    quiet.write("for one window")
    assert second.pushed(1) == ["for one window"]
    assert "taken over" in first.error("events_poll")
    assert [push["meta"].get("notice") for push in first.received(CHANNEL)] == ["taken_over"]


def test_a_crash_leaves_no_dead_approval(quiet, serve):
    quiet.write("hi")
    client, approval = serve(quiet), quiet.raise_approval()
    client.events(1, types=["exec_approval_requested"])
    quiet.restart(kill=True)
    (ended,) = client.events(1, types=["exec_approval_resolved"])
    assert (ended["raw"]["id"], ended["raw"]["status"]) == (approval, "cancelled")
    assert client.data("permissions_list_open")["approvals"] == []


def test_only_all_approvals_shows_one_that_belongs_to_no_session(quiet, serve):
    plain, admin = serve(quiet), serve(quiet, "--all-approvals")
    approval = quiet.raise_approval("Deploy", kind="plugin", session_key=None)
    assert admin.events(1)[0]["type"] == "plugin_approval_requested"
    assert plain.polled() == plain.data("permissions_list_open")["approvals"] == []
    quiet.drop_connections()
    quiet.write("caught up")
    assert plain.texts(1) == ["caught up"] and admin.texts(1, types=["message"])
    assert plain.data("permissions_list_open")["approvals"] == []
    assert admin.polled() == ["plugin_approval_requested", "caught up"]
    admin.data("permissions_respond", kind="plugin", id=approval, decision="allow-once")
    assert quiet.decision(approval) == "allow-once"


def test_an_approval_that_only_an_admin_sees_is_not_taken_for_cancelled(quiet, serve):
    def outcomes(client, count):
        events = client.events(count, types=["exec_approval_requested", "exec_approval_resolved"])
        return [(event["raw"]["id"], event["raw"].get("decision")) for event in events]

    quiet.write("hi")
    plain, admin = serve(quiet), serve(quiet, "--all-approvals")
    private = quiet.raise_approval(private=True)
    assert outcomes(admin, 1) == [(private, None)]
    quiet.drop_connections()
    until(lambda: quiet.followers() == 2)
    for client in (plain, admin):
        client.data("permissions_list_open")  # Returns once the connection follows every session.
    public = quiet.raise_approval()
    quiet.end_approval(public, "deny")
    admin.data("permissions_respond", kind="exec", id=private, decision="allow-once")
    shared = [(public, None), (public, "deny")]
    assert outcomes(admin, 4) == [(private, None), *shared, (private, "allow-once")]
    assert outcomes(plain, 2) == shared


def test_a_client_that_stops_reading_delays_nobody_and_misses_nothing(quiet, serve):
    stalled, lively = serve(quiet), serve(quiet)
    stalled.process.send_signal(signal.SIGSTOP)
    texts = [f"{number} {'x' * 7000}" for number in range(1200)]
    for start in range(0, len(texts), 200):
        quiet.write(*texts[start : start + 200])
        until(lambda: len(lively.notifications) >= start + 200)  # noqa: B023
    stalled.process.send_signal(signal.SIGCONT)
    until(lambda: len(stalled.notifications) >= len(texts))
    assert stalled.pushed(len(texts)) == texts
