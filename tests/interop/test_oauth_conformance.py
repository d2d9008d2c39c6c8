"""The official conformance suite's client auth scenarios, through `clawspan login`."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.peers import peer, program

SCENARIOS = 22
UNSUPPORTED = {
    "cross-app-access-complete-flow": "It needs an ID token from a company's single sign-on, "
    "which a command-line login does not have.",
}
#: In these a right client gives up, and so exits with 1.
GIVING_UP = {"resource-mismatch", "scope-retry-limit"}


def test_every_auth_scenario_passes_but_those_with_a_reason(tmp_path):
    peer("conformance")
    isolate = [program("unshare"), "--net", *["--map-root-user"] * bool(os.geteuid())]
    script = f'{program("ip")} link set lo up && exec "$@"'
    suite = [sys.executable, "-m", "tests.interop.oauth_conformance", tmp_path]
    done = subprocess.run(
        [*isolate, "sh", "-c", script, "sh", *suite],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    failed = {}
    results = sorted(tmp_path.glob("results/auth/*"))
    assert len(results) == SCENARIOS, done.stdout[-3000:] + done.stderr[-3000:]
    for folder in results:
        name = folder.name.rsplit("-", 6)[0]
        statuses = {check["status"] for check in json.loads((folder / "checks.json").read_text())}
        said = (folder / "stderr.txt").read_text()
        finished = name in GIVING_UP or said.endswith("The tool answered.\n")
        if statuses - {"INFO"} != {"SUCCESS"} or not finished:
            failed[name] = said
    assert failed.keys() == UNSUPPORTED.keys(), failed
