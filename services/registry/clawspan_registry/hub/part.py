"""The hub's share of the registry service. Its machinery is imported when it is first needed."""

from __future__ import annotations

from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING

from clawspan_common.rpc.service import Service, described

if TYPE_CHECKING:
    from clawspan.v1.registry_session_pb2 import HubSession
    from clawspan_common.mcp.session import Link, Session
    from clawspan_common.mcp.tunnel import SessionKind
    from clawspan_registry.apps.views import Views
    from clawspan_registry.hub.desk import Desk
    from clawspan_registry.hub.pool import Pool


class HubPart(Service):
    def contracts(self) -> list[ModuleType]:
        from clawspan.v1 import registry_apps_pb2, registry_audit_pb2, registry_hub_pb2

        return [registry_apps_pb2, registry_audit_pb2, registry_hub_pb2]

    def servicer(self, contract: ModuleType) -> object:
        if described(contract).name == "AuditService":
            from clawspan_registry.audit import AuditServicer

            return AuditServicer(self.context.store)
        if described(contract).name == "AppService":
            from clawspan_registry.apps.servicer import AppServicer

            return AppServicer(self)
        from clawspan_registry.hub.servicer import HubServicer

        return HubServicer(self)

    def session_kinds(self) -> list[SessionKind]:
        from clawspan.v1.registry_session_pb2 import HubSession
        from clawspan_common.mcp.tunnel import SessionKind

        return [SessionKind(HubSession, self._open_session)]

    @cached_property
    def pool(self) -> Pool:
        from clawspan_registry.hub.pool import Pool

        return Pool(self.context)

    @cached_property
    def views(self) -> Views:
        from clawspan_registry.apps.views import Views

        return Views(self.context.store)

    @cached_property
    def desk(self) -> Desk:
        from clawspan_registry.hub.desk import Desk

        return Desk(self.pool, self.views)

    async def close(self) -> None:
        if "pool" in vars(self):
            await self.pool.close()

    async def _open_session(self, options: HubSession, link: Link) -> Session:
        from clawspan_registry.hub.session import Hub

        return await Hub.open(self.pool, self.views, options, link)
