import sys
from enum import StrEnum
from typing import Annotated

import typer

from clawspan_cli import panels
from clawspan_common.errors import InvalidArgument
from clawspan_common.rpc.endpoints import GRPC_SERVICES, split_address
from clawspan_common.settings import setting

app = typer.Typer()

GRPC_ADDRESS, WEB_ADDRESS = "127.0.0.1:7700", "127.0.0.1:7780"
#: Another bridge takes over the requests of one that stops, but a tool call is never repeated.
DRAIN_SECONDS = {"bridge": 1.0, "registry": 20.0, "oauth": 20.0, "web": 20.0, "all": 5.0}


class Part(StrEnum):
    BRIDGE = "bridge"
    REGISTRY = "registry"
    OAUTH = "oauth"
    WEB = "web"
    ALL = "all"


def _address(meaning: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="HOST:PORT", help=meaning)
    return option


@app.command(rich_help_panel=panels.RUNNING)
def run(
    service: Annotated[Part, typer.Argument(help="The service to run.")],
    listen: Annotated[
        str, _address(f"By default {GRPC_ADDRESS}, or {WEB_ADDRESS} for web. Port 0 picks one.")
    ] = "",
    web_listen: Annotated[
        str,
        _address(
            f"For all: where web listens. By default {WEB_ADDRESS}, or with --listen a free port."
        ),
    ] = "",
    metrics_listen: Annotated[str, _address("Serve /metrics, /healthz and /readyz here.")] = "",
) -> None:
    """Run one service, or all, in the foreground."""
    import asyncio

    import uvloop

    from clawspan_cli import hosting
    from clawspan_common.logs import configure_logging

    if web_listen and service is not Part.ALL:
        raise InvalidArgument("--web-listen is for `run all`. Use --listen.")
    names, addresses, web = _layout(service, listen, web_listen)
    labels = [service] * len(addresses) + ["web"] * bool(web) + ["metrics"] * bool(metrics_listen)

    async def announce(_server: object, bound: list[str], _services: object) -> None:
        lines = (f"{who} is listening on {where}" for who, where in zip(labels, bound, strict=True))
        print("\n".join(lines), flush=True)
        await asyncio.Future()

    deployed = not listen.startswith("unix:")
    grace = _drain_seconds(DRAIN_SECONDS[service] if deployed else hosting.DRAIN_SECONDS)
    configure_logging("json" if deployed and not sys.stderr.isatty() else "text")
    operated = deployed or bool(metrics_listen)
    uvloop.run(
        hosting.host(
            names,
            addresses,
            announce,
            web=web,
            metrics=metrics_listen,
            operated=operated,
            grace=grace,
        )
    )


def _layout(service: Part, listen: str, web_listen: str) -> tuple[list[str], list[str], str]:
    """The services, their gRPC addresses, and web's address."""
    if service is Part.WEB:
        return [service], [], listen or WEB_ADDRESS
    addresses = [listen or GRPC_ADDRESS]
    if service is not Part.ALL:
        return [service], addresses, ""
    if listen and not web_listen:
        web_listen = f"{'127.0.0.1' if listen.startswith('unix:') else split_address(listen)[0]}:0"
    return [*GRPC_SERVICES, "web"], addresses, web_listen or WEB_ADDRESS


def _drain_seconds(default: float) -> float:
    chosen = setting("DRAIN_SECONDS")
    if chosen and not chosen.isdecimal():
        raise InvalidArgument(f"CLAWSPAN_DRAIN_SECONDS is {chosen!r}. Give whole seconds.")
    return float(chosen or default)
