"""The registry's commands beside `openclaw mcp`, each as a whole process on the same config."""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.bench.bench_hub import echo
from tests.bench.rows import Row, median_ms
from tests.bench.serving import QUIET
from tests.support.machine import CLAWSPAN, Machine
from tests.support.peers import peer

PEER = "openclaw mcp"
OUR_RUNS, THEIR_RUNS = 9, 3


def saved(count):
    """Every other one is an HTTP server with a header, as in a real config."""
    headers = {"X-Team": "docs"}
    http = {"url": "https://mcp.example/v1", "transport": "streamable-http", "headers": headers}
    return {f"server-{number}": http if number % 2 else echo() for number in range(count)}


def compare(machine, work, servers, arguments, target):
    def milliseconds(program, runs):
        def run():
            machine.write_config({"mcp": {"servers": servers}})
            command, env = [program, "mcp", *arguments], machine.env | QUIET
            subprocess.run(command, env=env, cwd=machine.root, capture_output=True, check=True)

        return median_ms(run, runs)

    ours, theirs = milliseconds(CLAWSPAN, OUR_RUNS), milliseconds(peer("openclaw"), THEIR_RUNS)
    return Row(work, ours, "ms", theirs, PEER, target)


def measure():
    commands = [["list"], ["status"], ["doctor"], ["set", "new", json.dumps(echo())]]
    memory = {"command": peer("mcp-server-memory")}
    with tempfile.TemporaryDirectory() as folder, Machine(Path(folder)) as machine:
        for count, label in ((1, "1 server"), (1000, "1,000 servers")):
            for arguments in commands:
                yield compare(machine, f"`{arguments[0]}`, {label}", saved(count), arguments, 20)
        yield compare(machine, "`probe` of server-memory", {"memory": memory}, ["probe"], 4)
        many = {f"server-{number}": echo(10) for number in range(50)}
        yield compare(machine, "`probe` of 50 minimal servers", many, ["probe"], None)
