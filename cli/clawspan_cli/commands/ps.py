import time
from contextlib import suppress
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

    found = []
    with suppress(psutil.NoSuchProcess):
        daemon = psutil.Process(record.pid)
        for process in [daemon, *(daemon.children() if record.split else ())]:
            with suppress(psutil.NoSuchProcess):  # One that has just died is about to be replaced.
                name = "daemon" if process is daemon else _role(process.cmdline())
                memory, age = process.memory_info().rss, time.time() - process.create_time()
                usage = {"memoryBytes": memory, "uptimeSeconds": max(0, int(age))}
                found.append({"name": name, "pid": process.pid, **usage})
    return [process for process in found if process["name"]]


def _role(command: list[str]) -> str:
    program = command[0] if command else ""
    fallback = "redis" if "redis-server" in program or "valkey-server" in program else ""
    return next((word for word in command if word in GRPC_SERVICES), fallback)
