"""Argument parsing for the stdio commands. argparse loads in a fraction of Typer's time."""

import argparse
from typing import NoReturn

from clawspan.v1.origin_pb2 import Origin
from clawspan_cli import invocation
from clawspan_common.errors import InvalidArgument
from clawspan_common.origin import here
from clawspan_common.rpc.endpoints import configured_endpoint


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str) -> None:
        super().__init__(f"clawspan {command}", description=description, allow_abbrev=False)
        self.add_argument("-v", "--verbose", action="store_true", help="say more on stderr")

    def error(self, message: str) -> NoReturn:
        raise InvalidArgument(f"{message}. See `{self.prog} --help`.")


def origin_for(service: str) -> Origin | None:
    """This command's folder and environment, unless `service` is on another host."""
    endpoint = configured_endpoint(service)
    return here(invocation.options["--profile"]) if not endpoint or endpoint.local else None
