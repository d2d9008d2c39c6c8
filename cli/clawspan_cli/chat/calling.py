"""One call to the bridge, for the Gateways that the command line selects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from clawspan.v1 import bridge_pb2 as pb
from clawspan_cli import gateway_options, oneshot, output
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.bridge_gateways_pb2 import GatewaySelection

Gateways = Annotated[
    list[str] | None, typer.Option("--gateway", metavar="A,B", help="Only these named Gateways.")
]
AsJson = Annotated[bool, output.JSON_OPTION]
AllApprovals = Annotated[
    bool,
    typer.Option("--all-approvals", help="Also the approvals that only an admin sees."),
]


def selection(peers: Peers, gateways: list[str] | None) -> GatewaySelection:
    return gateway_options.selection(gateways or (), oneshot.origin(peers, "bridge"))


async def ask(peers: Peers, rpc: str, gateways: list[str] | None, **fields: object) -> Any:
    request = getattr(pb, f"{rpc}Request")(selection=selection(peers, gateways), **fields)
    return await getattr(peers.client(pb), rpc)(request)


def call(rpc: str, gateways: list[str] | None, **fields: object) -> Any:
    return oneshot.run(lambda peers: ask(peers, rpc, gateways, **fields))
