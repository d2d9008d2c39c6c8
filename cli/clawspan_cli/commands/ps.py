import time
from typing import Annotated, Any

import typer

from clawspan_cli import output, panels
from clawspan_cli.daemon import control
from clawspan_cli.daemon.files import Record
from clawspan_common.rpc.endpoints import GRPC_SERVICES

app = typer.Typer()


@app.command(rich_help_panel=panels.RUNNING)
def ps(as_json: Annotated[bool, output.JSON_OPTION] = False) -> None:
    """List the local daemon's processes."""
    record = control.running()
    found = _processes(record) if record else []
    if as_json:
        output.print_json({"processes": found})
    elif found:
        rows = [
            (p["name"], p["pid"], f"{p['memoryBytes'] >> 20} MB", f"{p['uptimeSeconds']} s")
            for p in found
        ]
        output.print_table(("Process", "PID", "Memory", "Up for"), rows)
    else:
        print("No daemon is running. `clawspan up` starts one.")


def _processes(record: Record) -> list[dict[str, Any]]:
    import psutil

    daemon = psutil.Process(record.pid)
    named = {"daemon": daemon}
    for child in daemon.children() if record.split else ():
        named[next((word for word in child.cmdline() if word in GRPC_SERVICES), "redis")] = child
    return [
        {
            "name": name,
            "pid": process.pid,
            "memoryBytes": process.memory_info().rss,
            "uptimeSeconds": max(0, int(time.time() - process.create_time())),
        }
        for name, process in named.items()
    ]
