"""Puts the bridge service together."""

from types import ModuleType

from clawspan_common.rpc.service import Service


class BridgeService(Service):
    def contracts(self) -> list[ModuleType]:
        return []
