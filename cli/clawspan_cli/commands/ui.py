from typing import Annotated

import typer

from clawspan_cli import panels

app = typer.Typer()


@app.command(rich_help_panel=panels.SERVERS)
def ui(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65534, help="By default 7780, or a free one if that is taken."),
    ] = None,
    open_browser: Annotated[
        bool, typer.Option("--open/--no-open", help="Open the link in a browser.")
    ] = True,
) -> None:
    """Serve the Control UI on this machine, and sign in with a one-time link."""
    import uvloop

    from clawspan_cli.control_ui import serve
    from clawspan_common.logs import configure_logging

    configure_logging()
    uvloop.run(serve(port, open_browser))
