"""`AppService`."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from clawspan.v1 import registry_apps_pb2 as pb
from clawspan_common.rpc.access import Caller, Scope, requires

if TYPE_CHECKING:
    from clawspan_registry.apps.gate import Gate
    from clawspan_registry.hub.part import HubPart


class AppServicer:
    def __init__(self, part: HubPart) -> None:
        self._part = part

    @cached_property
    def _gate(self) -> Gate:
        from clawspan_registry.apps.gate import Gate

        return Gate(self._part.views, self._part.desk)

    @requires(Scope.READ, Scope.CALL, Scope.WEB)
    async def GetAppSettings(
        self, request: pb.GetAppSettingsRequest, caller: Caller
    ) -> pb.GetAppSettingsResponse:
        from clawspan_registry.definitions.store import open_definitions
        from clawspan_registry.upstream.settings import apps_settings

        snapshot = await open_definitions(self._part.context, request.origin, caller).load()
        apps = apps_settings(snapshot)
        return pb.GetAppSettingsResponse(
            enabled=apps.get("enabled", False),
            sandbox_origin=apps.get("sandboxOrigin", ""),
            sandbox_port=apps.get("sandboxPort", 0),
        )

    @requires(Scope.CALL)
    async def ListViews(self, request: pb.ListViewsRequest, caller: Caller) -> pb.ListViewsResponse:
        settings = await self.GetAppSettings(
            pb.GetAppSettingsRequest(origin=request.origin), caller
        )
        return pb.ListViewsResponse(
            views=await self._gate.listed(caller) if settings.enabled else ()
        )

    @requires(Scope.CALL, Scope.WEB)
    async def GetView(self, request: pb.GetViewRequest, caller: Caller) -> pb.GetViewResponse:
        return await self._gate.view(request, caller)

    @requires(Scope.CALL, Scope.WEB)
    async def RedeemTicket(
        self, request: pb.RedeemTicketRequest, caller: Caller
    ) -> pb.RedeemTicketResponse:
        return self._gate.redeem(request.ticket)

    @requires(Scope.CALL, Scope.WEB)
    async def RelayViewRequest(
        self, request: pb.RelayViewRequestRequest, caller: Caller
    ) -> pb.RelayViewRequestResponse:
        return await self._gate.relay(request, caller)
