import json
import shlex
from typing import Annotated, Any

import typer

from clawspan.v1 import registry_pb2 as pb
from clawspan_cli import panels
from clawspan_cli.invocation import inert, warn
from clawspan_cli.servers import calls, flags
from clawspan_cli.servers.progress import waiting
from clawspan_common.errors import InvalidArgument

app = typer.Typer()


@app.command(rich_help_panel=panels.SERVERS)
def add(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="A name that no saved server has.")],
    command: Annotated[str | None, typer.Option(metavar="PROGRAM", help="A stdio server.")] = None,
    arg: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="An argument; repeatable.")
    ] = None,
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A variable; repeatable.")
    ] = None,
    cwd: Annotated[str | None, typer.Option(metavar="FOLDER", help="Where it runs.")] = None,
    url: Annotated[str | None, typer.Option(help="An HTTP server.")] = None,
    transport: Annotated[
        str | None, typer.Option(metavar="sse|streamable-http", help="Default: whichever works.")
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A header; repeatable.")
    ] = None,
    include: flags.Include = None,
    exclude: flags.Exclude = None,
    timeout: flags.Timeout = None,
    connect_timeout: flags.ConnectTimeout = None,
    parallel: flags.Parallel = None,
    shared: flags.Shared = None,
    approval: flags.Approval = None,
    auth: flags.Auth = None,
    oauth_scope: flags.Scope = None,
    oauth_redirect_url: flags.RedirectUrl = None,
    oauth_client_metadata_url: flags.MetadataUrl = None,
    ssl_verify: flags.SslVerify = None,
    client_cert: flags.ClientCert = None,
    client_key: flags.ClientKey = None,
    disabled: Annotated[bool, typer.Option("--disabled", help="Save it switched off.")] = False,
    no_probe: Annotated[
        bool, typer.Option("--no-probe", help="Save it without trying it.")
    ] = False,
) -> None:
    """Try a new server, and save it if it works."""
    stdio = flags.given(command=command, args=arg, env=flags.pairs("--env", env), cwd=cwd)
    http = flags.given(url=url, transport=transport, headers=flags.headers(header))
    entry = _one_of(stdio, http | flags.http_keys(context.params))
    entry |= flags.given(enabled=False if disabled else None) | flags.common_keys(context.params)
    with waiting(f"Trying {name}…", wanted=not no_probe):
        answer = calls.ask(
            lambda registry, origin: registry.SetServer(
                pb.SetServerRequest(
                    origin=origin,
                    name=name,
                    entry_json=json.dumps(entry),
                    create_only=True,
                    probe=not no_probe,
                )
            )
        )
    if answer.HasField("probe"):
        calls.report_trial(answer.probe, answer.host)
    calls.confirm(f'Saved MCP server "{name.strip()}" to', answer.saved)
    if "auth" in entry:
        print(inert(f"Log in to it with `clawspan login {shlex.quote(name.strip())}`."))


def _one_of(stdio: dict[str, Any], http: dict[str, Any]) -> dict[str, Any]:
    """Scripts written for OpenClaw may pass flags of the other kind, so those earn a warning."""
    if ("command" in stdio) == ("url" in http):
        raise InvalidArgument(
            "Give either --command, for a stdio server, or --url, for an HTTP one."
        )
    kept, other, flag = (stdio, http, "--url") if "command" in stdio else (http, stdio, "--command")
    if left_out := [key for key, value in other.items() if (key, value) != ("transport", "stdio")]:
        warn(f"Left out, since it only goes with {flag}: {', '.join(left_out)}.")
    return kept
