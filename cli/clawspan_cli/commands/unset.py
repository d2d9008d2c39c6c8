import typer

from clawspan.v1 import registry_pb2 as pb
from clawspan_cli import panels
from clawspan_cli.servers import calls

app = typer.Typer()


@app.command(rich_help_panel=panels.SERVERS)
def unset(name: calls.Name) -> None:
    """Remove a saved server, and forget its login."""
    answer = calls.ask(
        lambda registry, origin: registry.RemoveServer(
            pb.RemoveServerRequest(origin=origin, name=name)
        )
    )
    calls.confirm(f'Removed MCP server "{name}" from', answer.saved)
