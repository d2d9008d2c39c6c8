"""How each server would be reached, without reaching it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import quote

from clawspan.v1.registry_pb2 import ServerStatus
from clawspan_common import redaction
from clawspan_common.collation import collation_key
from clawspan_common.openclaw import references
from clawspan_common.rpc.access import Caller
from clawspan_common.rpc.peers import Peers
from clawspan_registry.definitions.definition import STDIO, Definition
from clawspan_registry.definitions.snapshot import Snapshot

if TYPE_CHECKING:
    from clawspan.v1.oauth_pb2 import AuthStatus

NO_TRANSPORT = "It has neither a command nor a url."

_URL_PARTS = re.compile(r"(?is)(https?)://([^/?#]*@)?([^/?#]*)/?(.*)")
_USUAL_PORTS = {"http": ":80", "https": ":443"}
_KEPT_IN_URLS = "!#$%&'()*+,/:;=?@[]^{|}"


def by_name(definitions: Iterable[Definition]) -> list[Definition]:
    return sorted(definitions, key=lambda definition: collation_key(definition.name))


def launch_summary(definition: Definition, snapshot: Snapshot) -> str:
    """With variables expanded, unless their names or values are those of secrets."""
    parts = [definition.url]
    if definition.transport == STDIO:
        parts = [definition.cwd, definition.command.strip(), *definition.args]
    if any("${" in part for part in parts):
        variables = snapshot.host.variables
        shown = {
            name: redaction.MASK if redaction.is_secret_name(name) else variables[name]
            for name in references.referenced(parts)
            if name in variables
        }
        parts = references.expand(parts, shown).value
    if definition.transport != STDIO:
        # OpenClaw rewrites only a URL that it has masked something in.
        url = redaction.redact_url(parts[0])
        return url if url == parts[0] else _normalised(url)
    folder = f" (cwd={parts[0]})" if parts[0] else ""
    return " ".join(redaction.redact_args(parts[1:], wary=True)) + folder


def _normalised(url: str) -> str:
    """As a browser would write it. References stay as they are."""
    if not (match := _URL_PARTS.fullmatch(url)):
        return url
    scheme, user, host, rest = match[1].lower(), match[2] or "", match[3], match[4]
    host = (host if "${" in host else host.lower()).removesuffix(_USUAL_PORTS[scheme])
    return f"{scheme}://{user}{host}/{quote(rest, safe=_KEPT_IN_URLS)}"


async def auth_statuses(
    definitions: Iterable[Definition], snapshot: Snapshot, peers: Peers, caller: Caller
) -> dict[str, AuthStatus]:
    """Of those that use OAuth."""
    if not (wanted := [definition for definition in definitions if definition.uses_oauth]):
        return {}
    from clawspan_registry.inspecting.logins import Logins

    return await Logins(peers, snapshot, caller).statuses(wanted)


def server_status(
    definition: Definition, snapshot: Snapshot, login: AuthStatus | None
) -> ServerStatus:
    entry = definition.entry
    status = ServerStatus(
        name=definition.name,
        enabled=definition.enabled,
        tool_filter_json=json.dumps(entry["toolFilter"]) if "toolFilter" in entry else "",
        codex_json=json.dumps(entry["codex"]) if "codex" in entry else "",
        auth=entry.get("auth", ""),
        shared=definition.shared,
    )
    if not definition.transport:
        status.problem = " ".join(f"{issue}." for issue in definition.issues) or NO_TRANSPORT
        return status
    status.transport = definition.transport
    status.launch = launch_summary(definition, snapshot)
    status.request_timeout_ms = definition.request_timeout_ms
    status.connection_timeout_ms = definition.connect_timeout_ms
    status.supports_parallel_tool_calls = definition.parallel
    if login and definition.oauth.get("identity") == "per-requester":
        status.connected_principals = login.connected_principals
    elif login:
        status.auth_status_json = json.dumps(_auth_document(login))
    return status


def _auth_document(login: AuthStatus) -> dict[str, object]:
    optional = {
        "expiresAt": login.expires_at,
        "problem": login.problem,
        "openclawLogin": login.openclaw_login,
    }
    return {
        "hasTokens": login.has_tokens,
        "requiresAuthorization": login.requires_authorization,
        "hasClientInformation": login.has_client_information,
        "hasCodeVerifier": login.has_code_verifier,
        "hasDiscoveryState": login.has_discovery_state,
        "hasLastAuthorizationUrl": login.has_last_authorization_url,
        "state": login.state,
    } | {key: value for key, value in optional.items() if value}
