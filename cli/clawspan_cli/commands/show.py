from typing import Annotated

import typer

from clawspan_cli import output, panels
from clawspan_cli.invocation import inert
from clawspan_cli.servers import calls

app = typer.Typer()


@app.command(rich_help_panel=panels.SERVERS)
def show(
    name: calls.NameOrAll = None,
    as_json: Annotated[bool, output.JSON_OPTION] = False,
    reveal: calls.Reveal = False,
) -> None:
    """Show a server's definition as it is saved, or all of them."""
    location, servers = calls.saved_servers(name or "", reveal=reveal)
    if not as_json:
        print(
            inert(f'MCP server "{name}" in {location}:' if name else f"MCP servers in {location}:")
        )
    output.print_json(next(iter(servers.values())) if name else servers)
