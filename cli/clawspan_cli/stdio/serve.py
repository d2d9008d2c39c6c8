"""`clawspan serve`: OpenClaw's conversations as an MCP server on stdio."""

import os
from argparse import ArgumentParser, Namespace

from clawspan.v1.bridge_gateways_pb2 import GatewayAddress
from clawspan.v1.bridge_session_pb2 import BridgeSession
from clawspan_cli import gateway_options
from clawspan_cli.invocation import comma_list
from clawspan_cli.stdio.arguments import Parser, origin_for
from clawspan_common.errors import InvalidArgument
from clawspan_common.settings import with_home

SUMMARY = "Offer OpenClaw's conversations to an MCP client, on stdio."


def add_bridge_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "which Gateway (by default, the one in openclaw.json)"
    ).add_argument
    add("--url", help="a Gateway's WebSocket URL; needs a token or password flag")
    add("--token", help="its token; other users can read a command line, so prefer the file")
    add("--token-file", metavar="FILE", help="a file that holds its token")
    add("--password", help="its password")
    add("--password-file", metavar="FILE", help="a file that holds its password")
    add("--gateway", metavar="A,B", action="append", default=[], help="only these named Gateways")

    add = parser.add_argument_group("events").add_argument
    add(
        "--claude-channel-mode",
        type=str.lower,
        choices=("auto", "on", "off"),
        default="auto",
        help="push messages to Claude Code; auto is the same as on",
    )
    add("--consumer", metavar="NAME", help="carry on after the last event that this name got")
    add("--permissions-to", metavar="SESSION_KEY", help="send Claude's permission prompts there")
    add(
        "--all-approvals",
        action="store_true",
        help="also the approvals that only an admin sees (takes the admin scope)",
    )

    add = parser.add_argument_group("what the model may do").add_argument
    add("--read-only", action="store_true", help="no sending, reacting, editing or approving")
    add("--no-approvals", action="store_true", help="hide approvals altogether")
    listed = {"action": "extend", "type": _some_names, "default": []}
    add("--channel", metavar="A,B", help="only conversations on these channels", **listed)  # type: ignore[arg-type]
    add("--session", metavar="A,B", help="only the conversations with these keys", **listed)  # type: ignore[arg-type]


def _some_names(text: str) -> list[str]:
    """An allow-list that an unset shell variable left empty must not allow everything."""
    return comma_list(text) or [text]


def bridge_options(arguments: Namespace) -> BridgeSession:
    address = GatewayAddress(
        url=(arguments.url or "").strip(),
        token=gateway_options.secret("--token", arguments.token, arguments.token_file),
        password=gateway_options.secret("--password", arguments.password, arguments.password_file),
    )
    origin = origin_for("bridge")

    def local_path(path: str | None) -> str:
        return os.path.abspath(with_home(path)) if path and origin else ""  # noqa: PTH100

    return BridgeSession(
        selection=gateway_options.selection(arguments.gateway, origin, address),
        claude_channel=arguments.claude_channel_mode != "off",
        consumer=arguments.consumer,
        all_approvals=arguments.all_approvals,
        read_only=arguments.read_only,
        no_approvals=arguments.no_approvals,
        channels=arguments.channel,
        sessions=arguments.session,
        permissions_to=arguments.permissions_to,
        token_file=local_path(arguments.token_file),
        password_file=local_path(arguments.password_file),
    )


def main(argv: list[str]) -> None:
    parser = Parser("serve", SUMMARY)
    add_bridge_arguments(parser)
    parser.add_argument("--demo", action="store_true", help="use a simulated Gateway")
    arguments = parser.parse_args(argv)
    if arguments.demo:
        if not origin_for("bridge"):
            raise InvalidArgument(
                "A remote bridge cannot reach the simulated Gateway. Add --context local."
            )
        from clawspan_cli.demo import start_demo_gateway

        arguments.url, arguments.token = start_demo_gateway()
    from clawspan_cli.stdio.pump import pump

    pump("bridge", bridge_options(arguments), verbose=arguments.verbose)
