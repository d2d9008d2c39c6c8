from typing import TYPE_CHECKING

import typer

from clawspan.v1 import registry_login_pb2 as pb
from clawspan_cli import oneshot, panels
from clawspan_cli.invocation import inert, warn
from clawspan_cli.servers import calls
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.registry_login_pb2_grpc import ServerLoginServiceAsyncStub

app = typer.Typer()


@app.command(rich_help_panel=panels.LOGINS)
def logout(name: calls.Name) -> None:
    """End the login to an MCP server: here, at its provider, and in OpenClaw."""

    async def body(peers: Peers) -> pb.EndServerLoginResponse:
        logins: ServerLoginServiceAsyncStub = peers.client(pb)
        origin = oneshot.origin(peers, "registry")
        return await logins.EndServerLogin(pb.EndServerLoginRequest(origin=origin, server=name))

    outcome = oneshot.run(body).outcome
    if outcome.had_tokens:
        revoked = " The provider revoked its tokens." * outcome.revoked
        print(inert(f'Logged out of "{name}".{revoked}'))
    else:
        print(inert(f'clawspan held no login to "{name}".'))
    if outcome.openclaw_ended:
        print("OpenClaw's own login has ended.")
    for warning in outcome.warnings:
        warn(warning)
