"""What holds for a whole run of the command: its global options, and how it reports failure."""

import sys

from clawspan_common.errors import ClawspanError, InvalidArgument

#: Options that come before the command, with their values once parsed.
options = {"--profile": "", "--context": ""}


def take_global_options(arguments: list[str]) -> list[str]:
    """Return the command and what follows it. `clawspan mcp X` is `clawspan X`."""
    arguments = list(arguments)
    while arguments:
        name, equals, value = arguments[0].partition("=")
        if name in options:
            if not equals and len(arguments) < 2:
                raise InvalidArgument(f"{name} needs a name after it.")
            options[name] = value if equals else arguments.pop(1)
        elif name == "--dev":
            options["--profile"] = "dev"
        elif name not in ("mcp", "--no-color"):
            break
        del arguments[0]
    return arguments


def report(error: ClawspanError) -> None:
    """With `--json`, stdout holds exactly one document even on failure, as in OpenClaw."""
    if "--json" in sys.argv:
        import json

        failure = {"type": "cli_error", "message": error.message, "reason": error.reason}
        document: dict[str, object] = {"ok": False, "error": failure}
        if "issues" in error.details:
            document["issues"] = json.loads(error.details["issues"])
        print(json.dumps(document, indent=2, ensure_ascii=False))
    warn(error.message)


def warn(text: str) -> None:
    print(f"clawspan: {inert(text)}", file=sys.stderr, flush=True)


#: Control characters, and those that reorder text.
STEERING = (*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in STEERING if chr(code) not in "\n\t"}


def inert(text: str) -> str:
    """Other people's text, with what would steer a terminal spelled out as escapes."""
    return text.translate(_ESCAPES)
