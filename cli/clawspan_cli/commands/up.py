from typing import Annotated

import typer

from clawspan_cli import panels
from clawspan_cli.daemon import control

app = typer.Typer()


@app.command(rich_help_panel=panels.RUNNING)
def up(
    split: Annotated[
        bool, typer.Option("--split", help="A process per service, on Redis, as when deployed.")
    ] = False,
) -> None:
    """Start the local daemon. `serve` and `hub` do so by themselves."""
    control.ensure_running(split=split)
    if record := control.running():
        print(f"The daemon is running{' split' * record.split} (pid {record.pid}).")
