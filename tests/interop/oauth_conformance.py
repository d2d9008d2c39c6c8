"""Runs the official client auth scenarios through the `clawspan` command.

`python -m tests.interop.oauth_conformance FOLDER` runs them all, and must be in a network namespace
of its own, since the suite's mocks listen on every interface. The suite starts this module again as
its client, with a server's URL.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from tests.support.machine import CLAWSPAN, ROOT_TOKEN, Machine
from tests.support.oidc_site import ELSEWHERE, authorization_url

METADATA_DOCUMENT = "https://conformance-test.local/client-metadata.json"
#: A server may ask for more scope; a client has to give up on one that never stops asking.
MAX_LOGINS = 3


def clawspan(*arguments):
    done = subprocess.run([CLAWSPAN, *arguments], capture_output=True, text=True)
    print(f"$ clawspan {arguments[0]}\n{done.stdout}{done.stderr}", file=sys.stderr)
    return done


class _StopAtRedirect(urllib.request.HTTPErrorProcessor):
    def http_response(self, request, response):
        return response


def log_in(name, options):
    started = clawspan("login", name, *options)
    if started.returncode or "--code" not in started.stdout:
        return not started.returncode
    consent = urllib.request.build_opener(_StopAtRedirect).open(authorization_url(started.stdout))
    return not clawspan("login", name, "--code", consent.headers["location"]).returncode


def login_options(scenario, folder):
    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    options = ["--client-credentials"] * ("client-credentials" in scenario)
    options += ["--client-id", given["client_id"]] if "client_id" in given else []
    for key, flag in (("client_secret", "secret"), ("private_key_pem", "key")):
        if key in given:
            (folder / flag).write_text(given[key])
            options += [f"--client-{flag}-file", str(folder / flag)]
    return options


def be_the_client(url, folder):
    scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
    name = scenario.removeprefix("auth/")
    oauth = {"redirectUrl": ELSEWHERE, "clientMetadataUrl": METADATA_DOCUMENT}
    entry = {"url": url, "transport": "streamable-http", "auth": "oauth", "oauth": oauth}
    clawspan("set", name, json.dumps(entry))
    for _ in range(MAX_LOGINS):
        if not log_in(name, login_options(scenario, folder)):
            return 1
        used = clawspan("call", name, "test-tool")
        if not used.returncode:
            print("The tool answered.", file=sys.stderr)
        if "more scope" not in used.stderr:
            return used.returncode
    return 1


def run_suite(folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "not in a namespace of its own"
    with Machine(folder) as machine:
        remote = {"CLAWSPAN_REMOTE": machine.serve("all").address, "CLAWSPAN_TOKEN": ROOT_TOKEN}
        command = ["conformance", "client", "--suite", "all", "--timeout", "300000"]
        command += ["--command", f"{sys.executable} -m {__spec__.name}", "-o", folder / "results"]
        subprocess.run(command, env=machine.env | remote)


if __name__ == "__main__":
    if "MCP_CONFORMANCE_SCENARIO" not in os.environ:
        run_suite(Path(sys.argv[1]))
    elif os.environ["MCP_CONFORMANCE_SCENARIO"].startswith("auth/"):
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(be_the_client(sys.argv[-1], Path(scratch)))
