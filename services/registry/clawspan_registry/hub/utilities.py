"""The four tools through which a model reaches a server's resources and prompts."""

import msgspec
from msgspec import Raw

from clawspan_common.errors import InvalidArgument
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Fields, Json, Shape
from clawspan_registry.upstream.catalog import PROMPTS, RESOURCES, TEMPLATES, Item, read_listing
from clawspan_registry.upstream.channel import Listener
from clawspan_registry.upstream.connection import Connection


class _Read(msgspec.Struct):
    uri: str


class _Get(msgspec.Struct):
    name: str
    arguments: dict[str, str] = {}


def own_tool(
    name: str, description: str, properties: Json, *required: str, read_only: bool = True
) -> Item:
    schema = {"type": "object", "properties": properties, "required": required}
    fields = {"description": description, "inputSchema": schema}
    hints = {"annotations": {"readOnlyHint": True}} if read_only else {}
    return Item(name, Raw(jsonrpc.encode(fields | hints)), for_app=False)


_TEXT = {"type": "string"}
ITEMS = {
    tool.key: tool
    for tool in (
        own_tool("resources_list", "List this server's resources and resource templates.", {}),
        own_tool("resources_read", "Read one of this server's resources.", {"uri": _TEXT}, "uri"),
        own_tool("prompts_list", "List this server's prompts.", {}),
        own_tool(
            "prompts_get",
            "Get one of this server's prompts, filled in with the arguments.",
            {"name": _TEXT, "arguments": {"type": "object", "additionalProperties": _TEXT}},
            "name",
        ),
    )
}


def is_utility(tool: Item) -> bool:
    return ITEMS.get(tool.key) is tool


def arguments_of(params: Json, shape: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(jsonrpc.encode(params.get("arguments", {})), type=shape)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"The arguments do not fit the tool's schema: {error}.") from None


def data_result(data: object) -> Fields:
    text = jsonrpc.encode(data)
    content = [{"type": "text", "text": text.decode(errors="replace")}]
    return {"content": Raw(jsonrpc.encode(content)), "structuredContent": Raw(text)}


def error_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": True}


async def run(name: str, params: Json, listener: Listener | None, connection: Connection) -> Fields:
    if name == "resources_read":
        uri = arguments_of(params, _Read).uri
        return data_result(await connection.request("resources/read", {"uri": uri}, listener))
    if name == "prompts_get":
        wanted = msgspec.structs.asdict(arguments_of(params, _Get))
        return data_result(await connection.request("prompts/get", wanted, listener))
    found = {}
    for listing in (PROMPTS,) if name == "prompts_list" else (RESOURCES, TEMPLATES):
        items = await read_listing(connection, listing)
        found[listing.items] = [item.as_json(listing.identity, item.key) for item in items]
    return data_result(found)
