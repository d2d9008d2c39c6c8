from typing import Annotated

import typer

from clawspan.v1 import bridge_pb2 as pb
from clawspan_cli import output, panels
from clawspan_cli.chat import showing
from clawspan_cli.chat.calling import AllApprovals, AsJson, Gateways, call
from clawspan_cli.invocation import warn

app = typer.Typer(
    name="approvals",
    help="See and answer what OpenClaw's agent asks permission for.",
    rich_help_panel=panels.CHAT,
    no_args_is_help=True,
)

Id = Annotated[str, typer.Argument(metavar="ID", help="As `approvals list` shows it.")]


@app.command("list")
def list_(
    all_approvals: AllApprovals = False, gateway: Gateways = None, as_json: AsJson = False
) -> None:
    """List the open approvals, oldest first."""
    found: pb.ListApprovalsResponse = call("ListApprovals", gateway, all_approvals=all_approvals)
    showing.report_outages(found.unavailable)
    if as_json:
        output.print_json(showing.document(found))
    elif found.approvals:
        rows = [
            (
                *(a.id, a.gateway, a.kind, a.session_key or "-"),
                *(showing.when(a.expires_at_ms), showing.one_line(a.summary)),
            )
            for a in found.approvals
        ]
        output.print_table(("ID", "Gateway", "Kind", "Session", "Expires", "Request"), rows)
    else:
        warn("No open approvals.")


@app.command()
def allow(
    approval: Id,
    always: Annotated[bool, typer.Option("--always", help="From now on, not just once.")] = False,
    all_approvals: AllApprovals = False,
    gateway: Gateways = None,
    as_json: AsJson = False,
) -> None:
    """Allow a request, once unless --always is given."""
    _answer(approval, "allow-always" if always else "allow-once", all_approvals, gateway, as_json)


@app.command()
def deny(
    approval: Id,
    all_approvals: AllApprovals = False,
    gateway: Gateways = None,
    as_json: AsJson = False,
) -> None:
    """Deny a request."""
    _answer(approval, "deny", all_approvals, gateway, as_json)


def _answer(
    approval: str, decision: str, all_approvals: bool, gateway: list[str] | None, as_json: bool
) -> None:
    call("ResolveApproval", gateway, id=approval, decision=decision, all_approvals=all_approvals)
    showing.confirm(
        as_json, f"Answered {approval} with {decision}.", id=approval, decision=decision
    )
