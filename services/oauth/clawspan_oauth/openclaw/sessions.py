"""OpenClaw's own logins to MCP servers: in its database, and in its retired JSON files."""

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec

from clawspan.v1.oauth_pb2 import LoginTarget
from clawspan_common.errors import FailedPrecondition
from clawspan_common.rpc.authenticator import digest
from clawspan_oauth.logins.state import Client, Grant, Json
from clawspan_oauth.openclaw.database import read_objects, shared_database

QUERY = "SELECT store_key, store_json FROM mcp_oauth_stores"
MAX_NAME_PART = 30


def store_key(target: LoginTarget) -> str:
    # OpenClaw replaces UTF-16 units, and a character beyond the first plane has two.
    name = re.sub(r"[^A-Za-z0-9_-]", lambda m: "--"[: 1 + (m[0] > "\uffff")], target.server.strip())
    name = name or "mcp"
    name = name if name[0].isalpha() else f"mcp-{name}"
    return f"{name[:MAX_NAME_PART]}-{digest(target.server + chr(0) + target.url)[:16]}"


class Sessions:
    """As they were when first looked at."""

    def __init__(self, state_dir: Path) -> None:
        self.state_dir = state_dir

    def session(self, target: LoginTarget) -> Json | None:
        """One that has tokens. OpenClaw's requesters are chat senders, so none is one of ours."""
        row = {} if target.requester else self._rows.get(store_key(target), {})
        return row if row.get("tokens") else None

    def retired_file(self, target: LoginTarget) -> Path | None:
        if target.requester or not self._has_retired_store:
            return None
        path = self.state_dir / "mcp-oauth" / f"{store_key(target)}.json"
        return path if path.exists() else None

    def supersedes_file(self, target: LoginTarget) -> bool:
        """Whether OpenClaw has logged in or out since it retired the file."""
        row = self._rows.get(store_key(target), {})
        return bool(row.get("tokens")) or row.get("credentialState") == "cleared"

    @cached_property
    def _rows(self) -> dict[str, Json]:
        return read_objects(shared_database(self.state_dir), QUERY)

    @cached_property
    def _has_retired_store(self) -> bool:
        return (self.state_dir / "mcp-oauth").is_dir()


class _Tokens(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[ -~]*[!-~]\Z")]
    refresh_token: str | None = None
    expires_in: float | None = None
    scope: str | None = None


class _Client(msgspec.Struct):
    client_id: str
    client_secret: str | None = None
    client_secret_expires_at: float | None = None
    token_endpoint_auth_method: str | None = None


class _Endpoints(msgspec.Struct):
    issuer: str
    token_endpoint: str
    revocation_endpoint: str | None = None
    token_endpoint_auth_methods_supported: tuple[str, ...] = ()


class _Resource(msgspec.Struct):
    resource: str | None = None


class _Discovery(msgspec.Struct, rename="camel"):
    authorization_server_url: str = ""
    authorization_server_metadata: _Endpoints | None = None
    resource_metadata: _Resource = msgspec.field(default_factory=_Resource)


class _Session(msgspec.Struct, rename="camel"):
    tokens: _Tokens
    token_expires_at: float | None = None
    tokens_authorization_server_url: str = ""
    client_information: _Client | None = None
    discovery_state: _Discovery = msgspec.field(default_factory=_Discovery)


def grant_of(stored: object, saved_at: float, where: str) -> Grant:
    """`saved_at` dates a token whose expiry OpenClaw did not keep."""
    try:
        session = msgspec.convert(stored, _Session)
    except msgspec.ValidationError as error:
        raise FailedPrecondition(f"{where} holds no usable login ({error}).") from None
    tokens, discovery = session.tokens, session.discovery_state
    issuer = session.tokens_authorization_server_url or discovery.authorization_server_url
    server: dict[str, Any] = {"issuer": issuer}
    # Discovery may have moved on to another provider, which must not see these tokens.
    same = issuer.rstrip("/") == discovery.authorization_server_url.rstrip("/")
    if same and discovery.authorization_server_metadata:
        server = msgspec.to_builtins(discovery.authorization_server_metadata)
    lifetime, scopes = tokens.expires_in, tuple((tokens.scope or "").split())
    expires_at = session.token_expires_at / 1000 if session.token_expires_at else None
    client = session.client_information and msgspec.to_builtins(session.client_information)
    registration = client and client | {"issuer": server["issuer"], "kind": "dynamic"}
    return Grant(
        access_token=tokens.access_token,
        refresh_token=tokens.refresh_token,
        issued_at=expires_at - lifetime if expires_at and lifetime else saved_at,
        expires_at=expires_at or (saved_at + lifetime if lifetime else None),
        scopes=scopes,
        requested_scopes=scopes,
        authorization_server=server,
        resource=discovery.resource_metadata.resource,
        client=Client(registration=registration) if registration else None,
    )
