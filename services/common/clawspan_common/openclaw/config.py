"""Loads `openclaw.json` as the caller would find it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clawspan.v1.origin_pb2 import Origin
from clawspan_common import files
from clawspan_common.issues import ROOT, Issue, invalid
from clawspan_common.json5.reading import parse_object
from clawspan_common.openclaw import references, variables
from clawspan_common.openclaw.includes import INCLUDE, Includes
from clawspan_common.openclaw.paths import locate, user_path


@dataclass(frozen=True)
class Config:
    path: Path
    state_dir: Path
    #: With includes merged and references unexpanded. Its keys are not checked.
    raw: dict[str, Any]
    #: What `${VAR}` sees.
    variables: dict[str, str]
    #: The exact text of the file and of each that it includes.
    texts: dict[Path, str]
    #: The files that are included in more than one place.
    repeated: set[Path]

    @property
    def exists(self) -> bool:
        return self.path in self.texts

    def expand(self, value: Any) -> references.Expanded:
        return references.expand(value, self.variables)


def load_config(origin: Origin) -> Config:
    """A missing file is an empty config. A broken one raises `InvalidArgument`."""
    state_dir, path = locate(origin)
    text = files.read_text(path)
    raw = parse_object(text or "", str(path))
    texts = {} if text is None else {path: text}
    repeated: set[Path] = set()
    if INCLUDE in (text or ""):
        more = origin.env.get("OPENCLAW_INCLUDE_ROOTS", "").split(os.pathsep)
        includes = Includes(
            [path.parent, *(user_path(r.strip(), origin) for r in more if r.strip())]
        )
        raw = includes.resolve(raw, (path,))
        texts, repeated = texts | includes.texts, includes.repeated
        if not isinstance(raw, dict):
            raise invalid(f"{path} is not usable", [Issue(ROOT, "it must include an object")])
    return Config(path, state_dir, raw, variables.gather(origin, state_dir, raw), texts, repeated)
