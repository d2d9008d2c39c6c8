"""gRPC health and reflection, for a service that others operate."""

import logging
from collections.abc import AsyncIterator, Collection
from types import ModuleType
from typing import Any

from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from clawspan_common.errors import ClawspanError
from clawspan_common.metrics import Gauge
from clawspan_common.rpc.access import Caller, Scope, requires
from clawspan_common.rpc.server import Server
from clawspan_common.rpc.service import described
from clawspan_common.store.interface import Store

log = logging.getLogger(__name__)

READY = Gauge("ready", "1 while this process can reach its store and is not stopping.")
#: The name to check for "the process runs", whatever the state of the store.
LIVENESS = "liveness"
Status = health_pb2.HealthCheckResponse


class Health:
    """Ready while the store answers. Without a store, as for web alone, ready until it stops."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._servicer: Any = health.aio.HealthServicer()
        self._names = [""]
        self._problem: ClawspanError | None = None
        self._stopping = False
        READY.follow(lambda: self.ready)

    @property
    def ready(self) -> bool:
        return not (self._problem or self._stopping)

    def offer(self, server: Server, contracts: Collection[ModuleType]) -> None:
        """Health is open to all, as probes have no token. Reflection takes any token."""
        health_pb2_grpc.add_HealthServicer_to_server(self._servicer, server.grpc)
        self._names += [described(contract).full_name for contract in contracts]
        listed = [*self._names[1:], health.SERVICE_NAME, reflection.SERVICE_NAME]
        server.add(reflection_pb2, _Reflection(listed))

    async def check(self) -> ClawspanError | None:
        """Ask the store, publish the outcome, and return what is wrong."""
        problem = None
        try:
            if self._store:
                await self._store.check()
        except ClawspanError as error:
            problem = error
        if problem and not self._problem:
            log.warning("Not ready. %s", problem)
        elif self._problem and not problem:
            log.info("Ready again")
        self._problem = problem
        await self._publish()
        return problem

    async def stop(self) -> None:
        self._stopping = True
        await self._publish()

    async def _publish(self) -> None:
        await self._servicer.set(LIVENESS, Status.SERVING)
        for name in self._names:
            await self._servicer.set(name, Status.SERVING if self.ready else Status.NOT_SERVING)


class _Reflection:
    def __init__(self, names: list[str]) -> None:
        self._servicer: Any = reflection.aio.ReflectionServicer(names)

    @requires(*Scope)
    async def ServerReflectionInfo(
        self, requests: AsyncIterator[Any], _caller: Caller
    ) -> AsyncIterator[Any]:
        async for response in self._servicer.ServerReflectionInfo(requests, None):
            yield response
