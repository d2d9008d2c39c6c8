"""A user's machine in a folder: its own home, OpenClaw config and clawspan state."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.support.peers import search_path
from tests.support.ports import free_port

CLAWSPAN = str(Path(sys.executable).with_name("clawspan"))
ROOT_TOKEN = "root-token-for-tests-0123456789abcdef"
FOREIGN = re.compile(r"(?i)CLAWSPAN_(?!TEST_)|OPENCLAW_|XDG_|.*_proxy$")


class Machine:
    """`env` is what each of its processes gets. Leaving stops all that it started."""

    def __init__(self, root: Path):
        self.root, self.home, self.state = root, root / "home", root / "state"
        self.config_path = self.home / ".openclaw" / "openclaw.json"
        self.config_path.parent.mkdir(parents=True)
        self.env = {k: v for k, v in os.environ.items() if not FOREIGN.match(k)} | {
            "HOME": str(self.home),
            "PATH": os.pathsep.join([str(Path(CLAWSPAN).parent), search_path()]),
            "CLAWSPAN_STATE_DIR": str(self.state),
            "NO_COLOR": "1",
        }
        self._cleanup = ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()
        for lock in self.state.glob("run*/daemon.lock"):
            _stop_daemon(lock)

    def write_config(self, config):
        """In one step, so that a running hub never reads half of it."""
        draft = self.root / "config.draft"
        draft.write_text(config if isinstance(config, str) else json.dumps(config))
        draft.chmod(0o600)
        draft.replace(self.config_path)

    def run(self, *arguments, env=None, input="", check=True, timeout=60):
        """Run `clawspan` to its end. A traceback always fails the test."""
        done = subprocess.run(
            [CLAWSPAN, *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=self.root,
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def spawn(self, *arguments, env=None, **options):
        """Start `clawspan` with pipes on stdin and stdout."""
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": self.root} | options
        command = [CLAWSPAN, *map(str, arguments)]
        process = subprocess.Popen(command, env=self.env | (env or {}), **options)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def serve(self, service, *arguments, listen="", env=None, **options):
        """`clawspan run SERVICE` with ROOT_TOKEN. The process gains `address`."""
        tokens = {"CLAWSPAN_ROOT_TOKEN": ROOT_TOKEN, "CLAWSPAN_TOKEN": ROOT_TOKEN}
        arguments = ("run", service, "--listen", listen or f"127.0.0.1:{free_port()}", *arguments)
        process = self.spawn(*arguments, env=tokens | (env or {}), **options)
        line = process.stdout.readline().decode()
        assert "listening on" in line, f"{service} did not start"
        process.address = line.split()[-1]
        return process


def _stop_daemon(lock: Path):
    import psutil

    try:
        daemon = psutil.Process(json.loads(lock.read_text())["pid"])
        if str(lock) in (file.path for file in daemon.open_files()):
            daemon.terminate()
    except (psutil.Error, ValueError):
        pass
