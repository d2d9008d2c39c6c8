"""Puts the web service together."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from types import ModuleType
from typing import TYPE_CHECKING

from clawspan_common.rpc.service import Service

if TYPE_CHECKING:
    from clawspan.v1.origin_pb2 import Origin
    from clawspan_web.app import Application
    from clawspan_web.site import Owner


class WebService(Service):
    _owner: Owner | None = None
    _application: Application | None = None

    def contracts(self) -> list[ModuleType]:
        return []

    def serve_owner(self, origin: Origin, wake: Callable[[], Awaitable[None]]) -> Callable[[], str]:
        """For `clawspan ui`, before `listen`. Returns what makes a one-time link's path."""
        from clawspan_web.site import Owner

        self._owner = Owner(origin, wake)
        return self._owner.invite

    async def listen(self, address: str) -> str:
        from clawspan_web.addresses import Addresses
        from clawspan_web.app import Application
        from clawspan_web.site import Site

        site = Site(self.context.peers, Addresses.from_settings(address), self._owner)
        self._application = Application(site)
        return await self._application.start(address)

    async def run(self) -> None:
        await (self._application.run() if self._application else asyncio.Future())

    async def drain(self, grace: float) -> None:
        if self._application:
            await self._application.stop(grace)

    async def close(self) -> None:
        await self.drain(0)
