"""`HubService`: the saved servers' tools as typed RPCs."""

from typing import TYPE_CHECKING

from clawspan.v1.registry_hub_pb2 import (
    CallToolRequest,
    CallToolResponse,
    ListToolsRequest,
    ListToolsResponse,
)
from clawspan_common.rpc.access import Caller, Scope, requires

if TYPE_CHECKING:
    from clawspan_registry.hub.part import HubPart


class HubServicer:
    def __init__(self, part: "HubPart") -> None:
        self._part = part

    @requires(Scope.CALL)
    async def ListTools(self, request: ListToolsRequest, caller: Caller) -> ListToolsResponse:
        return await self._part.desk.list_tools(request, caller)

    @requires(Scope.CALL)
    async def CallTool(self, request: CallToolRequest, caller: Caller) -> CallToolResponse:
        return await self._part.desk.call_tool(request, caller)
