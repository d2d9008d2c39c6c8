from __future__ import annotations

import asyncio
import sys
from collections.abc import Sequence
from datetime import UTC
from typing import TYPE_CHECKING, Annotated

import typer

from clawspan.v1 import registry_audit_pb2 as pb
from clawspan_cli import oneshot, output, panels
from clawspan_cli.invocation import inert, warn
from clawspan_common.errors import Unavailable
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.registry_audit_pb2_grpc import AuditServiceAsyncStub

app = typer.Typer()

HEADINGS = ("Time", "Who", "Action", "Target", "Outcome", "Via")
RETRY_SECONDS = 1.0


@app.command(rich_help_panel=panels.RUNNING)
def audit(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new ones.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=10_000, help="How many.")] = 100,
    as_json: Annotated[bool, output.JSON_OPTION] = False,
) -> None:
    """Show who called a tool, sent a message, answered an approval or changed a server."""

    async def body(peers: Peers) -> None:
        trail: AuditServiceAsyncStub = peers.client(pb)
        newest = await trail.ListAuditEntries(pb.ListAuditEntriesRequest(limit=limit))
        if follow:
            _print_lines(newest.entries, as_json)
            await _follow(trail, newest.cursor, as_json)
        elif as_json:
            output.print_json({"entries": list(map(_document, newest.entries))})
        elif newest.entries:
            output.print_table(HEADINGS, map(_row, newest.entries))
        else:
            print("The audit trail is empty.", file=sys.stderr)

    oneshot.run(body)


async def _follow(trail: AuditServiceAsyncStub, cursor: int, as_json: bool) -> None:
    told = False
    while True:
        try:
            request = pb.WatchAuditEntriesRequest(after_cursor=cursor)
            async for batch in trail.WatchAuditEntries(request):
                _print_lines(batch.entries, as_json)
                cursor, told = batch.entries[-1].cursor, False
        except Unavailable as error:
            if not told:
                warn(f"{error.message} Retrying.")
            told = True
        await asyncio.sleep(RETRY_SECONDS)


def _print_lines(entries: Sequence[pb.AuditEntry], as_json: bool) -> None:
    for entry in entries:
        if as_json:
            output.print_json_line(_document(entry))
        else:
            print("\t".join(" ".join(inert(cell).split()) for cell in _row(entry)), flush=True)


def _row(entry: pb.AuditEntry) -> tuple[str, ...]:
    when = f"{entry.time.ToDatetime(UTC).astimezone():%Y-%m-%d %H:%M:%S}"
    return when, entry.who, entry.action, entry.target, entry.outcome, entry.via


def _document(entry: pb.AuditEntry) -> dict[str, object]:
    fields = dict(zip(map(str.lower, HEADINGS), _row(entry), strict=True))
    return {"cursor": entry.cursor, **fields, "time": entry.time.ToJsonString()}
