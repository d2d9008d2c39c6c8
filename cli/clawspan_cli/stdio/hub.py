"""`clawspan hub`: the saved servers as one MCP server on stdio."""

import os
from argparse import Namespace

from clawspan.v1.registry_session_pb2 import HubSession
from clawspan_cli.invocation import comma_list
from clawspan_cli.stdio.arguments import Parser, origin_for
from clawspan_common.errors import FailedPrecondition, InvalidArgument
from clawspan_common.mcp import TREE_MARK
from clawspan_common.rpc.endpoints import configured_endpoint

SUMMARY = "Offer every saved server to an MCP client as one, on stdio."


def main(argv: list[str]) -> None:
    parser = Parser("hub", SUMMARY)
    add = parser.add_argument
    add("server", nargs="?", metavar="NAME", help="only this server, with its own tool names")
    add("--only", metavar="A,B", action="append", help="only these servers")
    add("--agent", metavar="ID", help="apply this OpenClaw agent's tool policy")
    add("--search", action="store_true", help="offer two tools, to find and to call, instead")
    add("--with-channels", action="store_true", help="also the tools of `serve`, with its options")
    if {"--with-channels", "--help", "-h"}.intersection(argv):
        from clawspan_cli.stdio.serve import add_bridge_arguments

        add_bridge_arguments(parser)
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        hint = ". The options of `serve` need --with-channels" * (not arguments.with_channels)
        parser.error(f"unrecognized argument {unknown[0].partition('=')[0]}{hint}")
    if TREE_MARK in os.environ:
        raise FailedPrecondition(
            "A saved server has started `clawspan hub`, which would lead back to itself. "
            "Remove the hub from that server's definition or config."
        )
    options = _options(arguments)
    from clawspan_cli.stdio.pump import pump

    pump("registry", options, verbose=arguments.verbose)


def _options(arguments: Namespace) -> HubSession:
    only = comma_list(",".join(arguments.only or ()))
    # An unset shell variable must not widen the choice to everything.
    if "" in (arguments.server, arguments.agent) or (arguments.only and not only):
        raise InvalidArgument("NAME, --only or --agent is empty. Give it a value, or leave it out.")
    if arguments.server and only:
        raise InvalidArgument("Give either NAME or --only, not both.")
    options = HubSession(
        origin=origin_for("registry"),
        server=arguments.server,
        only=only,
        agent=arguments.agent,
        search=arguments.search,
    )
    if arguments.with_channels:
        from clawspan_cli.stdio.serve import bridge_options

        if bool(configured_endpoint("registry")) != bool(configured_endpoint("bridge")):
            raise InvalidArgument(
                "--with-channels needs the bridge and the registry in one place. Set both "
                "CLAWSPAN_BRIDGE and CLAWSPAN_REGISTRY, or run `clawspan serve` beside the hub."
            )
        options.channels.Pack(bridge_options(arguments))
    return options
