import asyncio
import base64
import json
import ssl

import pytest

from clawspan_common.errors import ClawspanError
from tests.support.certificates import Authority
from tests.support.upstream import logged
from tests.support.upstream_http import HttpUpstream
from tests.support.waiting import eventually


@pytest.fixture
def server(log):
    with HttpUpstream(log=str(log)) as server:
        yield server


@pytest.mark.parametrize("style", ["json", "events", "resumed"])
async def test_streamable_http_carries_headers_and_the_session_then_ends_it(rig, style):
    with HttpUpstream(style, tools=["a"], revision="2025-03-26") as server:
        probed = await rig.probe(server.entry(headers={"X-Key": "${KEY}"}), KEY="k")
    assert probed.tools == ["a"]
    assert {headers["x-key"] for *_, headers in server.requests} == {"k"}
    assert server.requests[-1][2]["mcp-protocol-version"] == "2025-03-26"
    assert not server.sessions


@pytest.mark.parametrize(("path", "kind"), [("/sse", "sse"), ("/mcp", "streamable-http")])
async def test_a_bare_url_is_tried_as_sse_and_then_as_streamable_http(rig, server, path, kind):
    assert (await rig.probe({"url": server.base + path})).transport == kind
    assert server.requests[0][0] == "GET"


async def test_a_named_transport_is_not_second_guessed(rig, server):
    with pytest.raises(ClawspanError, match="--transport streamable-http"):
        await rig.probe(server.entry(transport="sse"))


async def test_a_user_and_password_in_the_url_become_basic_authentication(rig, server):
    await rig.probe(server.entry(url=server.base.replace("//", "//me:p%40ss@") + "/mcp"))
    assert (
        server.requests[0][2]["authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    )


async def test_headers_follow_a_redirect_within_the_origin_only(rig, server):
    with HttpUpstream() as other:
        server.redirects = {"/mcp": "/moved", "/moved": f"{other.base}/mcp"}
        await rig.probe(server.entry(headers={"X-Key": "k", "Authorization": "Bearer t"}))
    assert all("x-key" in h and "mcp-session-id" not in h for *_, h in server.requests)
    assert other.requests
    assert not any({"x-key", "authorization"} & set(h) for *_, h in other.requests)


async def test_a_loop_of_redirects_ends(rig, server):
    server.redirects = {"/mcp": "/mcp"}
    with pytest.raises(ClawspanError, match="redirects over 20"):
        await rig.probe(server.entry())


@pytest.mark.parametrize(
    ("status", "said"),
    [(401, "clawspan login s"), (404, "Check its `url`"), (503, "later"), (200, "without an MCP")],
)
async def test_a_refusal_names_the_next_step_and_no_secret(rig, server, status, said):
    server.refusal = status, "neither from-header nor from-query is right"
    url, headers = f"{server.base}/mcp?token=from-query", {"X-Api-Key": "from-header"}
    with pytest.raises(ClawspanError, match=said) as failure:
        await rig.probe(server.entry(url=url, headers=headers))
    assert "from-" not in failure.value.message


async def test_a_header_that_would_smuggle_another_is_refused_without_being_quoted(rig, server):
    with pytest.raises(ClawspanError, match="not valid HTTP") as failure:
        await rig.probe(server.entry(headers={"X-A": "hush\r\nX-B: 1"}))
    assert "hush" not in failure.value.message
    assert not server.requests


async def test_a_server_that_is_down_is_reported(rig):
    with HttpUpstream() as server:
        pass
    with pytest.raises(ClawspanError, match="Cannot connect"):
        await rig.probe({"url": server.base})


async def test_tls_is_verified_unless_told_otherwise_and_a_client_certificate_is_shown(rig):
    authority = Authority(rig.folder)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.file)
    tls.load_cert_chain(*authority.issue())
    tls.verify_mode = ssl.CERT_REQUIRED
    mine = dict(zip(("clientCert", "clientKey"), map(str, authority.issue("me")), strict=True))
    with HttpUpstream(tls=tls, tools=["a"]) as server:
        with pytest.raises(ClawspanError, match="CERTIFICATE_VERIFY_FAILED"):
            await rig.probe(server.entry(**mine))
        with pytest.raises(ClawspanError):
            await rig.probe(server.entry(sslVerify=False))
        for unusable in ("openclaw.json", "a\0b"):
            with pytest.raises(ClawspanError, match="PEM files"):
                await rig.probe(server.entry(clientCert=unusable))
        assert not server.requests
        assert (await rig.probe(server.entry(sslVerify=False, **mine))).tools == ["a"]
        assert (await rig.probe(server.entry(**mine), SSL_CERT_FILE=str(authority.file))).tools


@pytest.mark.parametrize("parallel", [False, True])
async def test_calls_that_meet_an_expired_session_run_once_in_a_new_one(rig, server, log, parallel):
    rig.save({"s": server.entry(supportsParallelToolCalls=parallel)})
    client = await rig.connect()
    await client.data("s__echo")
    server.sessions.clear()
    await asyncio.gather(*(client.data("s__echo") for _ in range(4)))
    assert (len(logged(log, "call")), len(server.sessions)) == (5, 1)


async def test_a_call_in_flight_outlasts_its_session_and_is_not_repeated(rig, server, log):
    rig.save({"s": server.entry(supportsParallelToolCalls=True)})
    client, done = await rig.connect(), rig.folder / "done"
    running = asyncio.create_task(client.data("s__wait", path=str(done)))
    await eventually(lambda: logged(log, "call"))
    server.sessions.clear()
    await client.data("s__echo")
    done.touch()
    assert await running
    assert logged(log, "call") == ["wait", "echo"]


@pytest.mark.parametrize(
    ("status", "code", "sent"), [(400, -32000, 2), (404, -32001, 2), (400, -32603, 1), (500, 1, 1)]
)
async def test_only_a_refusal_by_the_transport_counts_as_an_expired_session(
    rig, server, status, code, sent
):
    def refuse(message):
        if message.get("method") != "tools/call":
            return None
        calls.append(message)
        error = {"code": code, "message": "No valid session"}
        return status, json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": error})

    calls, server.refusal = [], refuse
    rig.save({"s": server.entry()})
    client = await rig.connect()
    answer = await client.response(await client.start_call("s__echo"))
    assert "error" in answer or answer["result"]["isError"]
    assert len(calls) == sent


async def test_the_stream_of_changes_is_asked_for_again_and_renewed_with_its_session(rig):
    with HttpUpstream(scheme="n") as server:
        server.listening = [503, 200, 400, 200, 404]
        rig.save({"s": server.entry()})
        await (await rig.connect()).request("resources/subscribe", {"uri": "n://one"})
        methods = lambda: [message.get("method") for message in server.upstream.seen]  # noqa: E731
        await eventually(lambda: methods().count("resources/subscribe") == 2)
        assert methods().count("initialize") == 2
        gets = [headers for method, _, headers in server.requests if method == "GET"]
        assert len({headers["mcp-session-id"] for headers in gets[:5]}) == 1


async def test_a_stateless_server_s_changes_are_asked_for_again(rig, server, monkeypatch):
    monkeypatch.setattr("clawspan_registry.upstream.connection.RELISTEN_SECONDS", 0)
    monkeypatch.setattr("clawspan_registry.hub.runtime.LINGER_SECONDS", 600)
    streams = [(200, ""), (503, ""), (200, "")]

    def answer(message):
        if message.get("method") == "subscriptions/listen" and streams:
            return streams.pop(0)
        body = {"result": {"capabilities": {"tools": {}}}}
        if message.get("method") not in ("server/discover", "tools/list"):
            body = {"error": {"code": -32601, "message": "no"}}
        return 200, json.dumps({"jsonrpc": "2.0", "id": message.get("id")} | body)

    server.refusal = answer
    rig.save({"s": server.entry()})
    await (await rig.connect()).tools()
    await eventually(lambda: not streams)


async def test_a_read_is_made_again_in_a_new_session(rig):
    with HttpUpstream(scheme="n") as server:
        rig.save({"s": server.entry()})
        client = await rig.connect()
        await client.data("s__echo")
        server.sessions.clear()
        assert (await client.request("resources/read", {"uri": "n://one"}))["contents"]


async def test_an_sse_stream_that_ends_is_opened_again_for_the_next_call(rig, server):
    rig.save({"s": {"url": f"{server.base}/sse"}})
    client = await rig.connect()
    waiting = await client.start_call("s__ask", method="ping", times=1)
    assert (await client.response(waiting))["result"]["structuredContent"]["replies"][0][
        "result"
    ] == {}
    server.stream.put(None)
    await client.call("s__echo")
    assert await client.data("s__echo")


async def test_a_large_result_arrives_as_one_event(rig):
    with HttpUpstream("events") as server:
        rig.save({"s": server.entry()})
        text = "é" * 1_000_000
        assert (await (await rig.connect()).data("s__echo", text=text))["arguments"]["text"] == text
