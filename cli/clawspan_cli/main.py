"""The entry point. It imports only the command that was asked for, since imports are its cost."""

import os
import sys
from importlib import import_module

from clawspan_cli import contexts, invocation
from clawspan_common import VERSION
from clawspan_common.errors import ClawspanError, InvalidArgument

#: Commands that an MCP client starts. Each has a `main(arguments)` and does without Typer.
STDIO_COMMANDS = ("serve", "hub")


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    _fill_closed_streams()
    try:
        _run()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # As after `| head`.
        os._exit(1)
    except OSError as error:
        if not error.strerror:  # Not the system's refusal, so a fault of ours.
            raise
        what = f"Cannot use {error.filename}: " if error.filename else ""
        invocation.warn(f"{what}{error.strerror}. Mend that, and try again.")
        os._exit(1)  # Stdout may be what failed, and `sys.exit` would flush it again.


def _fill_closed_streams() -> None:
    """Or the next file that we open would get such a stream's number, and its output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115


def _run() -> None:
    try:
        arguments = invocation.take_global_options(sys.argv[1:])
        contexts.enter(arguments[:1])
        if arguments[:1] in (["--version"], ["-V"]):
            print(f"clawspan {VERSION}")
        elif arguments and arguments[0] in STDIO_COMMANDS:
            import_module(f"clawspan_cli.stdio.{arguments[0]}").main(arguments[1:])
        else:
            from clawspan_cli.dispatch import dispatch

            sys.exit(dispatch(arguments))
        sys.stdout.flush()
    except ClawspanError as error:
        invocation.report(error)
        sys.exit(1)
    except UnicodeEncodeError:
        invocation.report(InvalidArgument("An argument is not UTF-8 text. Type it again."))
        sys.exit(1)
