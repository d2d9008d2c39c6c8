from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated

import typer

from clawspan.v1 import bridge_gateways_pb2 as pb
from clawspan_cli import gateway_options, oneshot, output, panels
from clawspan_cli.invocation import inert, warn
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.bridge_gateways_pb2_grpc import GatewayServiceAsyncStub

app = typer.Typer(
    name="gateway",
    help="Name the Gateways that the bridge follows.",
    rich_help_panel=panels.CHAT,
    no_args_is_help=True,
)

Name = Annotated[str, typer.Argument(help="What to call the Gateway.")]


def _stub(peers: Peers) -> GatewayServiceAsyncStub:
    stub: GatewayServiceAsyncStub = peers.client(pb)
    return stub


def _state(gateway: pb.Gateway) -> str:
    return (
        pb.GatewayState.Name(gateway.state).removeprefix("GATEWAY_STATE_").lower().replace("_", " ")
    )


@app.command()
def add(
    name: Name,
    url: Annotated[str, typer.Option(help="Its WebSocket URL, as the bridge reaches it.")],
    token_file: Annotated[str, typer.Option(metavar="FILE", help="Holds its token.")] = "",
    password_file: Annotated[str, typer.Option(metavar="FILE", help="Holds its password.")] = "",
    token: Annotated[str, typer.Option(help="Its token. Prefer the file.")] = "",
    password: Annotated[str, typer.Option(help="Its password. Prefer the file.")] = "",
    tls_fingerprint: Annotated[
        str, typer.Option(help="The SHA-256 of a self-signed certificate.")
    ] = "",
    replace: Annotated[bool, typer.Option("--replace", help="Change a saved one.")] = False,
) -> None:
    """Save a Gateway, with its credential encrypted, and start following it."""
    request = pb.AddGatewayRequest(
        name=name,
        address=pb.GatewayAddress(
            url=url.strip(),
            token=gateway_options.secret("--token", token, token_file),
            password=gateway_options.secret("--password", password, password_file),
            tls_fingerprint=tls_fingerprint,
        ),
        replace=replace,
        allow_insecure_private=os.environ.get("OPENCLAW_ALLOW_INSECURE_PRIVATE_WS") == "1",
    )
    gateway = oneshot.run(lambda peers: _stub(peers).AddGateway(request)).gateway
    print(inert(f"Saved the Gateway {name} ({_state(gateway)})."))
    if gateway.state == pb.GATEWAY_STATE_REFUSED:
        warn(f"{gateway.problem} Then add it again with --replace.")
    elif gateway.problem:
        warn(gateway.problem)


@app.command("list")
def list_(as_json: Annotated[bool, output.JSON_OPTION] = False) -> None:
    """Show each Gateway's state, version and lag. `default` is the one in openclaw.json."""

    async def fetch(peers: Peers) -> pb.ListGatewaysResponse:
        selection = pb.GatewaySelection(origin=oneshot.origin(peers, "bridge"))
        return await _stub(peers).ListGateways(pb.ListGatewaysRequest(selection=selection))

    gateways = oneshot.run(fetch).gateways
    if as_json:
        listed = [
            {"name": g.name, "url": g.url, "state": _state(g), "version": g.version}
            | {"lagMs": g.lag_ms, "problem": g.problem}
            for g in gateways
        ]
        output.print_json({"gateways": listed})
        return
    rows = [
        (g.name, _state(g), g.version or "-", f"{g.lag_ms / 1000:.1f} s", g.url) for g in gateways
    ]
    if not rows:
        print("There is no Gateway yet. `clawspan gateway add` saves one.")
        return
    output.print_table(("Name", "State", "Version", "Lag", "URL"), rows)
    for gateway in gateways:
        if gateway.problem:
            warn(f"{gateway.name}: {gateway.problem}")


@app.command()
def remove(name: Name) -> None:
    """Stop following a Gateway, and forget its credential."""
    oneshot.run(lambda peers: _stub(peers).RemoveGateway(pb.RemoveGatewayRequest(name=name)))
    print(inert(f"Removed the Gateway {name}."))
