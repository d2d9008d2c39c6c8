import json
from typing import TYPE_CHECKING, Annotated

import typer

from clawspan.v1 import registry_clients_pb2 as pb
from clawspan_cli import oneshot, output, panels
from clawspan_cli.invocation import inert, warn
from clawspan_cli.servers import calls, client_files
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.registry_clients_pb2_grpc import ClientConfigServiceAsyncStub

app = typer.Typer()

SOURCE_HELP = f"A file, - for standard input, or one of {', '.join(client_files.CLIENTS)}."


@app.command("import", rich_help_panel=panels.SERVERS)
def import_servers(
    source: Annotated[str, typer.Argument(metavar="FILE|CLIENT", help=SOURCE_HELP)],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show it, and save nothing.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite servers of the same names.")
    ] = False,
    as_json: Annotated[bool, output.JSON_OPTION] = False,
) -> None:
    """Save the servers of another client's config. Exits 1 if any cannot be saved."""
    found = client_files.read_servers(source)

    async def body(peers: Peers) -> pb.ImportServersResponse:
        configs: ClientConfigServiceAsyncStub = peers.client(pb)
        return await configs.ImportServers(
            pb.ImportServersRequest(
                origin=oneshot.origin(peers, "registry"),
                servers_json=json.dumps(found.servers, default=str),
                codex=found.codex,
                workspace=str(found.workspace),
                replace=replace,
                dry_run=dry_run,
            )
        )

    answer = oneshot.run(body)
    failed = any(server.outcome == "failed" for server in answer.servers)
    if as_json:
        servers = list(map(_document, answer.servers))
        output.print_json(
            {"path": answer.location, "ok": not failed, "dryRun": dry_run, "servers": servers}
        )
    else:
        _print(answer, dry_run)
    for warning in answer.warnings:
        warn(warning)
    raise typer.Exit(failed)


def _document(server: pb.ImportedServer) -> dict[str, object]:
    entry = {"entry": json.loads(server.entry_json)} if server.entry_json else {}
    return {"name": server.name, "outcome": server.outcome, **entry, "notes": list(server.notes)}


def _print(answer: pb.ImportServersResponse, dry_run: bool) -> None:
    for server in answer.servers:
        details = [*[server.entry_json] * (dry_run and bool(server.entry_json)), *server.notes]
        print(inert("\n  ".join([f"{server.name}: {server.outcome}", *details])))
    count = calls.counted(sum(bool(server.entry_json) for server in answer.servers), "server")
    print(inert(f"{'Would save' if dry_run else 'Saved'} {count} to {answer.location}."))
