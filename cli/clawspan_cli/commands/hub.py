import typer

from clawspan_cli import panels
from clawspan_cli.stdio.hub import SUMMARY

app = typer.Typer()


@app.command(help=SUMMARY, rich_help_panel=panels.SERVERS)
def hub() -> None:
    """Here for the list of commands only: `main` runs `stdio.hub` without loading Typer."""
