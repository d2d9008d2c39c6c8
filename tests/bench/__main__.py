"""`python -m tests.bench [PART...]`: each `bench_PART.py` has a `measure()` that yields rows."""

import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from tests.support.peers import search_path

os.environ["PATH"] = search_path()
modules = pkgutil.iter_modules([str(Path(__file__).parent)])
known = [m.name.removeprefix("bench_") for m in modules if m.name.startswith("bench_")]
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"No such part: {', '.join(unknown)}. There are: {', '.join(known)}.")
for part in sys.argv[1:] or known:
    print(f"\n## {part}\n\n| Work | clawspan | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for row in import_module(f"tests.bench.bench_{part}").measure():
        print(row.markdown(), flush=True)
