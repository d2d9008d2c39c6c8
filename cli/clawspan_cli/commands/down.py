import typer

from clawspan_cli import panels
from clawspan_cli.daemon import control

app = typer.Typer()


@app.command(rich_help_panel=panels.RUNNING)
def down() -> None:
    """Stop the local daemon. A client that is still attached starts a new one."""
    print("Stopped the daemon." if control.stop() else "No daemon is running.")
