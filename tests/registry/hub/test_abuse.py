"""Servers and clients that break the protocol, flood it or stop reading."""

import asyncio
import json

import pytest

from clawspan_common.mcp import jsonrpc
from clawspan_registry.hub import calls
from tests.support.upstream import entry, logged
from tests.support.upstream_http import HttpUpstream
from tests.support.waiting import eventually

TOOLS = ["raw", "echo", "say", "wait"]
UPDATED = "notifications/resources/updated"


def answer(body):
    return '{"jsonrpc":"2.0","id":ID,' + body + "}"


@pytest.fixture
async def client(rig, log):
    server = entry(log, tools=TOOLS, scheme="n") | {"supportsParallelToolCalls": True}
    rig.save({"s": server, "other": entry()})
    return await rig.connect({"sampling": {}})


@pytest.mark.parametrize(
    "text",
    [
        answer('"result":7'),
        answer('"result":{"content":['),
        answer('"error":"no"'),
        answer('"result":{"a":' + "[" * 100_000 + "]" * 100_000 + "}"),
        '{"id":ID,"result":{}}',
    ],
    ids=["no object", "cut short", "odd error", "too deep", "no version"],
)
async def test_a_broken_answer_fails_its_call_alone(client, log, text):
    assert "answer is broken" in await client.error("s__raw", text=text)
    assert await client.data("s__echo")
    assert len(logged(log, "start")) == 1


@pytest.mark.parametrize(
    ("said", "failed"),
    [
        ('{ "isError" :\ttrue }', True),
        ('{"is\\u0045rror":true}', True),
        ('{"isError":"true"}', False),
        ('{"structuredContent":{"isError":true}}', False),
        ("{}", False),
    ],
)
def test_a_failure_is_recognised_however_it_is_spelled(said, failed):
    frame = answer(f'"result":{said}').replace("ID", "1").encode()
    assert calls.reports_error(jsonrpc.parse(frame).result) == failed


async def test_a_server_that_logs_what_it_receives_is_not_taken_to_say_it(rig):
    rig.save({"s": entry(tools=["raw", "about"], chatty=True)})
    client = await rig.connect()
    assert not [m for m in (await client.data("s__about"))["seen"] if "error" in m]
    # Our answer to this has the id of our own call.
    ping = '{"jsonrpc":"2.0","id":ID,"method":"ping"}'
    assert await client.data("s__raw", text=ping, replies=1) == {}


async def test_a_stray_byte_does_not_reach_the_client(client):
    escaped = answer('"result":{"structuredContent":{"a":"é BYTE"}}')
    assert await client.data("s__raw", text=escaped, byte=0xFF) == {"a": "é \ufffd"}


async def test_a_batch_of_messages_is_taken_one_by_one(client):
    remark = '{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"hi"}}'
    batch = f"""[{remark}, {answer('"result":{"structuredContent":{"a":1}}')}]"""
    assert await client.data("s__raw", text=batch) == {"a": 1}
    assert client.received("notifications/message")


async def test_an_endless_stream_of_junk_ends_that_server(rig):
    rig.save({"s": {"command": "yes"}})
    assert "lines in a row are not MCP" in await (await rig.connect()).error("s__echo")


async def test_an_oversized_message_is_an_error_and_the_next_call_works(client, monkeypatch):
    monkeypatch.setattr("clawspan_registry.upstream.stdio.MAX_FRAME_BYTES", 10_000)
    assert "Ask it for less" in await client.error("s__echo", text="x" * 10_000)
    assert await client.data("s__echo")


async def test_a_server_that_asks_without_reading_is_ended(rig, monkeypatch):
    monkeypatch.setattr("clawspan_registry.upstream.stdio.MAX_UNREAD_BYTES", 10_000)
    rig.save({"s": {"command": "yes", "args": ['{"jsonrpc":"2.0","id":1,"method":"ping"}']}})
    assert "stopped reading" in await (await rig.connect()).error("s__echo")


async def test_a_flood_of_pings_takes_a_bounded_number_of_sockets(rig, monkeypatch):
    def answers():
        return [message for message in server.upstream.seen if "method" not in message]

    monkeypatch.setattr("clawspan_registry.upstream.streams.MAX_NOTICES", 3)
    pings = [{"jsonrpc": "2.0", "id": n, "method": "ping"} for n in range(50)]
    with HttpUpstream() as server:
        rig.save({"s": server.entry()})
        client = await rig.connect()
        await client.data("s__echo")
        server.refusal = lambda sent: "method" in sent and (200, json.dumps(pings))
        await client.error("s__echo")
        await client.close()
        await eventually(lambda: not server.sessions)
        assert len(answers()) == 3


async def stall(client):
    """Stops reading, with the outlet full."""
    client.stop_reading()
    for _ in range(2):
        await client.start_call("s__echo", text="x" * 300_000)
    await eventually(lambda: client.session.outlet.full)


async def test_a_client_that_stops_reading_hears_of_each_change_once_afterwards(client, log):
    await client.request("resources/subscribe", {"uri": "n://one"})
    await stall(client)
    update = {"method": UPDATED, "params": {"uri": "n://one"}}
    ask = {"id": "q", "method": "sampling/createMessage", "params": {}}
    last = await client.start_call("s__say", messages=[update] * 500 + [ask])
    await client.session.finish(30)
    before = client.session.outlet.backlog
    client.read_again()
    await client.response(last)
    await client.hears("sampling/createMessage")
    await client.hears(UPDATED)
    assert before < 601_000 and not client.received(UPDATED)


async def test_unread_results_are_capped_and_the_client_is_told(client, monkeypatch):
    monkeypatch.setattr("clawspan_common.mcp.session.MAX_BACKLOG_BYTES", 1_000_000)
    client.stop_reading()
    calls = [await client.start_call("s__echo", text="x" * 300_000) for _ in range(6)]
    small = await client.start_call("other__echo")
    await client.session.finish(30)
    client.read_again()
    errors = [
        r["error"] for r in await asyncio.gather(*map(client.response, calls)) if "error" in r
    ]
    assert ["result was dropped" in error["message"] for error in errors] == [True] * 3
    assert "result" in await client.response(small)
