"""`up --split`: a process for each service, on Redis, each started again if it dies."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from clawspan_cli.daemon import files
from clawspan_cli.daemon.control import CLAWSPAN, STOP_TIMEOUT, answers
from clawspan_cli.daemon.single import trim_log
from clawspan_common.errors import FailedPrecondition
from clawspan_common.rpc.endpoints import GRPC_SERVICES
from clawspan_common.settings import PREFIX, private_dir, secret_setting, state_dir

log = logging.getLogger(__name__)

CHECK_INTERVAL = 0.2
#: Stops the daemon's own process group when its stdin closes, so even SIGKILL leaves no orphans.
LIFELINE = ("/bin/sh", "-c", "read _; kill 0")


def _redis_command() -> list[str]:
    server = shutil.which("redis-server") or shutil.which("valkey-server")
    if not server:
        raise FailedPrecondition(
            f"--split needs Redis. Put redis-server or valkey-server on PATH, or set "
            f"{PREFIX}REDIS_URL."
        )
    return [
        *(server, "--port", "0", "--unixsocket", str(files.socket_path("redis"))),
        *("--unixsocketperm", "600", "--dir", str(private_dir(state_dir() / "redis"))),
        *("--appendonly", "yes", "--appendfsync", "always", "--save", "", "--loglevel", "warning"),
    ]


def supervise(ready: Callable[[], None], lock: int) -> None:
    """The children hold the `lock` too, so the daemon counts as running until the last is gone."""
    addresses = {name: f"unix:{files.socket_path(name)}" for name in GRPC_SERVICES}
    env = os.environ | {PREFIX + name.upper(): address for name, address in addresses.items()}
    commands = {}
    if not secret_setting("REDIS_URL"):
        commands["redis"] = _redis_command()
        env[f"{PREFIX}REDIS_URL"] = f"unix://{files.socket_path('redis')}"
    for name, address in addresses.items():
        commands[name] = [*CLAWSPAN, "run", name, "--listen", address]

    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    children: dict[str, subprocess.Popen[bytes]] = {}

    def start(name: str) -> None:
        children[name] = subprocess.Popen(
            commands[name], env=env, stdout=sys.stderr, pass_fds=[lock]
        )

    lifeline = subprocess.Popen(LIFELINE, stdin=subprocess.PIPE, stdout=sys.stderr)
    try:
        for name in commands:
            start(name)
            if name == "redis":
                _await_socket(name, children[name])
        for name, child in children.items():
            _await_socket(name, child)
        ready()
        while not stopping.wait(CHECK_INTERVAL) and files.is_reachable():
            trim_log()
            for name, child in children.items():
                if child.poll() is not None:
                    log.warning("%s exited with %d; starting it again", name, child.returncode)
                    start(name)
    finally:
        for child in reversed(children.values()):
            child.terminate()
            try:
                child.wait(STOP_TIMEOUT)
            except subprocess.TimeoutExpired:
                child.kill()
        lifeline.kill()


def _await_socket(name: str, child: subprocess.Popen[bytes]) -> None:
    while not answers(name):
        if child.poll() is not None:
            raise FailedPrecondition(f"{name} exited at once. `clawspan logs` says why.")
        time.sleep(0.02)
