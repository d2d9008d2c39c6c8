"""Puts the registry service together. Each part is imported when it is first needed."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

from clawspan_common.audit import Audit
from clawspan_common.rpc.service import Context, Service, described
from clawspan_common.settings import switch
from clawspan_registry.hub.part import HubPart

if TYPE_CHECKING:
    from clawspan_common.mcp.tunnel import SessionKind


class RegistryService(Service):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._audit = Audit(context.store)
        self._hub = HubPart(context)

    def contracts(self) -> list[ModuleType]:
        from clawspan.v1 import (
            registry_clients_pb2,
            registry_login_pb2,
            registry_pb2,
            registry_publish_pb2,
        )

        own = [registry_pb2, registry_clients_pb2, registry_login_pb2, registry_publish_pb2]
        return [*own, *self._hub.contracts()]

    def servicer(self, contract: ModuleType) -> object:
        name = described(contract).name
        if name == "RegistryService":
            from clawspan_registry.servicer import RegistryServicer

            return RegistryServicer(self.context, self._audit)
        if name == "ClientConfigService":
            from clawspan_registry.clients.servicer import ClientConfigServicer

            return ClientConfigServicer(self.context, self._audit)
        if name == "PublishService":
            from clawspan_registry.publishing.servicer import PublishServicer

            return PublishServicer(self.context, self._audit)
        if name == "ServerLoginService":
            from clawspan_registry.logins.servicer import ServerLoginServicer

            return ServerLoginServicer(self.context, self._audit)
        return self._hub.servicer(contract)

    def session_kinds(self) -> list[SessionKind]:
        return self._hub.session_kinds()

    async def check_setup(self) -> None:
        switch("ALLOW_STDIO")

    async def close(self) -> None:
        await self._hub.close()
        await self._audit.close()
