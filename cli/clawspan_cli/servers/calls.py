"""Calls to the registry, and the arguments that most of its commands have."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from clawspan.v1 import registry_pb2 as pb
from clawspan.v1.origin_pb2 import Origin
from clawspan_cli import oneshot
from clawspan_cli.invocation import inert, warn
from clawspan_common.errors import ClawspanError
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.registry_pb2_grpc import RegistryServiceAsyncStub

Result = TypeVar("Result")


def ask(call: Callable[[RegistryServiceAsyncStub, Origin | None], Awaitable[Result]]) -> Result:
    async def body(peers: Peers) -> Result:
        return await call(peers.client(pb), oneshot.origin(peers, "registry"))

    return oneshot.run(body)


def saved_servers(name: str = "", *, reveal: bool = False) -> tuple[str, dict[str, Any]]:
    """Where they are kept, and the entries."""
    answer = ask(
        lambda registry, origin: registry.ListServers(
            pb.ListServersRequest(origin=origin, name=name, reveal=reveal)
        )
    )
    return answer.location, json.loads(answer.servers_json)


def update_server(name: str, patch: dict[str, Any], clear: list[str], *, probe: bool) -> None:
    answer = ask(
        lambda registry, origin: registry.UpdateServer(
            pb.UpdateServerRequest(
                origin=origin, name=name, clear=clear, patch_json=json.dumps(patch), probe=probe
            )
        )
    )
    if answer.HasField("probe"):
        report_trial(answer.probe, answer.host)
    done = "Removed what was left of" if answer.removed else "Updated"
    confirm(f'{done} MCP server "{name}" in', answer.saved)


def confirm(done: str, saved: pb.Saved) -> None:
    print(inert(f"{done} {saved.location}."))
    for warning in saved.warnings:
        warn(warning)


def report_trial(probe: pb.ServerProbe, host: str) -> None:
    where = f" from the registry's host, {host}" if host else ""
    print(inert(f"Connected over {probe.transport}{where}: {counted(probe.tool_count, 'tool')}."))
    for warning in probe.warnings:
        warn(warning)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _complete_name(incomplete: str) -> list[str]:
    try:
        return [name for name in saved_servers()[1] if name.startswith(incomplete)]
    except ClawspanError:
        return []


def _not_empty(name: str | None) -> str | None:
    """An unset shell variable must not widen the choice to every server."""
    if name == "":
        raise typer.BadParameter("it is empty.")
    return name


Name = Annotated[str, typer.Argument(help="A saved server.", autocompletion=_complete_name)]
NameOrAll = Annotated[
    str | None,
    typer.Argument(
        help="One saved server, else all.", autocompletion=_complete_name, callback=_not_empty
    ),
]
Reveal = Annotated[bool, typer.Option("--reveal", help="Show literal secrets in place of ***.")]


def say_none_saved(location: str) -> None:
    print(inert(f"No MCP servers are saved in {location}."))
    print("Add one with `clawspan add`, or bring in another client's with `clawspan import`.")
