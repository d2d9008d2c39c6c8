"""Argument parsing for the stdio commands. argparse loads in a fraction of Typer's time."""

import argparse
from typing import NoReturn

from clawspan_common.errors import InvalidArgument


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str) -> None:
        super().__init__(f"clawspan {command}", description=description, allow_abbrev=False)
        self.add_argument("-v", "--verbose", action="store_true", help="say more on stderr")

    def error(self, message: str) -> NoReturn:
        raise InvalidArgument(f"{message}. See `{self.prog} --help`.")


def names(text: str) -> list[str]:
    """A list with commas."""
    return [name for part in text.split(",") if (name := part.strip())]
