from typing import Annotated

import typer

from clawspan_cli import panels
from clawspan_cli.invocation import comma_list
from clawspan_cli.servers import calls, flags
from clawspan_common.collation import collation_key
from clawspan_common.errors import InvalidArgument

app = typer.Typer()


@app.command(rich_help_panel=panels.SERVERS)
def tools(
    name: calls.Name,
    include: flags.Include = None,
    exclude: flags.Exclude = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove both lists.")] = False,
) -> None:
    """Choose which of a server's tools are offered. An empty list removes that list."""
    lists = {
        kind: sorted(set(comma_list(text)), key=collation_key) or None
        for kind, text in (("include", include), ("exclude", exclude))
        if text is not None
    }
    if not (lists or clear):
        raise InvalidArgument("Give --include, --exclude or --clear.")
    calls.update_server(name, {"toolFilter": None if clear else lists}, [], probe=False)
