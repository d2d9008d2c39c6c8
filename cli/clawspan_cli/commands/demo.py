from typing import Annotated

import typer

from clawspan_cli import panels

app = typer.Typer()


@app.command(rich_help_panel=panels.CHAT)
def demo(
    split: Annotated[
        bool, typer.Option("--split", help="Use a process per service, on Redis.")
    ] = False,
) -> None:
    """Watch `serve` handle a conversation and an approval on a simulated Gateway."""
    from clawspan_cli.demo import tour

    tour.run(split)
