"""What `clawspan run` adds for an operator, and the local daemon does without."""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import AsyncExitStack, suppress
from types import ModuleType

from clawspan_common.errors import Unavailable
from clawspan_common.metrics import Gauge
from clawspan_common.rpc.channel import bearer, client_certificates
from clawspan_common.rpc.endpoints import GRPC_SERVICES, configured_endpoint
from clawspan_common.rpc.health import Health
from clawspan_common.rpc.server import Server
from clawspan_common.rpc.service import Context, Service

CHECK_SECONDS = 1.0
SESSIONS = Gauge("sessions", "MCP clients that are attached to this replica.")


class Operation:
    def __init__(self, context: Context, *, uses_store: bool) -> None:
        self._peers = context.peers
        self._health = Health(context.store if uses_store else None)
        self._listeners = AsyncExitStack()
        SESSIONS.follow(lambda: len(self._peers.tunnel.sessions))

    async def prepare(
        self, server: Server, services: Iterable[Service], contracts: Collection[ModuleType]
    ) -> None:
        """A store that is away is waited for. One that is set up wrongly ends the process."""
        _check_peer_settings()
        self._health.offer(server, contracts)
        problem = await self._health.check()
        if problem and not isinstance(problem, Unavailable):
            raise problem
        for service in services:
            with suppress(Unavailable):
                await service.check_setup()

    async def listen(self, address: str) -> str:
        from clawspan_common.rpc.http import HttpListener
        from clawspan_common.rpc.monitoring import monitoring_app

        listener = HttpListener(monitoring_app(self._health, self._peers))
        self._listeners.push_async_callback(listener.stop, 1)
        return await listener.start(address)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            await self._health.check()

    async def drain(self, grace: float) -> None:
        await self._health.stop()

    async def close(self) -> None:
        await self._listeners.aclose()


def _check_peer_settings() -> None:
    """Clients are made at first use, when a rolling update has already ended the good replicas."""
    for endpoint in filter(None, map(configured_endpoint, GRPC_SERVICES)):
        endpoint.replicas()
        client_certificates(endpoint)
        bearer(endpoint.token)
