"""Puts the registry service together."""

from types import ModuleType

from clawspan_common.rpc.service import Service


class RegistryService(Service):
    def contracts(self) -> list[ModuleType]:
        return []
