import json
from difflib import unified_diff
from typing import TYPE_CHECKING, Annotated

import typer

from clawspan.v1 import registry_publish_pb2 as pb
from clawspan_cli import gateway_options, oneshot, output, panels
from clawspan_cli.invocation import inert
from clawspan_cli.servers.calls import counted
from clawspan_common.rpc.endpoints import configured_endpoint
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.registry_publish_pb2_grpc import PublishServiceAsyncStub

app = typer.Typer()

HUB_HELP = "Where other hosts reach the hub: the web's https://HOST, or the registry's HOST:PORT."


@app.command(rich_help_panel=panels.SERVERS)
def publish(
    gateway: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Only these Gateways.")
    ] = None,
    hub: Annotated[str | None, typer.Option(metavar="ADDRESS", help=HUB_HELP)] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the changes, and make none.")
    ] = False,
    as_json: Annotated[bool, output.JSON_OPTION] = False,
) -> None:
    """Apply the saved servers to the Gateways. Exits 1 if any of them fails."""
    selection = gateway_options.selection(gateway or (), None)
    if gateway and not selection.names:
        raise typer.BadParameter("it names no Gateway.", param_hint="--gateway")

    async def body(peers: Peers) -> pb.PublishResponse:
        endpoint = configured_endpoint("registry")
        publisher: PublishServiceAsyncStub = peers.client(pb)
        return await publisher.Publish(
            pb.PublishRequest(
                origin=oneshot.origin(peers, "registry"),
                selection=selection,
                dry_run=dry_run,
                hub_address=hub or "",
                registry_address=endpoint.address if endpoint and not endpoint.local else "",
            )
        )

    reports = oneshot.run(body).gateways
    failed = any(report.error for report in reports)
    if as_json:
        output.print_json(
            {"ok": not failed, "dryRun": dry_run, "gateways": list(map(_document, reports))}
        )
    else:
        print(inert("\n".join(line for report in reports for line in _lines(report, dry_run))))
    raise typer.Exit(failed)


def _document(report: pb.Publication) -> dict[str, object]:
    changes = [
        {
            "name": c.name,
            "before": json.loads(c.before_json or "null"),
            "after": json.loads(c.after_json or "null"),
        }
        for c in report.changes
    ]
    error = {"error": report.error} if report.error else {}
    return {"gateway": report.gateway, **error, "changes": changes, "notes": list(report.notes)}


def _lines(report: pb.Publication, dry_run: bool) -> list[str]:
    if report.error:
        return [f"{report.gateway}: FAILED. {report.error}"]
    done = f"{'would make' if dry_run else 'made'} {counted(len(report.changes), 'change')}"
    lines = [f"{report.gateway}: {done if report.changes else 'up to date'}."]
    for change in report.changes:
        verb = "add" if not change.before_json else "change" if change.after_json else "remove"
        diff = list(unified_diff(_text(change.before_json), _text(change.after_json), n=2))[2:]
        lines.append(f"  {verb} {change.name}" + " (a secret)" * (not diff))
        lines += [f"    {line}" for line in diff if not line.startswith("@@")]
    return lines + [f"  {note}" for note in report.notes]


def _text(entry_json: str) -> list[str]:
    if not entry_json:
        return []
    return json.dumps(json.loads(entry_json), indent=2, sort_keys=True, ensure_ascii=False).split(
        "\n"
    )[1:-1]
