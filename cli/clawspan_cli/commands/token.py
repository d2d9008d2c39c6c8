from __future__ import annotations

import re
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clawspan.v1 import oauth_access_pb2 as pb
from clawspan_cli import oneshot, output, panels
from clawspan_cli.invocation import warn
from clawspan_common.errors import InvalidArgument
from clawspan_common.rpc.access import USER_SCOPES
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.oauth_access_pb2_grpc import AccessServiceAsyncStub

app = typer.Typer(
    name="token",
    help="Manage the tokens with which people and programs call the services.",
    rich_help_panel=panels.RUNNING,
    no_args_is_help=True,
)

Name = Annotated[str, typer.Argument(help="Names its holder, as in the audit trail.")]
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _stub(peers: Peers) -> AccessServiceAsyncStub:
    stub: AccessServiceAsyncStub = peers.client(pb)
    return stub


def _names(options: list[str] | None) -> list[str]:
    """Empty names stay, for the service to refuse: dropping one could lift a limit."""
    return [name.strip() for option in options or () for name in option.split(",")]


def _seconds(duration: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,6})([smhd])", duration)):
        raise InvalidArgument("--expires takes a number and s, m, h or d, such as 90d.")
    return int(match[1]) * UNIT_SECONDS[match[2]]


def _document(info: pb.TokenInfo) -> dict[str, Any]:
    return {
        "name": info.name,
        "scopes": list(info.scopes),
        "gateways": list(info.gateways),
        "servers": list(info.servers),
        "createdAt": info.create_time.ToJsonString(),
        "expiresAt": info.expire_time.ToJsonString() if info.HasField("expire_time") else None,
    }


@app.command()
def create(
    name: Name,
    scope: Annotated[
        list[str], typer.Option(help=f"{', '.join(USER_SCOPES)}. Repeat it, or use commas.")
    ],
    gateway: Annotated[list[str] | None, typer.Option(help="Only these Gateways.")] = None,
    server: Annotated[list[str] | None, typer.Option(help="Only these MCP servers.")] = None,
    expires: Annotated[str | None, typer.Option(metavar="DURATION", help="Such as 90d.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Give this holder a new token, ending the old one.")
    ] = False,
    as_json: Annotated[bool, output.JSON_OPTION] = False,
) -> None:
    """Make a token and print it, this once."""
    info = pb.TokenInfo(
        name=name, scopes=_names(scope), gateways=_names(gateway), servers=_names(server)
    )
    if expires is not None:
        info.expire_time.FromSeconds(round(time.time()) + _seconds(expires))
    request = pb.CreateTokenRequest(info=info, replace=replace)
    created = oneshot.run(lambda peers: _stub(peers).CreateToken(request))
    if as_json:
        output.print_json({**_document(created.info), "token": created.token})
    else:
        print(created.token)
        warn("Keep this token now: it cannot be shown again. Present it in CLAWSPAN_TOKEN.")


@app.command("list")
def list_(as_json: Annotated[bool, output.JSON_OPTION] = False) -> None:
    """List the tokens, without their values."""
    found = oneshot.run(lambda peers: _stub(peers).ListTokens(pb.ListTokensRequest())).tokens
    tokens = [_document(info) for info in found]
    if as_json:
        output.print_json({"tokens": tokens})
    elif tokens:
        rows = [
            (
                token["name"],
                *(",".join(token[key]) or "all" for key in ("scopes", "gateways", "servers")),
                token["expiresAt"] or "never",
            )
            for token in tokens
        ]
        output.print_table(("Name", "Scopes", "Gateways", "Servers", "Expires"), rows)
    else:
        print("There are no tokens. `clawspan token create` makes one.")


@app.command()
def revoke(name: Name) -> None:
    """End a token, with its open streams and its holder's own logins."""
    oneshot.run(lambda peers: _stub(peers).RevokeToken(pb.RevokeTokenRequest(name=name)))
    print(f"Revoked the token {name}.")
