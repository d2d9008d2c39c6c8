import time
from collections import deque
from typing import Annotated

import typer

from clawspan_cli import panels
from clawspan_cli.daemon import files
from clawspan_cli.invocation import inert
from clawspan_common.errors import NotFound

app = typer.Typer()


@app.command(rich_help_panel=panels.RUNNING)
def logs(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing.")] = False,
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="How many to show.")] = 100,
) -> None:
    """Show the local daemon's log."""
    path = files.log_path()
    if not path.exists():
        raise NotFound("The daemon has not run yet. `clawspan up` starts it.")
    with path.open(errors="replace") as log:
        print(inert("".join(deque(log, lines))), end="", flush=True)
        while follow:
            time.sleep(0.2)
            log.seek(min(log.tell(), path.stat().st_size))  # The daemon trims its log in place.
            print(inert(log.read()), end="", flush=True)
