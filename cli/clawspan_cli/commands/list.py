import sys
from typing import Annotated

import typer

from clawspan.v1 import registry_pb2 as pb
from clawspan_cli import output, panels
from clawspan_cli.servers import calls

app = typer.Typer()


@app.command("list", rich_help_panel=panels.SERVERS)
def list_servers(
    as_json: Annotated[bool, output.JSON_OPTION] = False, reveal: calls.Reveal = False
) -> None:
    """List the saved MCP servers."""
    if as_json:
        output.print_json(calls.saved_servers(reveal=reveal)[1])
        return
    answer = calls.ask(
        lambda registry, origin: registry.GetStatus(pb.GetStatusRequest(origin=origin))
    )
    if not answer.servers:
        calls.say_none_saved(answer.location)
    elif sys.stdout.isatty():
        rows = [
            (s.name, s.transport if s.enabled else "disabled", s.launch or s.problem)
            for s in answer.servers
        ]
        output.print_table(("Server", "Transport", "Launch"), rows)
    else:
        output.print_table(("Server",), [(server.name,) for server in answer.servers])
