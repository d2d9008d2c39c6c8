"""What holds for a whole run of the command: its global options, and how it reports failure."""

import os
import sys
from itertools import islice

from clawspan_common.errors import ClawspanError, InvalidArgument

#: The options that every command takes, with their values once parsed.
options = {"--profile": "", "--context": ""}


def take_global_options(arguments: list[str]) -> list[str]:
    """Return the rest. As in OpenClaw these may stand anywhere, and `mcp X` is `X`."""
    rest: list[str] = []
    words = iter(arguments)
    for word in words:
        name, equals, value = word.partition("=")
        if word in ("--", "--arg"):  # What follows is somebody else's.
            rest += [word, *islice(words, 1 if word == "--arg" else None)]
        elif name in options:
            options[name] = value if equals else next(words, "")
            if not options[name]:
                raise InvalidArgument(f"{name} needs a name after it.")
        elif word == "--dev":
            options["--profile"] = "dev"
        elif name == "--log-level":  # Of OpenClaw's own log. A client's config may have it.
            if not (value if equals else next(words, "")):
                raise InvalidArgument("--log-level needs a level after it.")
        elif word == "--no-color":
            os.environ["NO_COLOR"] = "1"
        elif rest or word != "mcp":
            rest.append(word)
    return [*rest[1:], "--help"] if rest[:1] == ["help"] else rest


def comma_list(text: str | None) -> list[str]:
    """The names in an option's value, trimmed and without blanks."""
    return [name for part in (text or "").split(",") if (name := part.strip())]


def report(error: ClawspanError) -> None:
    """With `--json`, stdout holds exactly one document even on failure, as in OpenClaw."""
    if "--json" in sys.argv:
        import json

        failure = {"type": "cli_error", "message": error.message, "reason": error.reason}
        document: dict[str, object] = {"ok": False, "error": failure}
        if "issues" in error.details:
            document["issues"] = json.loads(error.details["issues"])
        print(json.dumps(document, indent=2, ensure_ascii=False), flush=True)
    warn(error.message)


def warn(text: str) -> None:
    print(f"clawspan: {inert(text)}", file=sys.stderr, flush=True)


#: Control characters, and those that reorder text.
STEERING = (*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in STEERING if chr(code) not in "\n\t"}


def inert(text: str) -> str:
    """Other people's text, with what would steer a terminal spelled out as escapes."""
    return text.translate(_ESCAPES)
