"""Puts the web service together."""

from types import ModuleType

from clawspan_common.rpc.service import Service


class WebService(Service):
    def contracts(self) -> list[ModuleType]:
        return []
