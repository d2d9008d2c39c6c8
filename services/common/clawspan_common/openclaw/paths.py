"""Where OpenClaw keeps its state and its config file."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from clawspan.v1.origin_pb2 import Origin
from clawspan_common.errors import InvalidArgument

#: Profiles and agents are named alike.
IDENTIFIER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
#: In each pair, the older name counts only while the current one does not exist.
STATE_FOLDERS = (".openclaw", ".clawdbot")
CONFIG_FILES = ("openclaw.json", "clawdbot.json")


class Paths(NamedTuple):
    state_dir: Path
    config: Path


def locate(origin: Origin) -> Paths:
    home = _home(origin)
    if origin.profile and not IDENTIFIER.fullmatch(origin.profile):
        raise InvalidArgument("A profile's name has up to 64 letters, digits, `_` and `-`.")
    if chosen := _variable(origin, "OPENCLAW_STATE_DIR"):
        folders = [_absolute(chosen, home, origin)]
    elif origin.profile and origin.profile.lower() != "default":
        folders = [home / f".openclaw-{origin.profile}"]
    else:
        folders = [home / name for name in STATE_FOLDERS]
    state_dir = _first_existing(folders)
    if chosen := _variable(origin, "OPENCLAW_CONFIG_PATH"):
        return Paths(state_dir, _absolute(chosen, home, origin))
    files = [folder / name for folder in folders for name in CONFIG_FILES]
    return Paths(state_dir, _first_existing([state_dir / CONFIG_FILES[0], *files]))


def user_path(text: str, origin: Origin) -> Path:
    """A path as the caller meant it: `~` is their home, and it may be relative to their folder."""
    return _absolute(text, _home(origin), origin)


def _variable(origin: Origin, name: str) -> str:
    return origin.env.get(name, "").strip()


def _home(origin: Origin) -> Path:
    system = Path(_variable(origin, "HOME") or _variable(origin, "USERPROFILE") or Path.home())
    return _absolute(_variable(origin, "OPENCLAW_HOME") or "~", system, origin)


def _absolute(text: str, home: Path, origin: Origin) -> Path:
    if text == "~" or text.startswith("~/"):
        return Path(origin.cwd, home, text[2:])
    return Path(origin.cwd, text)


def _first_existing(paths: list[Path]) -> Path:
    return next(filter(os.path.exists, paths), paths[0])
