"""`GatewayService`."""

import asyncio
from contextlib import suppress

from clawspan.v1 import bridge_gateways_pb2 as pb
from clawspan_bridge.core import Bridge
from clawspan_bridge.gateway.address import checked_address
from clawspan_bridge.gateway.connection import ConnectFailed, open_connection
from clawspan_bridge.gateway.protocol import ADMIN_SCOPES, State
from clawspan_bridge.view import Gateway, View
from clawspan_common.errors import Conflict, InvalidArgument
from clawspan_common.mcp.jsonrpc import encode
from clawspan_common.rpc.access import Caller, Scope, requires

#: How long a listing waits for first attempts to connect, and for their catch-up.
FIRST_ATTEMPT_PATIENCE = 5.0


async def _described(gateway: Gateway) -> pb.Gateway:
    link, follower = gateway.source.link, gateway.source.follower
    with suppress(TimeoutError):
        async with asyncio.timeout(FIRST_ATTEMPT_PATIENCE):
            await link.retry()
            if link.state is State.CONNECTED:
                await follower.caught_up.wait()
    return pb.Gateway(
        name=gateway.name,
        url=link.address.shown,
        state=pb.GatewayState.Value(f"GATEWAY_STATE_{link.state.name}"),
        problem=problem.message if (problem := gateway.source.problem) else "",
        version=link.version,
        lag_ms=follower.lag_ms(),
    )


def _only(view: View) -> Gateway:
    first, *others = view.chosen()
    if others:
        raise InvalidArgument("This concerns one Gateway. Say which with --gateway.")
    return first


class GatewayServicer:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge

    @requires(Scope.ADMIN)
    async def AddGateway(
        self, request: pb.AddGatewayRequest, caller: Caller
    ) -> pb.AddGatewayResponse:
        caller.require_unlimited()
        given, named = request.address, self._bridge.named
        address = checked_address(
            given.url,
            given.token,
            given.password,
            given.tls_fingerprint,
            trust_names=request.allow_insecure_private,
        )
        with self._bridge.audit.action(caller, "gateway.add", request.name):
            await named.add(request.name, address, replace=request.replace)
        async with View(self._bridge, caller, pb.GatewaySelection(names=[request.name])) as view:
            return pb.AddGatewayResponse(gateway=await _described(_only(view)))

    @requires(Scope.READ)
    async def ListGateways(
        self, request: pb.ListGatewaysRequest, caller: Caller
    ) -> pb.ListGatewaysResponse:
        async with View(self._bridge, caller, request.selection) as view:
            return pb.ListGatewaysResponse(
                gateways=await asyncio.gather(*map(_described, view.gateways))
            )

    @requires(Scope.ADMIN)
    async def RemoveGateway(
        self, request: pb.RemoveGatewayRequest, caller: Caller
    ) -> pb.RemoveGatewayResponse:
        caller.require_unlimited()
        with self._bridge.audit.action(caller, "gateway.remove", request.name):
            await self._bridge.named.remove(request.name)
        return pb.RemoveGatewayResponse()

    @requires(Scope.ADMIN)
    async def GetGatewayConfig(
        self, request: pb.GetGatewayConfigRequest, caller: Caller
    ) -> pb.GetGatewayConfigResponse:
        async with View(self._bridge, caller, request.selection) as view:
            payload = await (await _only(view).connection()).call("config.get", {})
        return pb.GetGatewayConfigResponse(payload_json=encode(payload).decode())

    @requires(Scope.ADMIN)
    async def PatchGatewayConfig(
        self, request: pb.PatchGatewayConfigRequest, caller: Caller
    ) -> pb.PatchGatewayConfigResponse:
        async with View(self._bridge, caller, request.selection) as view:
            gateway = _only(view)
            address = (await gateway.connection()).address  # Never try a secret known to be wrong.
        params = {
            "raw": request.patch_json,
            "baseHash": request.base_hash,
            "replacePaths": list(request.replace_paths) or None,
        }
        with self._bridge.audit.action(caller, "gateway.patch", gateway.name):
            try:
                async with open_connection(
                    address, await self._bridge.devices.get(), ADMIN_SCOPES
                ) as admin:
                    listening = asyncio.create_task(admin.listen(lambda *_: None))
                    try:
                        payload = await admin.call("config.patch", params)
                    finally:
                        listening.cancel()
            except ConnectFailed as failure:
                raise failure.setback.error() from None
            except InvalidArgument as error:
                if "changed since" in error.message:  # This refusal has no code of its own.
                    raise Conflict(error.message, reason="STALE_HASH") from None
                raise
        return pb.PatchGatewayConfigResponse(payload_json=encode(payload).decode())
