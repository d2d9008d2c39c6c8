"""Runs services in this process until it is told to stop."""

import asyncio
import gc
import logging
import signal
from collections.abc import Awaitable, Callable, Sequence
from types import ModuleType

from clawspan.v1 import session_pb2
from clawspan_cli.compose import composed
from clawspan_common.rpc.server import Server
from clawspan_common.rpc.service import Service

log = logging.getLogger(__name__)

#: How long calls in flight get to finish after SIGTERM.
DRAIN_SECONDS = 2.0

#: Runs beside the services, given the server and its addresses. They stop when it returns.
Companion = Callable[[Server, list[str], list[Service]], Awaitable[None]]


async def host(names: Sequence[str], addresses: Sequence[str], companion: Companion) -> None:
    async with composed(hosted=names) as context:
        peers = context.peers
        services = [s for s in map(peers.place, names) if isinstance(s, Service)]
        servicers: dict[ModuleType, object] = {}
        for service in services:
            sessions = [session_pb2] if service.session_kinds() else []
            for contract in (*service.contracts(), *sessions):
                servicers[contract] = peers.servicer(service, contract)
        server = Server(servicers, peers.authenticator)
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        bound = await server.start(addresses)
        gc.freeze()  # What start-up made lives for good, so the collector need not walk it.

        def stop_on_failure(task: asyncio.Future[None]) -> None:
            if not task.cancelled() and task.exception():
                stopping.set()

        beside = asyncio.ensure_future(companion(server, bound, services))
        beside.add_done_callback(lambda _: stopping.set())
        tasks = [beside, *(asyncio.create_task(service.run()) for service in services)]
        for task in tasks:
            task.add_done_callback(stop_on_failure)
        await stopping.wait()
        log.info("stopping")
        await asyncio.gather(peers.tunnel.drain(DRAIN_SECONDS / 2), server.stop(DRAIN_SECONDS))
        for task in tasks:
            task.cancel()
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome
