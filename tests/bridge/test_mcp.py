"""The MCP surface: revisions, schemas, listings, resources and allow-lists."""

import json

import pytest
from mcp import Client, StdioServerParameters
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from clawspan_bridge.mcp import resources
from clawspan_common.mcp import revisions
from tests.bridge.support import OWNER_CHAT, PERMISSION
from tests.support.machine import CLAWSPAN

UPDATED = "notifications/resources/updated"
CHANNEL_OFF = ("--claude-channel-mode", "off")
STATELESS = {"_meta": {revisions.VERSION_KEY: "2026-07-28", revisions.CAPABILITIES_KEY: {}}}
NINE = {
    *("conversations_list", "conversation_get", "messages_read", "attachments_fetch"),
    *(
        "events_poll",
        "events_wait",
        "messages_send",
        "permissions_list_open",
        "permissions_respond",
    ),
}


def test_we_know_every_revision_that_the_sdk_does():
    assert revisions.HANDSHAKE_REVISIONS == HANDSHAKE_PROTOCOL_VERSIONS
    assert revisions.STATELESS_REVISIONS == MODERN_PROTOCOL_VERSIONS


@pytest.mark.parametrize(("mode", "revision"), [("on", "2025-11-25"), ("off", "2026-07-28")])
async def test_the_sdks_client_accepts_every_result(mode, revision, quiet, shared_machine):
    """It checks each against the protocol's models and the tool's output schema."""
    flags = ["serve", "--url", quiet.url, "--token", quiet.token, "--claude-channel-mode", mode]
    async with Client(
        StdioServerParameters(command=CLAWSPAN, args=flags, env=shared_machine.env)
    ) as client:
        assert client.protocol_version == revision
        where = {"session_key": OWNER_CHAT}
        about = where | {
            "message_id": str(
                quiet.inject("a file", file=("a.bin", "application/zip", b"PK"))["message_id"]
            )
        }
        sent = await client.call_tool("messages_send", where | {"text": "ours"})
        ours = where | {"message_id": sent.structured_content["result"]["messageId"]}
        calls = {
            **{
                name: {}
                for name in [
                    "conversations_list",
                    "events_wait",
                    "events_poll",
                    "permissions_list_open",
                ]
            },
            **dict.fromkeys(["conversation_get", "messages_read"], where),
            **dict.fromkeys(["attachments_fetch", "attachments_download"], about),
            "messages_search": {"query": "file"},
            "messages_react": about | {"emoji": "👍"},
            "messages_edit": ours | {"text": "edited"},
            "messages_delete": ours,
            "permissions_respond": {
                "kind": "exec",
                "id": quiet.raise_approval(),
                "decision": "deny",
            },
        }
        assert {tool.name for tool in (await client.list_tools()).tools} == {
            *calls,
            "messages_send",
        }
        for name, arguments in calls.items():
            result = await client.call_tool(name, arguments)
            assert not result.is_error, (name, result.content)
            assert json.loads(result.content[-1].text.partition("\n\n")[2]), name
        for resource in (await client.list_resources()).resources:
            assert json.loads((await client.read_resource(resource.uri)).contents[0].text)


def test_an_old_revision_is_served_as_asked(quiet, serve):
    for revision in HANDSHAKE_PROTOCOL_VERSIONS:
        opening = serve(quiet, handshake=False).initialize(revision)
        assert opening["protocolVersion"] == revision
        assert set(opening["capabilities"]["experimental"]) == {
            "claude/channel",
            "claude/channel/permission",
        }


def test_the_tools_keep_openclaws_limits_and_stay_small(quiet, serve):
    client = serve(quiet)
    tools = client.tools()
    assert (
        set(tools) > NINE and len(json.dumps(list(tools.values()), separators=(",", ":"))) < 12_000
    )
    for tool, argument, default, most in [
        ("conversations_list", "limit", 50, 500),
        ("messages_read", "limit", 20, 200),
        ("attachments_fetch", "limit", 100, 200),
        ("events_poll", "limit", 20, 200),
        ("events_wait", "timeout_ms", 30_000, 300_000),
    ]:
        schema = tools[tool]["inputSchema"]["properties"][argument]
        assert (schema["default"], schema["minimum"], schema["maximum"]) == (default, 1, most)
        assert argument in client.error(
            tool, session_key="k", message_id="m", **{argument: most + 1}
        )
    assert "not one of ours" in client.error("events_poll", after_cursor=2**53)


def test_a_channel_filter_comes_before_the_limit_and_pages_cover_everything(quiet, serve):
    wanted = quiet.add_sessions(7, channel="slack")
    quiet.add_sessions(80)
    client, found, token = serve(quiet), [], None
    for expected in (3, 3, 1):
        page = client.data("conversations_list", channel="slack", limit=3, page_token=token)
        assert len(page["conversations"]) == expected
        found += [conversation["sessionKey"] for conversation in page["conversations"]]
        token = page.get("next_page_token")
    assert (found, token) == (wanted[::-1], None)


def test_paging_goes_on_from_a_reply_that_the_history_hides(quiet, serve):
    for text in ("one", "two", "three"):
        quiet.write(text)
        quiet.write("NO_REPLY", "NO_REPLY", role="assistant")
    client, where = serve(quiet), {"session_key": OWNER_CHAT}
    page = client.data("messages_read", **where, limit=1)
    for expected in (["two", "three"], ["one"]):
        page = client.data("messages_read", **where, limit=2, before=page["next_before"])
        assert [message["content"] for message in page["messages"]] == expected
    assert "next_before" not in page
    assert "not found" in client.error("messages_read", **where, before="nothing")


def test_a_text_file_that_is_not_utf_8_is_downloaded_as_its_bytes(quiet, serve):
    client = serve(quiet)
    for encoding, body in {"utf-8": {"text": "café"}, "latin-1": {"blob": "Y2Fm6Q=="}}.items():
        sent = quiet.inject(file=("menu.csv", "text/csv", "café".encode(encoding)))
        got = client.call(
            "attachments_download", session_key=OWNER_CHAT, message_id=sent["message_id"]
        )
        assert body.items() <= got["content"][0]["resource"].items()


def test_events_filter_by_type_role_channel_and_session(gateway, serve):
    client = serve(gateway)
    gateway.inject("on telegram")
    gateway.inject("on slack", sender=5, channel="slack")
    client.events(4)
    gateway.raise_approval()
    client.events(5)
    assert client.polled(role="User") == ["on telegram", "on slack"]
    assert "user or assistant" in client.error("events_poll", role="owner")
    assert client.polled(channel="slack", role="assistant") == ["echo: on slack"]
    assert client.polled(types=["exec_approval_requested"]) == ["exec_approval_requested"]
    assert client.polled(session_key=OWNER_CHAT)[-1] == "exec_approval_requested"


def test_cancelling_a_wait_frees_it(quiet, serve):
    client = serve(quiet)
    for _ in range(1100):  # More than may be in flight.
        waiting = client.start("tools/call", {"name": "events_wait"})
        client.notify("notifications/cancelled", {"requestId": waiting})
        if waiting % 100 == 0:
            client.request("ping")
    assert client.data("events_wait", timeout_ms=1)["event"] is None


def test_a_subscription_is_told_of_messages_and_approvals_in_either_era(quiet, serve):
    uris = [resources.uri_of("default", OWNER_CHAT).replace("%3A", ":"), resources.APPROVALS]
    old, new = serve(quiet, *CHANNEL_OFF), serve(quiet, *CHANNEL_OFF, handshake=False)
    for uri in uris:
        old.request("resources/subscribe", {"uri": uri})
    new.start(
        "subscriptions/listen", STATELESS | {"notifications": {"resourceSubscriptions": uris}}
    )
    new.wait(lambda: new.notifications)
    quiet.write("elsewhere", session_key="agent:main:other")
    quiet.write("news")
    quiet.raise_approval()
    for client in (old, new):
        client.wait(lambda: len(client.received(UPDATED)) == 2)  # noqa: B023
        assert [params["uri"] for params in client.received(UPDATED)] == uris
    assert "news" in old.request("resources/read", {"uri": uris[0]})["contents"][0]["text"]


def test_a_listener_is_told_of_what_came_while_it_moved_to_a_new_daemon(quiet, own_serve):
    client = own_serve(quiet, *CHANNEL_OFF, handshake=False)
    wanted = {"resourceSubscriptions": [resources.APPROVALS]}
    client.start("subscriptions/listen", STATELESS | {"notifications": wanted})
    client.wait(lambda: client.notifications)
    own_serve.kill_daemon()
    # Whether anything changed meanwhile is not known, so it is told that something may have.
    assert client.wait(lambda: client.received(UPDATED))[0]["uri"] == resources.APPROVALS


@pytest.mark.parametrize(
    "allowed", [("--channel", "slack"), ("--session", "agent:main:slack:direct:5")]
)
def test_an_allow_list_holds_for_tools_events_resources_and_pushes(allowed, quiet, serve):
    quiet.inject("secret plan")
    client = serve(quiet, *allowed)
    client.request("resources/subscribe", {"uri": resources.uri_of("default", OWNER_CHAT)})
    hidden = quiet.inject("secret plan")["message_id"]
    approval = quiet.raise_approval()
    shown = quiet.inject("open plan", sender=5, channel="slack")["session_key"]

    assert client.pushed(1) == client.polled(1) == ["open plan"] and not client.received(UPDATED)
    assert [c["sessionKey"] for c in client.data("conversations_list")["conversations"]] == [shown]
    assert [m["sessionKey"] for m in client.data("messages_search", query="plan")["matches"]] == [
        shown
    ]
    assert client.data("permissions_list_open")["approvals"] == []
    assert "No approval" in client.error(
        "permissions_respond", kind="exec", id=approval, decision="deny"
    )
    arguments = {
        "session_key": OWNER_CHAT,
        "message_id": hidden,
        "text": "x",
        "emoji": "x",
        "query": "x",
    }
    for name, tool in client.tools().items():
        if "session_key" in tool["inputSchema"]["properties"] and not name.startswith("events"):
            assert "conversation not found" in client.error(name, **arguments), name
    assert OWNER_CHAT not in json.dumps(client.request("resources/list"))
    read = client.start("resources/read", {"uri": resources.uri_of("default", OWNER_CHAT)})
    assert client.response(read)["error"]["code"] == -32002


def test_read_only_and_no_approvals_take_the_tools_away(quiet, serve):
    quiet.write("hi")
    reader, blind = serve(quiet, "--read-only"), serve(quiet, "--no-approvals")
    assert all(tool["annotations"]["readOnlyHint"] for tool in reader.tools().values())
    assert "not found" in reader.error("messages_send", session_key=OWNER_CHAT, text="x")
    approval = quiet.raise_approval()
    reader.events(1)
    for client in (reader, blind):
        assert "not found" in client.error(
            "permissions_respond", kind="exec", id=approval, decision="deny"
        )
    assert blind.polled() == [] and resources.APPROVALS not in json.dumps(
        blind.request("resources/list")
    )
    assert "error" in blind.response(blind.start("resources/read", {"uri": resources.APPROVALS}))
    assert quiet.outbox() == [] and quiet.decision(approval) is None


def test_a_prompt_is_settled_once_by_a_later_answer_even_across_a_restart(quiet, own_serve):
    client = own_serve(quiet)
    quiet.write("yes abcde")
    client.events(1)
    for request_id in ("abcde", "fghij"):
        client.ask_permission(request_id)
    own_serve.kill_daemon()
    quiet.write("yes abcde, I think", "Y\u00a0Abcde!", "no abcde", "n fghij", "end")
    assert client.pushed(4) == ["yes abcde", "yes abcde, I think", "no abcde", "end"]
    assert client.received(PERMISSION) == [
        {"request_id": "abcde", "behavior": "allow"},
        {"request_id": "fghij", "behavior": "deny"},
    ]
