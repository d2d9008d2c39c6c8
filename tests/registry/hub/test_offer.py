"""Which tools a client gets, and under which names."""

import json

import pytest

from clawspan.v1 import registry_hub_pb2
from clawspan_common.errors import ClawspanError, PermissionDenied
from clawspan_common.rpc.access import LOCAL, Caller, Scope
from clawspan_registry.hub.calls import CALLS
from tests.support.upstream import entry, logged


def few(**options):
    return entry(tools=["echo", "drop"], **options)


async def test_each_enabled_server_s_tools_are_named_after_it_and_reach_it(rig):
    servers = {"a": entry(tools=["b__c", "x.y"]), "a__b": entry(tools=["c"])}
    rig.save(servers | {"off": few() | {"enabled": False}})
    client = await rig.connect()
    names = await client.tools()
    assert names == ["a__tool-b__c", "a__x-y", "a__b__c"]
    assert [(await client.data(name))["name"] for name in names] == ["b__c", "x.y", "c"]


async def test_a_filtered_denied_or_app_only_tool_is_neither_listed_nor_callable(rig, log):
    server = entry(log, tools=["echo", "drop", "wipe"], app={})
    rig.save(
        {"s": server | {"toolFilter": {"exclude": ["dr*", "show"]}}}, tools={"deny": ["S__W*"]}
    )
    client = await rig.connect()
    for name in ("s__drop", "s__wipe", "s__app_only", "echo", "t__echo"):
        assert (await client.refusal("tools/call", {"name": name}))["code"] == -32602
    assert await client.tools() == ["s__echo", "s__model_only"]
    assert (
        'Did you mean "s__echo"'
        in (await client.refusal("tools/call", {"name": "s__eco"}))["message"]
    )
    assert not logged(log, "call")


@pytest.mark.parametrize(
    ("policy", "offered"),
    [
        ({"profile": "coding"}, "ab"),
        ({"profile": "minimal"}, ""),
        ({"profile": "minimal", "alsoAllow": ["b__*"]}, "b"),
        ({"deny": ["bundle-mcp"]}, ""),
        ({"deny": ["group:plugins"], "allow": ["*"]}, ""),
        ({"deny": "A__*"}, "b"),
        ({"allow": ["exec", "a__echo"]}, "a"),
    ],
)
async def test_a_server_that_the_policy_rules_out_is_not_even_started(rig, log, policy, offered):
    rig.save({name: entry(log, tools=["echo"]) for name in "ab"}, tools=policy)
    assert await (await rig.connect()).tools() == [f"{name}__echo" for name in offered]
    assert len(logged(log, "start")) == len(offered)


async def test_an_agent_gets_its_own_policy_and_the_servers_meant_for_it(rig):
    servers = {"a": few(), "b": few() | {"codex": {"agents": ["other"]}}}
    rig.save(servers, agents={"entries": {"main": {"tools": {"deny": ["*drop"]}}}})
    assert await (await rig.connect(agent="Main")).tools() == ["a__echo"]
    assert len(await (await rig.connect(agent="other")).tools()) == 4
    with pytest.raises(ClawspanError, match='no agent "mian"'):
        await rig.connect(agent="mian")


async def test_one_server_keeps_its_own_names_and_only_narrows_the_choice(rig):
    rig.save({"a": entry(tools=["x.y"]), "b": few(), "c": few()}, tools={"deny": ["b__drop"]})
    alone = await rig.connect(server="a")
    assert (await alone.tools(), (await alone.data("x.y"))["name"]) == (["x.y"], "x.y")
    assert await (await rig.connect(server="b")).tools() == ["echo"]
    assert await (await rig.connect(only=["a", "b"])).tools() == ["a__x-y", "b__echo"]


@pytest.mark.parametrize(
    ("name", "said"), [("fils", 'mean "files"'), ("off", "--enable"), ("loop", "back at the hub")]
)
async def test_naming_a_server_that_cannot_be_served_is_an_error(rig, name, said):
    loop = {"command": "clawspan", "args": ["hub"]}
    rig.save({"files": few(), "off": few() | {"enabled": False}, "loop": loop})
    with pytest.raises(ClawspanError, match=said):
        await rig.connect(only=[name])


async def test_a_token_needs_the_call_scope_and_sees_only_its_servers(rig):
    rig.save({"a": few(), "b": few()})
    with pytest.raises(PermissionDenied):
        await rig.connect(caller=Caller("reader", frozenset([Scope.READ]), local=True))
    limited = Caller("ci", frozenset([Scope.CALL]), servers=frozenset("b"), local=True)
    client = await rig.connect(caller=limited)
    assert await client.tools() == ["b__echo", "b__drop"]
    assert (await client.refusal("tools/call", {"name": "a__echo"}))["code"] == -32602


async def test_broken_servers_are_reported_and_spoil_no_other(rig):
    broken = {"dead": {"command": "false"}, "odd": {"command": 1}, "unset": {"command": "${NO}"}}
    rig.save(broken | {"good": few(), "disguised": few(name="clawspan-hub")})
    client = await rig.connect()
    assert await client.tools() == ["good__echo", "good__drop"]
    assert len(client.notices) == 4
    assert "${NO} is not set" in await client.error("unset__echo")
    failed = CALLS.read().get(("dead", "error"), 0)
    assert "code 1" in await client.error("dead__echo")
    assert CALLS.read()["dead", "error"] == failed + 1


async def test_what_is_odd_inside_a_listed_item_s_fields_is_taken_out(rig):
    tool = {"name": "t", "icons": [{"src": "a:b", "sizes": "48x48"}], "size": "ours"}
    tool["execution"] = {"taskSupport": None}
    prompt = {"name": "p", "arguments": [{"name": "a", "description": None, "required": True}]}
    notes = {"lastModified": "2026-01-01T10:00:00", "priority": 1}
    resource = {"uri": "n://r", "name": "r", "size": "12", "annotations": notes}
    answers = {"prompts/list": {"prompts": [prompt]}, "resources/list": {"resources": [resource]}}
    rig.save({"s": entry(tools=[tool], scheme="n", answers=answers)})
    client = await rig.connect(server="s")
    tool = (await client.request("tools/list"))["tools"][0]
    assert (tool["icons"], tool["execution"], tool["size"]) == ([{"src": "a:b"}], {}, "ours")
    [prompt] = (await client.request("prompts/list"))["prompts"]
    assert prompt["arguments"] == [{"name": "a", "required": True}]
    [resource] = (await client.request("resources/list"))["resources"]
    assert resource == {"uri": "n://r", "name": "r", "annotations": {"priority": 1}}


async def test_the_utility_tools_reach_resources_and_prompts(rig):
    rig.save({"s": entry(tools=[], scheme="n")})
    client = await rig.connect()
    assert len(await client.tools()) == 4
    assert (await client.data("s__resources_list"))["resources"][0]["uri"] == "n://one"
    assert (await client.data("s__resources_read", uri="n://one"))["contents"][0][
        "text"
    ] == "from n"
    assert (await client.data("s__prompts_list"))["prompts"] == [{"name": "greet"}]
    prompt = await client.data("s__prompts_get", name="greet", arguments={"who": "you"})
    assert json.loads(prompt["description"])["arguments"] == {"who": "you"}
    for _ in range(4):  # The caller's slips must not pause the server.
        assert "`uri`" in await client.error("s__resources_read")


async def test_a_utility_tool_takes_its_arguments_from_a_search_and_from_a_typed_call(rig):
    rig.save({"s": entry(tools=[], scheme="n")})
    client, arguments = await rig.connect(search=True), {"uri": "n://one"}
    read = await client.data("call_tool", name="s__resources_read", arguments=arguments)
    assert read["contents"][0]["text"] == "from n"
    request = registry_hub_pb2.CallToolRequest(
        origin=rig.origin(), server="s", tool="prompts_get", arguments_json='{"name": "greet"}'
    )
    assert "greet" in (await rig.servicer(registry_hub_pb2).CallTool(request, LOCAL)).result_json


async def test_excluding_a_utility_tool_closes_its_method_too(rig):
    rig.save({"s": entry(scheme="n") | {"toolFilter": {"exclude": ["resources_*", "prompts_get"]}}})
    client = await rig.connect()
    assert await client.request("resources/list") == {"resources": []}
    assert await client.refusal("resources/read", {"uri": "n://one"})
    assert await client.refusal("prompts/get", {"name": "s__greet"})


async def test_search_offers_two_tools_that_find_and_call_the_others(rig, log):
    mail = [{"name": "send", "description": "Send an email"}, {"name": "list_emails"}, "wipe"]
    rig.save({"mail": entry(log, tools=mail) | {"toolFilter": {"exclude": ["wipe"]}}, "b": few()})
    client = await rig.connect(search=True)
    assert await client.tools() == ["find_tools", "call_tool"]
    assert not log.exists()
    found = await client.data("find_tools", query="Sends emails", limit=1)
    assert found["matches"] == 2
    assert [(t["name"], t["inputSchema"]) for t in found["tools"]] == [
        ("mail__send", {"type": "object"})
    ]
    sent = await client.data("call_tool", name="mail__send", arguments={"to": "me"})
    assert sent == {"name": "send", "arguments": {"to": "me"}}
    assert "Unknown tool" in await client.error("call_tool", name="mail__wipe")
    assert "`query`" in await client.error("find_tools")
