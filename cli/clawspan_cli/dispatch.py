"""Finds a command in `commands/` by its name, and runs it with Typer."""

import keyword
import os
import pkgutil
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import cast

import typer
from typer._click.exceptions import NoArgsIsHelpError, UsageError

from clawspan_cli import commands
from clawspan_common.errors import InvalidArgument

HELP = """OpenClaw's conversations and MCP servers, for any MCP client.

`clawspan mcp X` is the same as `clawspan X`. `clawspan --version` prints the version.

With any command, `--profile NAME` picks an OpenClaw profile and `--context NAME` a deployment."""


def command_names() -> list[str]:
    return [module.name.rstrip("_") for module in pkgutil.iter_modules(commands.__path__)]


def build(names: list[str]) -> typer.Typer:
    root = typer.Typer(
        help=HELP,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    root.callback()(lambda: None)  # Keeps it a group even with a single command.
    for name in names:
        module = import_module(f"{commands.__name__}.{name}{'_' * keyword.iskeyword(name)}")
        if module.app.info.name == name:
            root.add_typer(module.app, rich_help_panel=module.app.rich_help_panel)
        else:
            root.registered_commands += module.app.registered_commands
    return root


def dispatch(arguments: list[str]) -> int:
    """Returns the exit code, which is 1 for every failure, as in OpenClaw."""
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", errors="backslashreplace")
    names = command_names()
    app = build(arguments[:1] if arguments and arguments[0] in names else names)
    if "_CLAWSPAN_COMPLETE" in os.environ:  # The shell's words come apart from `arguments`.
        app.add_typer(build(names), name="mcp")
    try:
        code = app(arguments or ["--help"], prog_name="clawspan", standalone_mode=False)
    except NoArgsIsHelpError:
        return 0
    except UsageError as error:
        path = error.ctx.command_path if error.ctx else "clawspan"
        problem = error.format_message()
        problem += "." * (problem[-1] not in ".?)")
        raise InvalidArgument(f"{problem} See `{path} --help`.") from None
    except typer.Abort:
        return 1
    sys.stdout.flush()
    return code if isinstance(code, int) else 0
