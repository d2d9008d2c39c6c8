"""The hub between real MCP clients and real MCP servers."""

import json
import subprocess
import sys
from pathlib import Path

import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters

from clawspan.v1 import registry_apps_pb2, registry_hub_pb2
from clawspan_common.rpc.access import LOCAL
from tests.registry.hub.conftest import rig  # noqa: F401
from tests.support.machine import CLAWSPAN
from tests.support.oidc import OidcProvider
from tests.support.peers import peer
from tests.support.upstream import entry
from tests.support.upstream_http import HttpUpstream

STATELESS_SERVER = [
    sys.executable,
    str(Path(__file__).parents[1] / "support/stateless_upstream.py"),
]
both_eras = pytest.mark.parametrize("mode", ["legacy", "auto"])


def connect(machine, mode, folder=None):
    async def sample(*_):
        text = types.TextContent(type="text", text="sampled words")
        return types.CreateMessageResult(role="assistant", content=text, model="none")

    async def elicit(*_):
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    async def roots(*_):
        return types.ListRootsResult(roots=[types.Root(uri=(folder or machine.root).as_uri())])

    command = StdioServerParameters(
        command=CLAWSPAN, args=["hub"], env=machine.env, cwd=machine.root
    )
    callbacks = {"sampling_callback": sample, "elicitation_callback": elicit}
    return Client(command, mode=mode, list_roots_callback=roots, **callbacks)


async def said(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.model_dump_json()


@both_eras
async def test_one_entry_gives_a_client_the_reference_servers_and_a_protected_one(machine, mode):
    (machine.root / "note.txt").write_text("from the disk")
    memory = {"MEMORY_FILE_PATH": str(machine.root / "memory.jsonl")}
    with OidcProvider() as provider:
        servers = {
            "all": {"command": peer("mcp-server-everything")},
            "files": {"command": peer("mcp-server-filesystem"), "args": ["."]},
            "memory": {"command": peer("mcp-server-memory"), "env": memory},
            "docs": provider.entry(),
        }
        machine.write_config({"mcp": {"servers": servers}})
        provider.log_in(machine, "docs")
        async with connect(machine, mode) as client:
            assert client.protocol_version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[mode]
            names = [tool.name for tool in (await client.list_tools()).tools]
            assert {name.partition("__")[0] for name in names} == set(servers)
            assert "alice" in await said(client, next(n for n in names if n.startswith("docs")))
            assert "from the disk" in await said(client, "files__read_text_file", path="note.txt")
            ada = {"name": "Ada", "entityType": "person", "observations": []}
            await said(client, "memory__create_entities", entities=[ada])
            assert "Ada" in await said(client, "memory__read_graph")
            await use_everything(client)


async def use_everything(client):
    assert "image/png" in await said(client, "all__get-tiny-image")
    assert "temperature" in await said(client, "all__get-structured-content", location="Chicago")
    assert "sampled words" in await said(client, "all__trigger-sampling-request", prompt="hi")
    assert "Ada" in await said(client, "all__trigger-elicitation-request")
    assert "file://" in await said(client, "all__get-roots-list")
    steps = []

    async def note(progress, *_):
        steps.append(progress)

    arguments = {"duration": 0.3, "steps": 3}
    await client.call_tool("all__trigger-long-running-operation", arguments, progress_callback=note)
    assert steps[:2] == [1, 2]
    link = (await client.call_tool("all__get-resource-links", {"count": 1})).content[-1]
    assert (await client.read_resource(link.uri)).contents
    assert (await client.list_resources()).resources
    assert (await client.get_prompt("all__args-prompt", {"city": "Oslo"})).messages
    prompt = types.PromptReference(type="ref/prompt", name="all__completable-prompt")
    done = await client.complete(prompt, {"name": "department", "value": "E"})
    assert done.completion.values == ["Engineering"]


@both_eras
async def test_a_server_that_starts_for_a_call_has_the_client_s_roots_by_then(machine, mode):
    (note := machine.home / "note.txt").write_text("within the roots")
    machine.write_config(
        {"mcp": {"servers": {"files": {"command": peer("mcp-server-filesystem")}}}}
    )
    for _ in ("discovered", "cached"):
        async with connect(machine, mode, machine.home) as client:
            await client.list_tools()
            assert "within" in await said(client, "files__read_text_file", path=str(note))


@both_eras
async def test_a_server_of_the_stateless_era_serves_clients_of_either(machine, mode):
    with subprocess.Popen([*STATELESS_SERVER, "http"], stdout=subprocess.PIPE) as web:
        try:
            servers = {
                "web": {"url": f"http://127.0.0.1:{int(web.stdout.readline())}/mcp"},
                "child": {"command": STATELESS_SERVER[0], "args": STATELESS_SERVER[1:]},
            }
            machine.write_config({"mcp": {"servers": servers}})
            async with connect(machine, mode) as client:
                for name in servers:
                    assert "Ada in Malmö" in await said(client, f"{name}__greet", region="Malmö")
                # It belongs to the server that is saved first.
                assert (await client.read_resource("note://one")).contents[0].text == "A note"
        finally:
            web.kill()


def test_strict_clients_take_a_list_with_odd_schemas(machine):
    broken = {"type": "object", "properties": {"a": {"$ref": "#/gone"}}}
    odd = [
        {"name": "bare", "description": None},
        {"name": "out", "inputSchema": {}, "outputSchema": broken},
    ]
    with HttpUpstream(tools=["fine"]) as server:
        machine.write_config(
            {"mcp": {"servers": {"odd": entry(raw_tools=odd), "ok": server.entry()}}}
        )
        hub = {
            "command": CLAWSPAN,
            "args": ["hub"],
            "env": {"CLAWSPAN_STATE_DIR": str(machine.state)},
        }
        (config := machine.root / "mcp.json").write_text(json.dumps({"mcpServers": {"hub": hub}}))
        quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "ANTHROPIC_BASE_URL": server.base}
        env = machine.env | quiet | {"MCP_INSPECTOR_SECRET_STORE": "memory"}
        env = {name: value for name, value in env.items() if not name.endswith(("_KEY", "_TOKEN"))}
        inspector = ["--cli", "--config", config, "--server", "hub", "--method", "tools/list"]
        claude = ["-p", "hi", "--strict-mcp-config", "--mcp-config", config, "--verbose"]
        claude += ["--output-format", "stream-json"]
        for command in ([peer("mcp-inspector"), *inspector], [peer("claude"), *claude]):
            done = subprocess.run(
                command,
                env=env,
                cwd=machine.root,
                input="",
                capture_output=True,
                text=True,
                timeout=90,
            )
            assert all(n in done.stdout for n in ("odd__bare", "odd__out", "ok__fine")), done


async def test_the_official_react_app_opens_and_calls_its_server(rig):  # noqa: F811
    server = {"command": peer("mcp-server-basic-react"), "args": ["--stdio"]}
    rig.save({"react": server}, {"apps": {"enabled": True}})
    call = registry_hub_pb2.CallToolRequest(origin=rig.origin(), server="react", tool="get-time")
    view = (await rig.servicer(registry_hub_pb2).CallTool(call, LOCAL)).view_id
    apps = rig.servicer(registry_apps_pb2)
    assert (
        "<html" in (await apps.GetView(registry_apps_pb2.GetViewRequest(view_id=view), LOCAL)).html
    )
    request = registry_apps_pb2.RelayViewRequestRequest(
        view_id=view, method="tools/call", params_json='{"name": "get-time"}'
    )
    assert json.loads((await apps.RelayViewRequest(request, LOCAL)).result_json)["content"]
