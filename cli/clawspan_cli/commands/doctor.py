from typing import TYPE_CHECKING, Annotated

import typer

from clawspan.v1 import registry_pb2 as pb
from clawspan.v1.origin_pb2 import Origin
from clawspan_cli import output, panels
from clawspan_cli.invocation import inert
from clawspan_cli.servers import calls, documents
from clawspan_cli.servers.progress import waiting

if TYPE_CHECKING:
    from clawspan.v1.registry_pb2_grpc import RegistryServiceAsyncStub

app = typer.Typer()


@app.command(rich_help_panel=panels.SERVERS)
def doctor(
    name: calls.NameOrAll = None,
    probe: Annotated[bool, typer.Option("--probe", help="Also connect to each server.")] = False,
    fix: Annotated[
        bool, typer.Option("--fix", help="Update old keys and import retired logins first.")
    ] = False,
    as_json: Annotated[bool, output.JSON_OPTION] = False,
) -> None:
    """Look for faults in the saved servers. Exits 1 if it finds an error."""
    repairs: list[str] = []

    async def check(
        registry: "RegistryServiceAsyncStub", origin: Origin | None
    ) -> pb.CheckServersResponse:
        if fix:
            repaired = await registry.RepairServers(
                pb.RepairServersRequest(origin=origin, name=name or "")
            )
            repairs.extend(repaired.repairs)
        with waiting("Probing…", wanted=probe):
            return await registry.CheckServers(
                pb.CheckServersRequest(origin=origin, name=name or "", probe=probe)
            )

    answer = calls.ask(check)
    document = documents.doctor(answer, repairs)
    if as_json:
        output.print_json(document)
    else:
        print(inert("\n".join([*repairs, *_lines(answer)])))
    raise typer.Exit(not document["ok"])


def _lines(answer: pb.CheckServersResponse) -> list[str]:
    where = f", on the registry's host {answer.host}" if answer.host else ""
    lines = [f"Checked {calls.counted(len(answer.servers), 'server')} in {answer.location}{where}."]
    lines += [f"{finding.level}: {finding.message}" for finding in answer.findings]
    for server in answer.servers:
        lines.append(f"{server.name}: {'ok' if documents.is_ok(server.findings) else 'FAILED'}")
        lines += [f"  {f.level}: {f.message}".replace("\n", "\n    ") for f in server.findings]
    return lines
