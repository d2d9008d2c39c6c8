"""Serves callers who have no MCP session, keeping a toolbox for each while it is in use."""

import math
import time

import msgspec

from clawspan.v1.origin_pb2 import Origin
from clawspan.v1.registry_hub_pb2 import (
    CallToolRequest,
    CallToolResponse,
    ListToolsRequest,
    ListToolsResponse,
    ServerTool,
)
from clawspan.v1.registry_session_pb2 import HubSession
from clawspan_common.errors import FailedPrecondition, InvalidArgument
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Fields, RpcError
from clawspan_common.rpc.access import Caller
from clawspan_registry.apps.views import LEASE_SECONDS, Views
from clawspan_registry.hub import calls
from clawspan_registry.hub.client import Client
from clawspan_registry.hub.listing import gather_offers
from clawspan_registry.hub.pool import Pool
from clawspan_registry.hub.toolbox import Toolbox, checked_definitions
from clawspan_registry.upstream.catalog import Item


class Desk:
    def __init__(self, pool: Pool, views: Views) -> None:
        self._pool, self._views = pool, views
        self._toolboxes: dict[tuple[Caller, bytes], Toolbox] = {}

    async def toolbox(self, origin: Origin, server: str, caller: Caller) -> Toolbox:
        if not server:
            raise InvalidArgument("Name a server. `clawspan list` shows them.")
        options = HubSession(origin=origin if caller.local else None, server=server)
        definitions = await checked_definitions(self._pool, options, caller)
        key = caller, options.SerializeToString(deterministic=True)
        if key not in self._toolboxes:
            self._toolboxes[key] = Toolbox(self._pool, definitions, options, caller, Client(), {})
            self._pool.watch(self._sweep)
        toolbox = self._toolboxes[key]
        toolbox.asked_at = time.monotonic()
        await toolbox.refresh()
        return toolbox

    async def list_tools(self, request: ListToolsRequest, caller: Caller) -> ListToolsResponse:
        toolbox = await self.toolbox(request.origin, request.server, caller)
        response = ListToolsResponse()
        for offer in (await gather_offers(toolbox)).values():
            response.tools.extend(_message(t, toolbox.apps_enabled) for t in offer.tools.values())
            response.warnings.extend(offer.catalog.warnings)
        return response

    async def call_tool(self, request: CallToolRequest, caller: Caller) -> CallToolResponse:
        params = {"arguments": json_object(request.arguments_json, "The arguments")}
        toolbox = await self.toolbox(request.origin, request.server, caller)
        try:
            outcome = await calls.call_tool(toolbox, request.tool, params)
        except RpcError as error:
            raise FailedPrecondition(
                f"{request.server} refused the call: {error.message}", reason="SERVER_REFUSED"
            ) from None
        return CallToolResponse(
            result_json=as_text(jsonrpc.encode(outcome.result)),
            is_error=outcome.is_error,
            view_id=await self._views.open(toolbox, outcome, params),
        )

    async def _sweep(self, now: float) -> None:
        """A toolbox outlasts its server, and the views that it may have opened."""
        for key, toolbox in list(self._toolboxes.items()):
            runtimes = [server.runtime for server in toolbox.servers.values()]
            used = [math.inf if r.connection or r.busy else r.last_used for r in runtimes]
            if now - max([toolbox.asked_at, *used]) > LEASE_SECONDS:
                self._toolboxes.pop(key).close()
        if not self._toolboxes:
            self._pool.unwatch(self._sweep)


def json_object(text: str, what: str) -> Fields:
    try:
        return msgspec.json.decode(jsonrpc.one_line(text.encode()) or b"{}", type=Fields)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f'{what} must be a JSON object, like {{"a": 1}}: {error}.') from None


def as_text(document: bytes) -> str:
    return str(document, errors="replace")


def _message(tool: Item, with_app: bool) -> ServerTool:
    fields = tool.fields()
    return ServerTool(
        name=tool.key,
        title=fields.get("title", ""),
        description=fields.get("description", ""),
        input_schema_json=as_text(jsonrpc.encode(fields["inputSchema"])),
        app_uri=tool.app_uri if with_app else "",
    )
