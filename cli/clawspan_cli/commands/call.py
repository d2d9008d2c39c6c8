from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clawspan.v1 import registry_hub_pb2 as pb
from clawspan_cli import oneshot, output, panels
from clawspan_cli.invocation import inert, warn
from clawspan_cli.servers import calls
from clawspan_common.errors import InvalidArgument
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.registry_hub_pb2_grpc import HubServiceAsyncStub

app = typer.Typer()


@app.command(rich_help_panel=panels.SERVERS)
def call(
    server: calls.Name,
    tool: Annotated[str | None, typer.Argument(help="Without it, the tools are listed.")] = None,
    arguments: Annotated[
        str, typer.Argument(metavar="[JSON]", help="A JSON object, or - to read it from stdin.")
    ] = "",
    as_json: Annotated[bool, output.JSON_OPTION] = False,
) -> None:
    """Call a tool of a saved server. Exits with 1 if the tool reports a failure."""
    if tool is None:
        return _print_tools(oneshot.run(lambda peers: _list(peers, server)), as_json)
    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig") if arguments == "-" else arguments
        request = pb.CallToolRequest(server=server, tool=tool, arguments_json=text.strip())
    except UnicodeError:
        raise InvalidArgument("The arguments are not UTF-8 text.") from None
    response = oneshot.run(lambda peers: _call(peers, request))
    if as_json:
        output.print_json_text(response.result_json)
    elif (said := _as_text(response.result_json)) and response.is_error:
        warn(said)
    elif said:
        print(inert(said) if sys.stdout.isatty() else said)
    raise typer.Exit(int(response.is_error))


async def _list(peers: Peers, server: str) -> pb.ListToolsResponse:
    hub: HubServiceAsyncStub = peers.client(pb)
    origin = oneshot.origin(peers, "registry")
    return await hub.ListTools(pb.ListToolsRequest(origin=origin, server=server))


async def _call(peers: Peers, request: pb.CallToolRequest) -> pb.CallToolResponse:
    hub: HubServiceAsyncStub = peers.client(pb)
    if origin := oneshot.origin(peers, "registry"):
        request.origin.CopyFrom(origin)
    return await hub.CallTool(request)


def _print_tools(response: pb.ListToolsResponse, as_json: bool) -> None:
    for warning in response.warnings:
        warn(warning)
    tools = [
        {
            "name": t.name,
            "description": t.description,
            "inputSchema": json.loads(t.input_schema_json),
        }
        for t in response.tools
    ]
    if as_json:
        return output.print_json({"tools": tools})
    rows = [(t["name"], _signature(t["inputSchema"]), t["description"][:200]) for t in tools]
    return output.print_table(("Tool", "Arguments", "Description"), rows)


def _signature(schema: dict[str, Any]) -> str:
    required = schema.get("required", ())
    return ", ".join(name + "?" * (name not in required) for name in schema.get("properties", ()))


def _as_text(result_json: str) -> str:
    import msgspec

    sys.set_int_max_str_digits(0)  # JSON sets no limit to a number's length.
    result = msgspec.json.decode(result_json, type=dict[str, msgspec.Raw])
    content = json.loads(bytes(result.get("content", b"[]")))
    if isinstance(content, list) and content:
        return "\n".join(map(_block_text, content))
    data = result.get("structuredContent")
    return msgspec.json.format(data, indent=2).decode() if data else ""


def _block_text(block: object) -> str:
    match block:
        case {"text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link", "uri": str(uri)}:
            return uri
        case {"mimeType": str(kind)} | {"resource": {"mimeType": str(kind)}} | {"type": str(kind)}:
            return f"[{kind}; --json prints it]"
    return json.dumps(block)
