"""The tool browser: one server's tools, each with a form that calls it."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from clawspan.v1 import registry_hub_pb2
from clawspan.v1.registry_hub_pb2 import CallToolRequest, ListToolsRequest
from clawspan_common.errors import InvalidArgument
from clawspan_common.rpc.access import Scope
from clawspan_web.pages.apps import frame_headers
from clawspan_web.pages.servers import Named
from clawspan_web.pages.signin import HOME
from clawspan_web.rendering import element_id, parsed, render_page, render_part
from clawspan_web.routing import Reply, action, page, while_connected
from clawspan_web.site import User

if TYPE_CHECKING:
    from clawspan.v1.registry_hub_pb2_grpc import HubServiceAsyncStub

#: A result is shown up to this many characters; `clawspan call` prints all of it.
MAX_SHOWN = 200_000
_BLANKS = {"string": "", "number": 0, "integer": 0, "boolean": False, "array": [], "object": {}}
#: Not SVG, which is a document.
_PICTURE = re.compile(r"image/(png|jpeg|gif|webp|avif)")


class Call(Named):
    tool: str
    arguments: str


class Parameter(NamedTuple):
    name: str
    type: str
    required: bool
    description: str
    start: object


class Block(NamedTuple):
    text: str = ""
    picture: str = ""


def parameters_of(schema_json: str) -> list[Parameter]:
    """Whatever can be read from a schema, however odd."""
    schema = _part(json.loads(schema_json or "{}"), dict)
    required = _part(schema.get("required"), list)
    parameters = []
    for name, raw in _part(schema.get("properties"), dict).items():
        field = _part(raw, dict)
        kind, choices = _part(field.get("type"), str), _part(field.get("enum"), list)
        start = field.get("default", choices[0] if choices else _BLANKS.get(kind))
        shown = " | ".join(map(json.dumps, choices)) or kind
        description = _part(field.get("description"), str)
        parameters.append(Parameter(name, shown, name in required, description, start))
    return parameters


def starter_of(parameters: list[Parameter]) -> str:
    return json.dumps({p.name: p.start for p in parameters if p.required}, indent=2)


def blocks_of(result_json: str) -> list[Block]:
    result = _part(parsed(result_json), dict)
    blocks = [_block(_part(block, dict)) for block in _part(result.get("content"), list)]
    return blocks or [_text(json.dumps(result, indent=2, ensure_ascii=False))]


def _block(block: dict[str, Any]) -> Block:
    kind = _part(block.get("mimeType"), str)
    if block.get("type") == "image" and _PICTURE.fullmatch(kind):
        return Block(picture=f"data:{kind};base64,{block.get('data')}")
    if block.get("type") == "text":
        return _text(_part(block.get("text"), str))
    return _text(json.dumps(block, indent=2, ensure_ascii=False))


def _text(text: str) -> Block:
    rest = f"\n… and {len(text) - MAX_SHOWN:,} more characters. `clawspan call` prints them all."
    return Block(text[:MAX_SHOWN] + rest * (len(text) > MAX_SHOWN))


def _part(value: object, kind: type[Any]) -> Any:
    return value if isinstance(value, kind) else kind()


async def show(request: Request, user: User) -> Response:
    """The page asks for the list itself, since listing may start the server."""
    user.caller.require(Scope.CALL)
    server = Named(request.query_params.get("server", "")).server
    headers = await frame_headers(request)
    return render_page("tools", 200, headers, user=user, path=HOME, server=server)


async def list_tools(request: Request, user: User, named: Named) -> Reply:
    hub: HubServiceAsyncStub = user.client(registry_hub_pb2)
    asked = ListToolsRequest(origin=user.site.origin(), server=named.server)
    found = await while_connected(request, hub.ListTools(asked))
    described = [(tool, parameters_of(tool.input_schema_json)) for tool in found.tools]
    tools = [(tool, parameters, starter_of(parameters)) for tool, parameters in described]
    return Reply(swap={"tools": render_part("tools", "tools", named.server, tools, found.warnings)})


async def call_tool(request: Request, user: User, call: Call) -> Reply:
    text = call.arguments.strip() or "{}"
    try:
        arguments = msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"The arguments are not JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise InvalidArgument('The arguments must be an object, such as {"name": "value"}.')
    hub: HubServiceAsyncStub = user.client(registry_hub_pb2)
    asked = CallToolRequest(
        origin=user.site.origin(),
        server=call.server,
        tool=call.tool,
        arguments_json=text,
    )
    answer = await while_connected(request, hub.CallTool(asked))
    place = f"{element_id(call.tool)}-result"
    shown = render_part("tools", "result", place, answer, blocks_of(answer.result_json), MAX_SHOWN)
    return Reply(swap={place: shown})


routes = [
    page(f"{HOME}/tools", show),
    action(f"{HOME}/tools/list", Named, list_tools),
    action(f"{HOME}/tools/call", Call, call_tool),
]
