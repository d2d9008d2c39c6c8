import json
from typing import Annotated

import typer

from clawspan.v1 import registry_pb2 as pb
from clawspan_cli import output, panels
from clawspan_cli.servers import calls, documents

app = typer.Typer()


@app.command(rich_help_panel=panels.SERVERS)
def status(
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Also launch, timeouts and filter.")
    ] = False,
    as_json: Annotated[bool, output.JSON_OPTION] = False,
) -> None:
    """Show how each server would be reached, without connecting."""
    answer = calls.ask(
        lambda registry, origin: registry.GetStatus(pb.GetStatusRequest(origin=origin))
    )
    if as_json:
        output.print_json(documents.status(answer))
    elif not answer.servers:
        calls.say_none_saved(answer.location)
    else:
        headings = ("Server", "State", "Transport", "Login", *("Launch", "Settings") * verbose)
        output.print_table(headings, [_row(server, verbose) for server in answer.servers])


def _row(server: pb.ServerStatus, verbose: bool) -> list[str]:
    state = "disabled" if not server.enabled else "enabled" if server.transport else "unusable"
    row = [server.name, state, server.transport or "-", _login(server)]
    return [*row, server.launch or server.problem, _settings(server)] if verbose else row


def _login(server: pb.ServerStatus) -> str:
    if server.HasField("connected_principals"):
        return f"oauth per requester, {server.connected_principals} logged in"
    if not server.auth_status_json:
        return "-"
    login = json.loads(server.auth_status_json)
    return f"oauth {login['state']}" + ", and OpenClaw has its own" * ("openclawLogin" in login)


def _settings(server: pb.ServerStatus) -> str:
    if not server.transport:
        return "-"
    tool_filter = json.loads(server.tool_filter_json or "{}")
    return "; ".join(
        [
            f"connect {server.connection_timeout_ms / 1000:g} s",
            f"request {server.request_timeout_ms / 1000:g} s",
            *["parallel calls"] * server.supports_parallel_tool_calls,
            *["shared"] * server.shared,
            *(f"{kind} {','.join(names)}" for kind, names in tool_filter.items()),
        ]
    )
