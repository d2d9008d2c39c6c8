import typer

from clawspan_cli import panels
from clawspan_cli.stdio.serve import SUMMARY

app = typer.Typer()


@app.command(help=SUMMARY, rich_help_panel=panels.CHAT)
def serve() -> None:
    """Here for the list of commands only: `main` runs `stdio.serve` without loading Typer."""
