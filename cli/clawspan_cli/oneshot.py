"""Runs the body of a command that calls the services and exits."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

from clawspan.v1.origin_pb2 import Origin
from clawspan_cli import invocation
from clawspan_cli.compose import composed
from clawspan_cli.contexts import LOCAL
from clawspan_cli.daemon import control
from clawspan_common.origin import here
from clawspan_common.rpc.endpoints import Endpoint
from clawspan_common.rpc.peers import Peers
from clawspan_common.settings import setting

Result = TypeVar("Result")

STOPPING = (signal.SIGTERM, signal.SIGHUP)
#: Longer than a token request, whose result is lost for good unless it is stored.
STOP_SECONDS = 45


def run(body: Callable[[Peers], Awaitable[Result]], *, daemon: bool = False) -> Result:
    """Servicers run in this process unless they are remote, split, or wanted in the `daemon`."""

    def nearby(service: str) -> Endpoint | None:
        # The bridge holds connections and follows events, which outlasts any one command.
        if daemon or service == "bridge" or control.is_split():
            return control.ensure_running(service)
        return None

    stopped_by: list[int] = []

    async def main() -> Result:
        _cancel_at_signals(stopped_by)
        async with composed(nearby=nearby) as context:
            try:
                return await body(context.peers)
            finally:
                if changed := context.peers.changed():
                    invocation.warn(f"Changed the deployment {_deployment(changed)}.")

    if logging.lastResort:  # A service's warning comes again as the command's own error.
        logging.lastResort.setLevel(logging.ERROR)
        logging.lastResort.setFormatter(logging.Formatter("clawspan: %(message)s"))
    handlers = {number: signal.getsignal(number) for number in STOPPING}
    try:
        return asyncio.run(main())
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if stopped_by:
            signal.raise_signal(stopped_by[0])


def _cancel_at_signals(received: list[int]) -> None:
    """As asyncio does for Ctrl-C, so that the services in this process close in order."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)
        signal.alarm(STOP_SECONDS)
        if len(received) == 1 and not loop.is_closed():
            loop.call_soon_threadsafe(task.cancel)

    for number in STOPPING:
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` has one ignored.
            signal.signal(number, stop)


def _deployment(endpoints: list[Endpoint]) -> str:
    where = " and ".join(dict.fromkeys(endpoint.address for endpoint in endpoints))
    name = setting("CONTEXT")
    return f"at {where}" if name in ("", LOCAL) else f"{name} ({where})"


def origin(peers: Peers, service: str) -> Origin | None:
    """This command's folder and environment, unless `service` is on another host."""
    return here(invocation.options["--profile"]) if peers.is_local(service) else None
