"""The values that `${VAR}` sees."""

import io
import os
import re
from pathlib import Path
from typing import Any

from clawspan.v1.origin_pb2 import Origin
from clawspan_common import files
from clawspan_common.openclaw.references import REFERENCE

#: The working folder may be a stranger's checkout. Its `.env` must not pick the programs that run,
#: where traffic goes, or the account that a provider's key stands for.
BARRED_IN_WORKING_FOLDER = re.compile(
    r"(OPENCLAW|CLAWSPAN|CLAWHUB|LD|DYLD|NODE|NPM|UV|PIP|GIT|XDG|HOMEBREW"
    r"|AWS|CLOUDSDK|ANTHROPIC|OPENAI|OPENROUTER|GEMINI|GOOGLE)_.*|PYTHON.*"
    r"|.*_(PROXY|API_HOST|API_URL|BASE_URL|ENDPOINT|HOMESERVER)"
    r"|PATH|HOME|SHELL|TMPDIR|(GH|GITHUB|HF)_TOKEN",
    re.IGNORECASE,
)


def dotenv_paths(origin: Origin, state_dir: Path) -> tuple[Path, Path]:
    return Path(origin.cwd, ".env"), state_dir / ".env"


def gather(origin: Origin, state_dir: Path, config: dict[str, Any]) -> dict[str, str]:
    """The first wins: the process, `./.env`, the state folder's `.env`, the config's `env`."""
    nearby, shared = map(_dotenv, dotenv_paths(origin, state_dir))
    allowed = {k: v for k, v in nearby.items() if not BARRED_IN_WORKING_FOLDER.fullmatch(k)}
    # A program that starts us passes `${NAME}` on as it is when it has no value for it.
    process = {k: v for k, v in origin.env.items() if v not in ("", f"${{{k}}}")}
    return _configured(config.get("env")) | shared | allowed | process


def _dotenv(path: Path) -> dict[str, str]:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113 (never raises)
        return {}
    from dotenv.parser import parse_stream

    # As OpenClaw reads it. The file may be another program's, encrypted or in any encoding.
    text = (files.read_text(path, errors="replace") or "").removeprefix(files.BOM)
    return {b.key: b.value for b in parse_stream(io.StringIO(text)) if b.key and b.value}


def _configured(section: object) -> dict[str, str]:
    if not isinstance(section, dict):
        return {}
    listed = section["vars"] if isinstance(section.get("vars"), dict) else {}
    return {
        name.strip(): value
        for name, value in (listed | section).items()
        if isinstance(value, str) and value.strip() and not REFERENCE.search(value)
    }
