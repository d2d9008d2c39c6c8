"""`PublishService`. It calls the bridge and the oauth service with its caller's own rights."""

import asyncio
from typing import TYPE_CHECKING

from clawspan.v1 import bridge_gateways_pb2 as gateways_pb
from clawspan.v1 import registry_publish_pb2 as pb
from clawspan_common.audit import Audit
from clawspan_common.errors import ClawspanError, FailedPrecondition
from clawspan_common.rpc.access import Caller, Scope, requires
from clawspan_common.rpc.service import Context
from clawspan_registry.definitions.store import open_definitions

if TYPE_CHECKING:
    from clawspan.v1.bridge_gateways_pb2_grpc import GatewayServiceAsyncStub

#: Each Gateway at work holds a connection of its own, and its whole config.
AT_ONCE = 16


class PublishServicer:
    def __init__(self, context: Context, audit: Audit) -> None:
        self._context, self._audit = context, audit

    @requires(Scope.ADMIN)
    async def Publish(self, request: pb.PublishRequest, caller: Caller) -> pb.PublishResponse:
        from clawspan_registry.publishing.delivery import remote_route
        from clawspan_registry.publishing.publication import Publication

        if caller.servers:
            caller.require_unlimited()
        if request.hub_address:
            remote_route(request.hub_address.strip())
        snapshot = await open_definitions(self._context, request.origin, caller).load()
        turns = asyncio.Semaphore(AT_ONCE)

        async def publish(gateway: gateways_pb.Gateway) -> pb.Publication:
            publication, outcome = (
                Publication(self._context, caller, request, snapshot, gateway),
                "ok",
            )
            try:
                async with turns:
                    await publication.run()
            except ClawspanError as error:
                publication.report.error, outcome = error.message, error.reason.lower()
            if not request.dry_run:
                self._audit.record(caller, "server.publish", gateway.name, outcome)
            return publication.report

        gateways = await self._gateways(request, caller)
        return pb.PublishResponse(gateways=await asyncio.gather(*map(publish, gateways)))

    async def _gateways(
        self, request: pb.PublishRequest, caller: Caller
    ) -> list[gateways_pb.Gateway]:
        peers = self._context.peers
        if caller.local and peers.is_local("bridge") and request.HasField("origin"):
            request.selection.origin.CopyFrom(request.origin)
        else:
            request.selection.ClearField("origin")
        bridge: GatewayServiceAsyncStub = peers.client(gateways_pb, token=caller.token)
        listed = await bridge.ListGateways(
            gateways_pb.ListGatewaysRequest(selection=request.selection)
        )
        if not listed.gateways:
            raise FailedPrecondition(
                "There is no Gateway to publish to. Add one with `clawspan gateway add`."
            )
        return list(listed.gateways)
