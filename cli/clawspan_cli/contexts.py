"""Contexts: named deployments. Entering one turns it into this process's settings."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clawspan_cli import invocation
from clawspan_common.errors import FailedPrecondition, NotFound
from clawspan_common.settings import PREFIX, private_dir, setting, state_dir

FORMAT_VERSION = 1
#: The context that is always there: this machine.
LOCAL = "local"
#: What a context may set. It holds the paths of secrets, never secrets.
SETTINGS = (
    *("REMOTE", "BRIDGE", "REGISTRY", "OAUTH", "TOKEN_FILE", "MESH_TLS"),
    *("TLS_CA_FILE", "TLS_CERT_FILE", "TLS_KEY_FILE", "TLS_SERVER_NAME"),
)
ADDRESSES = SETTINGS[:4]
#: These are about this machine's own processes, whatever the current context.
LOCAL_COMMANDS = ("run", "up", "down", "ps", "logs", "demo")


class Contexts:
    def __init__(self) -> None:
        self.path = state_dir() / "contexts.json"
        self.current = LOCAL
        self.saved: dict[str, dict[str, str]] = {}
        try:
            found = json.loads(self.path.read_text("utf-8-sig"))
            if found["version"] != FORMAT_VERSION:
                raise FailedPrecondition(
                    f"{self.path} is in format {found['version']}, and this clawspan reads format "
                    f"{FORMAT_VERSION}. Upgrade clawspan."
                )
            self.current = str(found["current"])
            for name, settings in found["contexts"].items():
                self.saved[name] = {key: str(settings[key]) for key in SETTINGS if key in settings}
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise FailedPrecondition(
                f"Cannot read the contexts in {self.path} ({error}). Mend or remove that file."
            ) from None

    def settings(self, name: str) -> dict[str, str]:
        if name != LOCAL and name not in self.saved:
            known = ", ".join([LOCAL, *self.saved])
            raise NotFound(
                f"There is no context {name!r}, only {known}. Add it with `clawspan context add`."
            )
        return self.saved.get(name, {})


@contextmanager
def editing() -> Iterator[Contexts]:
    """Saves in one step on leaving. Commands that run at once take turns."""
    with Path(private_dir(state_dir()), "contexts.lock").open("w") as lock:
        os.fchmod(lock.fileno(), 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX)
        book = Contexts()
        yield book
        document = {"version": FORMAT_VERSION, "current": book.current, "contexts": book.saved}
        draft = book.path.with_suffix(".new")
        draft.touch(0o600)
        draft.write_text(json.dumps(document, indent=2) + "\n")
        draft.replace(book.path)


def enter(command: list[str]) -> None:
    """`--context` wins, then CLAWSPAN_CONTEXT, then addresses in the environment, then `use`."""
    name = invocation.options["--context"]
    if command == ["context"]:
        return
    if command and command[0] in LOCAL_COMMANDS:
        if name not in ("", LOCAL):
            raise FailedPrecondition(f"`{command[0]}` works on this machine. Leave out --context.")
        os.environ[f"{PREFIX}CONTEXT"] = LOCAL  # For the commands that it starts.
    elif name or (name := setting("CONTEXT")) not in ("", LOCAL):
        _apply(name, Contexts().settings(name))
    elif not name and not any(map(setting, ADDRESSES)) and (book := Contexts()).current != LOCAL:
        _apply(book.current, book.settings(book.current))


def _apply(name: str, settings: dict[str, str]) -> None:
    """Nothing meant for another deployment may remain, but a token if the context names none."""
    own_token = "TOKEN_FILE" in settings
    for key in (*SETTINGS, "TOKEN"):
        if own_token or not key.startswith("TOKEN"):
            os.environ.pop(PREFIX + key, None)
    os.environ.update({PREFIX + key: value for key, value in settings.items()})
    os.environ[f"{PREFIX}CONTEXT"] = name
