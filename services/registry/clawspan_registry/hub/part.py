"""The hub's share of the registry service."""

from types import ModuleType

from clawspan_common.rpc.service import Service


class HubPart(Service):
    def contracts(self) -> list[ModuleType]:
        return []
