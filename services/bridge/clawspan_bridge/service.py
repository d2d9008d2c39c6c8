"""Puts the bridge together."""

from functools import cached_property
from types import ModuleType

from clawspan.v1 import bridge_gateways_pb2, bridge_pb2
from clawspan.v1.bridge_session_pb2 import BridgeSession
from clawspan_bridge.core import Bridge
from clawspan_bridge.mcp.session import ChatSession
from clawspan_bridge.rpc.chat import ChatServicer
from clawspan_bridge.rpc.gateways import GatewayServicer
from clawspan_common.mcp.session import Link, Session
from clawspan_common.mcp.tunnel import SessionKind
from clawspan_common.rpc.service import Service


class BridgeService(Service):
    @cached_property
    def _bridge(self) -> Bridge:
        return Bridge(self.context)

    def contracts(self) -> list[ModuleType]:
        return [bridge_pb2, bridge_gateways_pb2]

    def servicer(self, contract: ModuleType) -> object:
        return (ChatServicer if contract is bridge_pb2 else GatewayServicer)(self._bridge)

    def session_kinds(self) -> list[SessionKind]:
        return [SessionKind(BridgeSession, self._open_session)]

    async def _open_session(self, options: BridgeSession, link: Link) -> Session:
        return await ChatSession(self._bridge, options, link).open(link)

    async def run(self) -> None:
        await self._bridge.run()

    def busy(self) -> bool:
        return self._bridge.has_consumers

    async def close(self) -> None:
        await self._bridge.close()
