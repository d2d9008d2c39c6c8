import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from clawspan_cli.simulated.driver import SimulatedGateway
from tests.support.upstream import entry, logged
from tests.support.waiting import GUARD, until
from tests.support.web import OPENING, HttpMcp, create_token, events_of, messages_of, stateless


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def connect(ui, save, tokens, log):
    parallel = {"supportsParallelToolCalls": True}
    save({"a": entry(log) | parallel, "b/ü": entry(tools=["echo"])})
    return lambda path="/mcp/tools/a", who="caller": HttpMcp(ui.url, path, tokens.get(who, who))


def test_the_hub_is_served_whole_by_name_and_with_options(connect):
    assert {"a__echo", "a__wait"} < set(connect("/mcp/tools").initialize().tools())
    assert connect("/mcp/tools/b%2F%C3%BC").initialize().tools() == ["echo"]
    assert len(connect("/mcp/tools?search").initialize().tools()) == 2
    assert all(t.startswith("a__") for t in connect("/mcp/tools?only=a").initialize().tools())


def test_the_bridge_is_served_with_the_tools_that_the_scopes_allow(connect, save):
    with SimulatedGateway() as gateway:
        save({}, gateway)
        reader = connect("/mcp/channels", "reader").initialize()
        gateway.inject("hello")
        assert until(lambda: reader.data("conversations_list")["conversations"])
        assert "messages_send" not in reader.tools()
        assert "messages_send" in connect("/mcp/channels", "admin").initialize().tools()


@pytest.mark.parametrize(
    ("path", "who", "status"),
    [
        ("/mcp/tools", "wrong", 401),
        ("/mcp/channels", "wrong", 401),
        ("/mcp/tools", "reader", 403),
        ("/mcp/channels", "caller", 403),
        ("/mcp/tools/b%2F%C3%BC", "limited", 404),
        ("/mcp/tools/missing", "caller", 404),
        ("/mcp/elsewhere", "caller", 404),
        ("/mcp", "caller", 404),
        ("/mcp/tools?onyl=a", "caller", 400),
        ("/mcp/tools?only=", "caller", 400),
        ("/mcp/tools?agent=", "caller", 400),
        ("/mcp/tools/a?only=b", "caller", 400),
        ("/mcp/tools?only=a&only=a", "caller", 400),
        ("/mcp/tools?search=perhaps", "caller", 400),
    ],
)
def test_a_refusal_has_its_status_and_a_message(connect, path, who, status):
    client = connect(path, who)
    response = client.post(client.message("initialize", OPENING))
    assert (response.status_code, "mcp-session-id" in response.headers) == (status, False)
    assert response.json()["error"]["message"]
    assert ("www-authenticate" in response.headers) == (status == 401)


def test_neither_a_cookie_nor_an_empty_token_stands_for_the_owner(connect, owner):
    opening = connect().message("initialize", OPENING)
    for headers in ({}, {"authorization": "Bearer"}, {"authorization": "Basic eDp5"}):
        assert owner.http.post("/mcp/tools", json=opening, headers=headers).status_code == 401


def test_a_session_belongs_to_its_token_and_its_url(connect):
    session = connect().initialize().http.headers["mcp-session-id"]
    for client in (connect(who="other"), connect("/mcp/tools")):
        response = client.post(client.message("ping"), **{"mcp-session-id": session})
        assert response.status_code == 404


def test_deleting_a_session_ends_it_and_its_server(connect):
    client = connect().initialize()
    pid = client.data("about")["pid"]
    assert client.data("about")["pid"] == pid
    assert client.http.delete(client.url).status_code == 204
    assert client.post(client.message("ping")).status_code == 404
    until(lambda: not psutil.pid_exists(pid))


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"{", {}, 400),
        (b"", {}, 400),
        (b'[{"jsonrpc":"2.0","id":1,"method":"ping"}]', {}, 400),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', {}, 400),
        (b'{"jsonrpc":"2.0","id":1}', {}, 400),
        (b"[" * 100_000, {}, 400),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping"}', {"mcp-session-id": ""}, 400),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping"}', {"mcp-session-id": "x.y"}, 404),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping"}', {"mcp-protocol-version": "1999"}, 400),
        (b"{}", {"content-type": "text/plain"}, 415),
        (b"{}", {"accept": "text/html"}, 406),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_request_is_refused_and_the_session_goes_on(connect, body, headers, status):
    client = connect().initialize()
    headers = {"content-type": "application/json"} | headers
    response = client.http.post(client.url, content=body, headers=headers)
    assert (response.status_code, "error" in response.json()) == (status, True)
    assert client.request("ping") == {}


def test_an_oversized_request_is_refused_before_its_body_is_sent(connect):
    client = connect()
    url = urlsplit(client.url)
    with closing(HTTPConnection(url.netloc, timeout=GUARD)) as connection:
        announced = {"content-type": "application/json", "content-length": str(65 << 20)}
        connection.request("POST", url.path, headers=dict(client.http.headers) | announced)
        assert connection.getresponse().status == 413


def test_an_indented_or_large_body_arrives_whole(connect):
    client = connect().initialize()
    text = "line\n" * 600_000
    body = json.dumps(client.calling("echo", text=text), indent=2).replace("\n", "\r\n")
    response = client.http.post(
        client.url, content=body, headers={"content-type": "application/json"}
    )
    assert messages_of(response)[-1]["result"]["structuredContent"]["arguments"] == {"text": text}


def test_calls_at_once_each_get_their_own_answer(connect):
    client = connect().initialize()
    with ThreadPoolExecutor(16) as pool:
        echoed = pool.map(lambda n: client.data("echo", n=n)["arguments"]["n"], range(100))
        assert list(echoed) == list(range(100))


def test_a_servers_question_travels_on_the_calls_own_stream(connect):
    client = connect().initialize(elicitation={})
    with client.stream(client.calling("ask", method="elicitation/create")) as response:
        events = events_of(response)
        question = next(events)
        assert question["method"] == "elicitation/create"
        assert (
            client.post({"id": question["id"], "result": {"action": "decline"}}).status_code == 202
        )
        (answer,) = events
    assert answer["result"]["structuredContent"]["replies"][0]["result"] == {"action": "decline"}


def test_what_belongs_to_no_request_waits_for_the_get_stream(connect):
    client = connect().initialize()
    client.tools()
    client.data("grow")
    with client.stream() as response:
        assert next(events_of(response))["method"] == "notifications/tools/list_changed"


def test_an_id_in_use_is_refused_and_cancelling_ends_the_stream(connect, log):
    client = connect().initialize()
    waiting = client.calling("wait")
    with client.stream(waiting) as response:
        until(lambda: logged(log, "call"))
        assert "not in use" in client.post(waiting).json()["error"]["message"]
        client.post({"method": "notifications/cancelled", "params": {"requestId": waiting["id"]}})
        assert list(events_of(response)) == []
    until(lambda: logged(log, "cancelled"))


def test_revoking_a_token_ends_its_stream(connect, ui):
    client = connect(who=create_token(ui.machine, "brief", "call")).initialize()
    with client.stream() as response:
        ui.machine.run("token", "revoke", "brief")
        assert list(events_of(response)) == []
    until(lambda: client.post(client.message("ping")).status_code == 401)


def test_stateless_clients_may_use_the_same_id_and_leaving_cancels(connect, log):
    first, second = connect(), connect()
    waiting, headers = stateless(first.calling("wait"))
    with first.stream(waiting, **headers):
        until(lambda: logged(log, "call"))
        echo, headers = stateless(second.calling("echo"))
        response = second.post(echo, **headers)
        assert messages_of(response)[-1]["id"] == echo["id"] == waiting["id"]
        assert "mcp-session-id" not in response.headers
        assert not logged(log, "cancelled")
    until(lambda: logged(log, "cancelled"))


def test_a_stateless_subscription_is_named_by_the_clients_own_id(connect):
    client = connect()
    wanted = {"notifications": {"toolsListChanged": True}}
    listen, headers = stateless(client.message("subscriptions/listen", wanted) | {"id": "mine"})
    with client.stream(listen, **headers) as response:
        meta = next(events_of(response))["params"]["_meta"]
    assert meta == {"io.modelcontextprotocol/subscriptionId": "mine"}


@pytest.mark.parametrize(
    ("method", "changed", "status", "code"),
    [
        ("tools/call", {"mcp-name": "=?base64?ZWNobw==?="}, 200, None),
        ("tools/call", {"mcp-name": "other"}, 400, -32020),
        ("tools/call", {"mcp-method": "tools/list"}, 400, -32020),
        ("tools/call", {"mcp-protocol-version": "2030-01-01"}, 400, -32022),
        ("no/such", {}, 404, -32601),
    ],
)
def test_stateless_headers_must_agree_with_the_body(connect, method, changed, status, code):
    client = connect()
    message, headers = stateless(client.message(method, {"name": "echo"}))
    response = client.post(message, **headers | changed)
    assert response.status_code == status
    assert messages_of(response)[-1].get("error", {}).get("code") == code


def test_a_call_runs_only_if_its_mirrored_arguments_agree(connect, save, log):
    schema = {"type": "object", "properties": {"area": {"type": "string", "x-mcp-header": "Area"}}}
    save({"a": entry(log, tools=[{"name": "echo", "inputSchema": schema}])})
    client = connect(who="other")
    message, headers = stateless(client.calling("echo", area="north"))

    def outcome(*areas):
        sent = [*headers.items(), *(("Mcp-Param-Area", area) for area in areas)]
        response = client.http.post(client.url, json=message, headers=sent)
        return messages_of(response)[-1].get("error", {}).get("code")

    assert {outcome(), outcome("south"), outcome("north", "north")} == {-32020}
    assert not logged(log, "call")
    assert outcome("north") is None
    assert "result" in messages_of(client.initialize().post(client.calling("echo", area="x")))[-1]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_works_in_both_eras(connect, ui, tokens, mode):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    headers = {"authorization": f"Bearer {tokens['caller']}"}
    async with httpx2.AsyncClient(headers=headers, trust_env=False) as http:
        transport = streamable_http_client(f"{ui.url}/mcp/tools/a", http_client=http)
        async with Client(transport, mode=mode) as client:
            assert client.protocol_version == ("2026-07-28" if mode == "auto" else "2025-11-25")
            result = await client.call_tool("echo", {"n": 1})
    assert result.structured_content["arguments"] == {"n": 1}
