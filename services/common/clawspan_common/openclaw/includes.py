"""Replaces each `$include` in a config with the files that it names."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clawspan_common import files
from clawspan_common.errors import InvalidArgument
from clawspan_common.issues import ROOT, Issue, invalid
from clawspan_common.json5.reading import parse

INCLUDE = "$include"
MAX_DEPTH = 10
MAX_FILE_BYTES = 2 << 20
#: Lists of includes multiply at each level, so depth alone does not bound the work.
MAX_INCLUDES = 5000


class Includes:
    """`texts` ends up with every file that was read, and `repeated` with those read again."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = [Path(os.path.realpath(root)) for root in roots]
        self._count = 0
        self.texts: dict[Path, str] = {}
        self.repeated: set[Path] = set()

    def resolve(self, value: Any, chain: tuple[Path, ...]) -> Any:
        """`chain` leads from the config file to the one that holds `value`."""
        if isinstance(value, list):
            return [self.resolve(item, chain) for item in value]
        if not isinstance(value, dict):
            return value
        own = {key: self.resolve(item, chain) for key, item in value.items() if key != INCLUDE}
        if INCLUDE not in value:
            return own
        names = value[INCLUDE] if isinstance(value[INCLUDE], list) else [value[INCLUDE]]
        merged: Any = {}
        for name in names:
            merged = _merged(merged, self._load(name, chain))
        if own and not isinstance(merged, dict):
            raise _broken(chain, "has keys beside it, so its file must hold an object")
        return _merged(merged, own) if own else merged

    def _load(self, name: object, chain: tuple[Path, ...]) -> Any:
        if not isinstance(name, str) or "\0" in name:
            raise _broken(chain, "must be a path or a list of paths")
        path = included_path(chain[-1], name)
        self._count += 1
        if path in chain:
            raise _broken(chain, f"of {name} goes round in a circle")
        if len(chain) > MAX_DEPTH or self._count > MAX_INCLUDES:
            raise _broken(chain, f"is past {MAX_DEPTH} levels or {MAX_INCLUDES} files")
        if not any(map(Path(os.path.realpath(path)).is_relative_to, self._roots)):
            raise _broken(
                chain,
                f"of {name} leaves the config's folder; list its own in OPENCLAW_INCLUDE_ROOTS",
            )
        text = files.read_text(path, MAX_FILE_BYTES)
        if text is None:
            raise _broken(chain, f"names {path}, which does not exist")
        if path in self.texts:
            self.repeated.add(path)
        self.texts[path] = text
        return self.resolve(parse(text, str(path)), (*chain, path))


def included_path(including: Path, name: str) -> Path:
    return Path(os.path.normpath(including.parent / name))


def _merged(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merged(base.get(key), value) for key, value in over.items()}
    return base + over if isinstance(base, list) and isinstance(over, list) else over


def _broken(chain: tuple[Path, ...], why: str) -> InvalidArgument:
    return invalid(f"{chain[-1]} is not usable", [Issue(ROOT, f"its {INCLUDE} {why}")])
