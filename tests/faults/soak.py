"""The long fault run: `python -m tests.faults.soak [--seed N] [--rounds N] [--only redis]`."""

import argparse
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

from tests.faults import scenario
from tests.faults.checker import longest_stall, violations
from tests.support.peers import search_path

#: Longer than the keepalive, so that clients give a paused replica up.
LONGEST_PAUSE = 15


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10_000))
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--only", choices=sorted({part for part, _ in scenario.FAULTS}))
    given = parser.parse_args()
    os.environ["PATH"] = search_path()
    root = Path(tempfile.mkdtemp(prefix="clawspan-soak-"))
    print(f"Seed {given.seed}. The logs are in {root}, and stay there if the run fails.")
    faults = [fault for fault in scenario.FAULTS if given.only in (None, fault[0])]
    history = scenario.run(
        root, given.seed, rounds=given.rounds, longest_pause=LONGEST_PAUSE, faults=faults
    )
    print(
        f"{sum(history.written.values()):,} messages to each of {len(history.received)} clients; "
        f"{sum(history.acknowledged.values()):,} of {len(history.acknowledged):,} sends "
        f"acknowledged; {len(history.rotations):,} rotations and {len(history.lost_logins)} lost "
        f"logins; longest stall at the loss of a bridge {longest_stall(history):.2f} s."
    )
    if found := violations(history):
        sys.exit("\n".join(found))
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
