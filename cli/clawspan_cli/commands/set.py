from typing import Annotated

import typer

from clawspan.v1 import registry_pb2 as pb
from clawspan_cli import panels
from clawspan_cli.servers import calls

app = typer.Typer()


@app.command("set", rich_help_panel=panels.SERVERS)
def set_server(
    name: calls.Name,
    value: Annotated[
        str, typer.Argument(help='Such as {"command":"uvx","args":["context7-mcp"]}.')
    ],
) -> None:
    """Save a server's whole definition from JSON. A *** in it keeps the saved secret."""
    answer = calls.ask(
        lambda registry, origin: registry.SetServer(
            pb.SetServerRequest(origin=origin, name=name, entry_json=value)
        )
    )
    calls.confirm(f'Saved MCP server "{name.strip()}" to', answer.saved)
