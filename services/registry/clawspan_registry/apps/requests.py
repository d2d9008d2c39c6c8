"""What an App may ask of its own server."""

from functools import partial

import msgspec

from clawspan_common.errors import FailedPrecondition, NotFound
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Json, RpcError
from clawspan_registry.apps.views import View
from clawspan_registry.hub import calls
from clawspan_registry.hub.forwarding import forward
from clawspan_registry.hub.toolbox import Server
from clawspan_registry.upstream.catalog import LISTINGS, TOOLS, read_listing

READ_ONLY = "VIEW_READ_ONLY"


def read_only() -> FailedPrecondition:
    return FailedPrecondition(
        "This view is read-only, since its lease or its session has ended. Call the tool again.",
        reason=READ_ONLY,
    )


async def relay(view: View, method: str, params: Json) -> Json:
    """The App's rights are checked again afterwards, so that none outlasts its withdrawal."""
    result = await _answer(view, await _server(view), method, params)
    if method != "tools/call":  # A call has had its effect, which the App should know.
        await _server(view)
    return result


async def _server(view: View) -> Server:
    if not view.toolbox.closed:
        await view.toolbox.refresh()
    if server := view.server():
        return server
    raise read_only()


async def _answer(view: View, server: Server, method: str, params: Json) -> Json:
    params.pop("_meta", None)  # It would speak for the hub, not for the App.
    if method == "tools/call":
        return await _call(view, server, params)
    if method == TOOLS.method:
        tools = (await server.offer()).app_tools.values()
        return {"tools": [tool.as_json("name", tool.key) for tool in tools]}
    if not method.startswith("resources/") or method not in (*LISTINGS, "resources/read"):
        raise RpcError(jsonrpc.METHOD_NOT_FOUND, f"An App may not use {method[:100]}.")
    if not server.rules.permits(method):
        raise RpcError(jsonrpc.INVALID_REQUEST, f"The server's filter rules out {method}.")
    if listing := LISTINGS.get(method):
        items = await server.runtime.run(partial(read_listing, listing=listing))
        return {listing.items: [item.as_json(listing.identity, item.key) for item in items]}
    return await forward(server, method, params, None)


async def _call(view: View, server: Server, params: Json) -> Json:
    name = str(msgspec.json.decode(params.get("name", b'""')))
    with calls.audited(view.toolbox, name, via=f"app {view.descriptor.uri}") as action:
        if not (tool := (await server.offer()).app_tools.get(name)):
            raise NotFound(f'This App may not call "{name[:200]}".', reason=calls.UNKNOWN_TOOL)
        return (await calls.run(server, tool, params, None, action)).result
