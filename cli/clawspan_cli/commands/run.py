from enum import StrEnum
from typing import Annotated

import typer

from clawspan_cli import panels

app = typer.Typer()


class Part(StrEnum):
    BRIDGE = "bridge"
    REGISTRY = "registry"
    OAUTH = "oauth"
    ALL = "all"


@app.command(rich_help_panel=panels.RUNNING)
def run(
    service: Annotated[Part, typer.Argument(help="The service to run.")],
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Port 0 picks a free one.")
    ] = "127.0.0.1:7700",
) -> None:
    """Run one service, or all, in the foreground."""
    import asyncio

    import uvloop

    from clawspan_cli.hosting import host
    from clawspan_common.logs import configure_logging
    from clawspan_common.rpc.endpoints import GRPC_SERVICES

    async def announce(_server: object, bound: list[str], _services: object) -> None:
        print(f"{service} is listening on {bound[0]}", flush=True)
        await asyncio.Future()

    configure_logging()
    uvloop.run(host(GRPC_SERVICES if service is Part.ALL else [service], [listen], announce))
