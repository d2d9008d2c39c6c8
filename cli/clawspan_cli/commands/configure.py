from typing import Annotated, Any

import typer

from clawspan_cli import panels
from clawspan_cli.servers import calls, flags
from clawspan_common.errors import InvalidArgument

#: The keys that each `--clear-*` flag removes, before the other flags set any.
CLEARED = {
    "clear_tools": ("toolFilter",),
    "clear_timeouts": ("requestTimeoutMs", "connectionTimeoutMs"),
    "clear_auth": ("auth", "oauth"),
    "clear_tls": ("sslVerify", "clientCert", "clientKey"),
}

app = typer.Typer()


@app.command(rich_help_panel=panels.SERVERS)
def configure(
    context: typer.Context,
    name: calls.Name,
    enable: Annotated[bool, typer.Option("--enable", help="Switch it on.")] = False,
    disable: Annotated[bool, typer.Option("--disable", help="Switch it off, and keep it.")] = False,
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
    clear_tools: Annotated[bool, typer.Option("--clear-tools", help="Remove its filter.")] = False,
    clear_timeouts: Annotated[bool, typer.Option("--clear-timeouts", help="Remove both.")] = False,
    clear_auth: Annotated[bool, typer.Option("--clear-auth", help="Stop using OAuth.")] = False,
    clear_tls: Annotated[bool, typer.Option("--clear-tls", help="Remove its TLS keys.")] = False,
    probe: Annotated[bool, typer.Option("--probe", help="Save only if it then works.")] = False,
) -> None:
    """Change some settings of a saved server."""
    if enable and disable:
        raise InvalidArgument("Give --enable or --disable, not both.")
    patch: dict[str, Any] = flags.common_keys(context.params) | flags.http_keys(context.params)
    if enable or disable:
        patch["enabled"] = False if disable else None
    if parallel is False:
        patch["supportsParallelToolCalls"] = None
    if shared is False:
        patch["clawspan"] = {"shared": None}
    clear = [key for flag, keys in CLEARED.items() if context.params[flag] for key in keys]
    calls.update_server(name, patch, clear, probe=probe)
