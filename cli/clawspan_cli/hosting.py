"""Runs services in this process until it is told to stop."""

import asyncio
import gc
import logging
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from types import ModuleType

from clawspan.v1 import session_pb2
from clawspan_cli.compose import composed
from clawspan_cli.direct.listener import Listener
from clawspan_common.memory import reuse_freed_memory
from clawspan_common.rpc.server import Server
from clawspan_common.rpc.service import Context, Service

log = logging.getLogger(__name__)

#: How long calls in flight get to finish after SIGTERM.
DRAIN_SECONDS = 2.0

#: Runs beside the services, given the server and its addresses, then the URLs of web and of the
#: metrics. The services stop when it returns.
Companion = Callable[[Server, list[str], list[Service]], Awaitable[None]]


async def host(
    names: Sequence[str],
    addresses: Sequence[str],
    companion: Companion,
    *,
    web: str = "",
    metrics: str = "",
    direct: Path | None = None,
    operated: bool = False,
    grace: float = DRAIN_SECONDS,
) -> None:
    """`web` and `metrics` are HTTP addresses, and `direct` is a socket for local pumps.

    `operated` adds health and reflection.
    """
    async with composed(hosted=names) as context, AsyncExitStack() as stack:
        context.deployed = any(not address.startswith("unix:") for address in addresses)
        peers = context.peers
        services = {n: s for n in names if isinstance(s := peers.place(n), Service)}
        servicers = _servicers(context, list(services.values()))
        server = Server(servicers, peers, addresses)
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        work = [service.run for service in services.values()]
        drains = [service.drain for service in services.values()]
        if operated:
            from clawspan_cli.operating import Operation

            operation = Operation(context, uses_store=bool(addresses))
            stack.push_async_callback(operation.close)
            await operation.prepare(server, services.values(), servicers)
            work.append(operation.run)
            drains.append(operation.drain)
        if direct:  # First, since clients take the gRPC socket as the sign that all is ready.
            listener = Listener(peers.tunnel, server)
            await listener.start(direct)
            stack.push_async_callback(listener.stop, 0)
            drains.append(listener.stop)
        bound = await server.start()
        stack.push_async_callback(server.stop, 0)
        if web:
            bound.append(await services["web"].listen(web))
        if metrics:
            bound.append(await operation.listen(metrics))
        reuse_freed_memory()
        gc.freeze()  # What start-up made lives for good, so the collector need not walk it.
        # A full collection stops 1,000 sessions for 0.1 s, so it comes a tenth as often as usual.
        gc.set_threshold(700, 10, 100)

        def stop_on_failure(task: asyncio.Future[None]) -> None:
            if not task.cancelled() and task.exception():
                stopping.set()

        beside = asyncio.ensure_future(companion(server, bound, list(services.values())))
        beside.add_done_callback(lambda _: stopping.set())
        tasks = [beside, *(asyncio.create_task(run()) for run in work)]
        stack.push_async_callback(_cancel, tasks)
        for task in tasks:
            task.add_done_callback(stop_on_failure)
        await stopping.wait()
        log.info("stopping")
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C does not wait.
        await asyncio.gather(
            *(drain(grace) for drain in drains), peers.tunnel.drain(grace * 0.8), server.stop(grace)
        )


def _servicers(context: Context, services: list[Service]) -> dict[ModuleType, object]:
    return {
        contract: context.peers.servicer(service, contract)
        for service in services
        for contract in (*service.contracts(), *[session_pb2] * bool(service.session_kinds()))
    }


async def _cancel(tasks: Sequence[asyncio.Future[None]]) -> None:
    """Then raise what made one of them fail, if any did."""
    for task in tasks:
        task.cancel()
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(outcome, Exception):
            raise outcome
