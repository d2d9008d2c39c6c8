"""The flags that `add` and `configure` share, and the keys of an entry that they stand for."""

import math
from typing import Annotated, Any

import typer

from clawspan_cli.invocation import comma_list
from clawspan_common.errors import InvalidArgument


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _oauth(metavar: str, help: str) -> Any:
    """In a panel of their own, since in the common one 80 columns cut their names short."""
    return typer.Option(metavar=metavar, help=help, rich_help_panel="OAuth")


Include = Annotated[str | None, _text("A,B", "Offer only these tools; * matches anything.")]
Exclude = Annotated[str | None, _text("A,B", "Hide these tools; * matches anything.")]
Timeout = Annotated[float | None, _text("SECONDS", "For each request. Default: 60.")]
ConnectTimeout = Annotated[float | None, _text("SECONDS", "For connecting. Default: 30.")]
Approval = Annotated[str | None, _text("auto|prompt|approve", "When Codex asks before a call.")]
Auth = Annotated[str | None, _oauth("oauth", "Use the login made by `clawspan login`.")]
Scope = Annotated[str | None, _oauth("SCOPE", "The OAuth scope to ask for.")]
RedirectUrl = Annotated[str | None, _oauth("URL", "Where the provider sends the browser back to.")]
MetadataUrl = Annotated[str | None, _oauth("URL", "An OAuth client metadata document.")]
SslVerify = Annotated[str | None, _text("true|false", "Whether to check its certificate.")]
ClientCert = Annotated[str | None, _text("FILE", "The certificate for mutual TLS.")]
ClientKey = Annotated[str | None, _text("FILE", "The private key for mutual TLS.")]
Parallel = Annotated[
    bool | None, typer.Option("--parallel/--no-parallel", help="It can take several calls at once.")
]
Shared = Annotated[
    bool | None,
    typer.Option("--shared/--no-shared", help="The hub's sessions share one copy of it."),
]


def http_keys(flags: dict[str, Any]) -> dict[str, Any]:
    """`flags` are a command's parameters by name."""
    verify = _choice("--ssl-verify", flags["ssl_verify"], "true", "false")
    oauth = {
        "scope": flags["oauth_scope"],
        "redirectUrl": flags["oauth_redirect_url"],
        "clientMetadataUrl": flags["oauth_client_metadata_url"],
    }
    return given(
        auth=_choice("--auth", flags["auth"], "oauth"),
        oauth=given(**oauth),
        sslVerify=verify == "true" if verify else None,
        clientCert=flags["client_cert"],
        clientKey=flags["client_key"],
    )


def common_keys(flags: dict[str, Any]) -> dict[str, Any]:
    approval = _choice("--approval", flags["approval"], "auto", "prompt", "approve")
    return given(
        supportsParallelToolCalls=flags["parallel"] or None,
        codex=given(defaultToolsApprovalMode=approval),
        requestTimeoutMs=_milliseconds("--timeout", flags["timeout"]),
        connectionTimeoutMs=_milliseconds("--connect-timeout", flags["connect_timeout"]),
        toolFilter=given(
            include=comma_list(flags["include"]), exclude=comma_list(flags["exclude"])
        ),
        clawspan=given(shared=flags["shared"] or None),
    )


def given(**values: Any) -> dict[str, Any]:
    """Those that say something, with text trimmed."""
    trimmed = {k: v.strip() if isinstance(v, str) else v for k, v in values.items()}
    return {key: value for key, value in trimmed.items() if value not in (None, "", [], {})}


def pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    parts = [text.partition("=") for text in texts or ()]
    if not all(key.strip() and equals for key, equals, _ in parts):
        raise InvalidArgument(f"{flag} takes NAME=VALUE.")
    return {key.strip(): value for key, _, value in parts}


def headers(texts: list[str] | None) -> dict[str, str]:
    """Split at its padding, `Authorization: Basic eA==` would be saved as a name, unmasked."""
    if any(":" in text.partition("=")[0] for text in texts or ()):
        raise InvalidArgument("--header takes NAME=VALUE, with `=` in place of the colon.")
    return pairs("--header", texts)


def _choice(flag: str, text: str | None, *choices: str) -> str:
    value = (text or "").strip().lower()
    if value not in ("", *choices):
        raise InvalidArgument(f"{flag} takes {' or '.join(choices)}.")
    return value


def _milliseconds(flag: str, seconds: float | None) -> float | None:
    if seconds is None:
        return None
    value = round(seconds * 1000, 6)
    if not (math.isfinite(value) and value > 0):
        raise InvalidArgument(f"{flag} takes a number of seconds above 0.")
    return int(value) if value.is_integer() else value
