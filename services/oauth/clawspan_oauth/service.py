"""Puts the oauth service together."""

from types import ModuleType

from clawspan_common.rpc.service import Service


class OAuthService(Service):
    def contracts(self) -> list[ModuleType]:
        return []
