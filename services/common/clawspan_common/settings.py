"""Settings come from `CLAWSPAN_*` variables. Each is read by the module that it concerns."""

import os
import stat
from pathlib import Path

from clawspan_common.errors import FailedPrecondition, InvalidArgument

PREFIX = "CLAWSPAN_"


def setting(name: str) -> str:
    """The value of `CLAWSPAN_<name>`, empty when it is not set."""
    return os.environ.get(PREFIX + name, "").strip()


def switch(name: str) -> bool:
    value = setting(name).lower()
    if value not in ("", "0", "false", "1", "true"):
        raise InvalidArgument(f"{PREFIX}{name} is {value!r}. Set it to true or false.")
    return value in ("1", "true")


def secret_setting(name: str) -> str:
    """The value of `CLAWSPAN_<name>`, or the text of the file in `CLAWSPAN_<name>_FILE`."""
    value, path = setting(name), setting(f"{name}_FILE")
    if value and path:
        raise InvalidArgument(f"Both {PREFIX}{name} and {PREFIX}{name}_FILE are set. Keep one.")
    return read_secret_file(path, f"{PREFIX}{name}_FILE") if path else value


def with_home(path: str | Path) -> Path:
    """With `~` expanded. `Path.expanduser` would raise for an unknown `~user`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def read_secret_file(path: str | Path, named_by: str) -> str:
    """The secret in a file, without the BOM and the newline that editors add."""
    try:
        secret = with_home(path).read_text("utf-8-sig").strip()
    except OSError as error:
        raise InvalidArgument(f"Cannot read {named_by} {path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise InvalidArgument(f"{named_by} {path} is not UTF-8 text. Save it as UTF-8.") from None
    if not secret:
        raise InvalidArgument(f"{named_by} {path} is empty. Put the secret in it.")
    return secret


def state_dir() -> Path:
    """Where one machine's state lives. `private_dir` creates it."""
    if chosen := setting("STATE_DIR"):
        folder = with_home(chosen)
        if chosen.startswith("~") and not folder.is_absolute():
            raise InvalidArgument(f"{PREFIX}STATE_DIR names an unknown user. Give a full path.")
        return folder.absolute()
    from platformdirs import user_state_path

    return user_state_path("clawspan")


def private_dir(path: Path) -> Path:
    """Create `path` if need be, and make sure that only this user can enter it."""
    advice = f"Mend that, or point {PREFIX}STATE_DIR at a folder of your own."
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = path.stat()
        if {found.st_uid, path.lstat().st_uid} != {os.getuid()}:
            raise FailedPrecondition(f"{path} belongs to another user. {advice}")
        if stat.S_IMODE(found.st_mode) & 0o077:
            path.chmod(0o700)
    except OSError as error:
        raise FailedPrecondition(f"Cannot use {path}: {error.strerror}. {advice}") from error
    return path
