"""Runs the body of a command that calls the services and exits."""

import asyncio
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


def run(body: Callable[[Peers], Awaitable[Result]], *, daemon: bool = False) -> Result:
    """Servicers run in this process unless they are remote, split, or wanted in the `daemon`."""

    def nearby(service: str) -> Endpoint | None:
        # The bridge holds connections and follows events, which outlasts any one command.
        if daemon or service == "bridge" or control.is_split():
            return control.ensure_running(service)
        return None

    async def main() -> Result:
        async with composed(nearby=nearby) as context:
            try:
                return await body(context.peers)
            finally:
                if changed := context.peers.changed():
                    invocation.warn(f"Changed the deployment {_deployment(changed)}.")

    return asyncio.run(main())


def _deployment(endpoints: list[Endpoint]) -> str:
    where = " and ".join(dict.fromkeys(endpoint.address for endpoint in endpoints))
    name = setting("CONTEXT")
    return f"at {where}" if name in ("", LOCAL) else f"{name} ({where})"


def origin(peers: Peers, service: str) -> Origin | None:
    """This command's folder and environment, unless `service` is on another host."""
    return here(invocation.options["--profile"]) if peers.is_local(service) else None
