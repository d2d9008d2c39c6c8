"""Finds the outside programs that tests need, and skips a test when one is missing."""

import os
import shutil
from pathlib import Path

import pytest

VARIABLE = "CLAWSPAN_TEST_PEERS"


def peers_dir() -> Path:
    if not os.environ.get(VARIABLE):
        pytest.skip(f"{VARIABLE} is not set; `make interop` installs the peers and sets it")
    return Path(os.environ[VARIABLE]).absolute()


def search_path() -> str:
    """PATH with the peers, and the Node that they need, in front."""
    root = os.environ.get(VARIABLE)
    folders = ("node/bin", "node_modules/.bin", "tools/bin") if root else ()
    return os.pathsep.join([*(str(Path(root, f).absolute()) for f in folders), os.environ["PATH"]])


def peer(name: str) -> str:
    """A program that `tests/peers/install.sh` installs."""
    root = peers_dir()
    found = shutil.which(name, path=search_path())
    if not found or not found.startswith(str(root)):
        pytest.skip(f"{name} is not in {root}; run tests/peers/install.sh on that folder")
    return found


def program(*names: str) -> str:
    """The first of `names` on PATH."""
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"{' or '.join(names)} is not on PATH")
