import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from clawspan.v1 import registry_clients_pb2 as pb
from clawspan_cli import invocation, oneshot, output, panels
from clawspan_cli.invocation import inert, warn
from clawspan_cli.servers import calls, client_files
from clawspan_common.errors import InvalidArgument
from clawspan_common.hub_route import local_route, web_route
from clawspan_common.origin import here
from clawspan_common.rpc.peers import Peers
from clawspan_common.settings import with_home

if TYPE_CHECKING:
    from clawspan.v1.registry_clients_pb2_grpc import ClientConfigServiceAsyncStub

app = typer.Typer()


@app.command(rich_help_panel=panels.SERVERS)
def export(
    client: Annotated[Literal["claude", "gemini", "codex"], typer.Argument(help="Whose form.")],
    agent: Annotated[
        str | None, typer.Option(metavar="ID", help="Only what this OpenClaw agent may use.")
    ] = None,
    via_hub: Annotated[
        bool, typer.Option("--via-hub", help="One entry, the hub, for all servers.")
    ] = False,
    hub_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Reach the hub at this web service.")
    ] = None,
    write: Annotated[
        bool, typer.Option("--write", help="Merge it into the client's own file.")
    ] = False,
    file: Annotated[Path | None, typer.Option(help="Merge it into this file instead.")] = None,
    reveal: calls.Reveal = False,
) -> None:
    """Print the enabled servers as another client's config, or merge them into it."""
    if agent == "":
        raise InvalidArgument("--agent is empty. Give it a value, or leave it out.")
    file = file and with_home(file)
    target = file or (client_files.usual_file(client) if write else None)

    async def body(peers: Peers) -> pb.ExportServersResponse:
        origin = oneshot.origin(peers, "registry")
        caller = here(invocation.options["--profile"])
        hub = web_route(hub_url) if hub_url else local_route(caller, own_config=origin is not None)
        configs: ClientConfigServiceAsyncStub = peers.client(pb)
        return await configs.ExportServers(
            pb.ExportServersRequest(
                origin=origin,
                client=client,
                agent=agent or "",
                via_hub=via_hub,
                hub=hub,
                reveal=reveal or bool(target),
            )
        )

    answer = oneshot.run(body)
    servers = json.loads(answer.servers_json)
    if target and not servers:
        print("No server is enabled, so there is nothing to write.")
    elif target:
        backup = client_files.merge_into(target, client, servers)
        kept = f" What it held before is in {backup}." if backup else ""
        print(inert(f"Merged {calls.counted(len(servers), 'server')} into {target}.{kept}"))
    elif client == "codex":
        from clawspan_cli.servers.codex_file import as_toml

        print(inert(as_toml(servers)), end="")
    else:
        output.print_json(client_files.standalone(client, servers))
    for note in answer.notes:
        warn(note)
    if "CLAWSPAN_TOKEN}" in answer.servers_json or '"CLAWSPAN_TOKEN"' in answer.servers_json:
        warn("Start the client with CLAWSPAN_TOKEN set to a token that has the scope call.")
