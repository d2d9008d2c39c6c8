from typing import TYPE_CHECKING, Annotated

import typer

from clawspan.v1 import registry_pb2 as pb
from clawspan.v1.origin_pb2 import Origin
from clawspan_cli import output, panels
from clawspan_cli.invocation import warn
from clawspan_cli.servers import calls, documents
from clawspan_cli.servers.progress import waiting

if TYPE_CHECKING:
    from clawspan.v1.registry_pb2_grpc import RegistryServiceAsyncStub

#: How many of the servers still awaited the spinner names.
NAMED = 3

app = typer.Typer()


@app.command(rich_help_panel=panels.SERVERS)
def probe(
    name: calls.NameOrAll = None, as_json: Annotated[bool, output.JSON_OPTION] = False
) -> None:
    """Connect to the enabled servers and list what they offer. Exits 1 if any fails."""
    results = calls.ask(lambda registry, origin: _collect(registry, origin, name or ""))
    if as_json:
        output.print_json(documents.probe(results))
    elif results:
        output.print_table(("Server", "Transport", "Offers"), map(_row, results))
    else:
        print("No server is enabled. See `clawspan add` and `clawspan configure --enable`.")
    for result in results:
        hint = "" if as_json else result.approval_hint
        for text in filter(None, (result.error, *result.warnings, hint)):
            warn(f"{result.name}: {text}")
    raise typer.Exit(any(result.error for result in results))


async def _collect(
    registry: "RegistryServiceAsyncStub", origin: Origin | None, name: str
) -> list[pb.ServerProbe]:
    names: list[str] = []
    results: dict[str, pb.ServerProbe] = {}
    with waiting("Probing…") as show:
        async for answer in registry.ProbeServers(pb.ProbeServersRequest(origin=origin, name=name)):
            names += answer.names
            if answer.HasField("result"):
                results[answer.result.name] = answer.result
            awaited = [name for name in names if name not in results]
            show(f"Probed {len(results)} of {len(names)}; waiting for {', '.join(awaited[:NAMED])}")
    return [results[name] for name in names]


def _row(result: pb.ServerProbe) -> tuple[str, str, str]:
    if result.error:
        return result.name, "-", "FAILED"
    hidden = f" ({result.filtered_tool_count} filtered out)" * bool(result.filtered_tool_count)
    offers = [
        calls.counted(result.tool_count, "tool") + hidden,
        *["resources"] * result.resources,
        *["prompts"] * result.prompts,
        *["list changes"] * bool(result.list_changed),
    ]
    return result.name, result.transport, ", ".join(offers)
