"""Replays the scenarios in `cases.json`, which were recorded from `openclaw mcp` 2026.9.6.

A case has `config` (the first text of openclaw.json, or null), `files` beside it, `env` and `steps`
of `argv`, `exit` and `json`, which must be a subset of stdout; "{ANY}" matches any string. At the
end the `mcp` section must be exactly `mcp`, every other key must have survived, and with
`unchanged` so must every byte. {TMP} is the working folder, {CONFIG} the file, {STUB} and {HTTP}
the servers of `stubs.py`, and {BIN} the folder of the reference servers.
"""

import json
import shlex
import sys
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

import pyjson5

from clawspan_common.openclaw.references import map_strings
from tests.registry.recorded import stubs
from tests.support.machine import ROOT_TOKEN

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())


def needs_reference_servers(case):
    return "{BIN}" in json.dumps(case)


def replay(case, machine, *, bin_dir="", remote=False):
    """Returns what differs. With `remote`, the commands go to services that listen on TCP."""
    with _http_stub() as http:
        case = _filled(case, machine, http, bin_dir)
        if case["config"] is not None:
            machine.write_config(case["config"])
        for name, text in case.get("files", {}).items():
            machine.config_path.with_name(name).write_text(text)
        env = case.get("env", {})
        if remote:
            env = _serve(machine, env)
        problems = []
        for number, step in enumerate(case["steps"], 1):
            done = machine.run("mcp", *step["argv"], env=env, check=False)
            seen = {"argv": step["argv"], "exit": done.returncode}
            if "json" in step:
                seen["json"] = json.loads(done.stdout)
            problems += diff(step, seen, f"step {number}")
    text = machine.config_path.read_text() if machine.config_path.exists() else None
    if text == case["config"] and case.get("unchanged"):
        return problems
    first, last = pyjson5.decode(case["config"] or "{}"), pyjson5.decode(text or "{}")
    wanted = first | {"mcp": case["mcp"]}
    problems += diff(wanted, {"mcp": None} | last, "config", exact=True)
    return problems + ["the file was written"] * bool(case.get("unchanged"))


def _serve(machine, variables):
    allowed = {"CLAWSPAN_ALLOW_STDIO": "true", "CLAWSPAN_EXPAND_VARS": ",".join(variables)}
    oauth = {"CLAWSPAN_OAUTH": machine.serve("oauth").address}
    registry = machine.serve("registry", env=variables | allowed | oauth)
    return oauth | {"CLAWSPAN_REGISTRY": registry.address, "CLAWSPAN_TOKEN": ROOT_TOKEN}


def _filled(case, machine, http, bin_dir):
    stub = machine.root / "stub"
    stub.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-SI", stubs.__file__])} "$@"\n')
    stub.chmod(0o755)
    places = {
        "TMP": machine.root,
        "CONFIG": machine.config_path,
        "STUB": stub,
        "HTTP": http,
        "BIN": bin_dir,
    }

    def fill(text):
        for name, value in places.items():
            text = text.replace(f"{{{name}}}", str(value))
        return text

    return map_strings(case, fill)


@contextmanager
def _http_stub():
    with ThreadingHTTPServer(("127.0.0.1", 0), stubs.HttpStub) as server:
        server.base = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.base
        finally:
            server.shutdown()


def diff(want, got, at, exact=False):
    if isinstance(want, dict) and isinstance(got, dict):
        for key in want:
            yield from (
                diff(want[key], got[key], f"{at}.{key}", exact)
                if key in got
                else [f"{at}.{key}: missing"]
            )
        if exact:
            yield from (f"{at}.{key}: unexpected" for key in got if key not in want)
    elif isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        for i, pair in enumerate(zip(want, got, strict=True)):
            yield from diff(*pair, f"{at}[{i}]", exact)
    elif want == "{ANY}" and isinstance(got, str):
        return
    elif want != got or isinstance(want, bool) != isinstance(got, bool):
        yield f"{at}: expected {json.dumps(want)[:300]}, got {json.dumps(got)[:300]}"
