"""What counts as a finding. Nothing here does I/O."""

import shlex
import stat
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from clawspan.v1.oauth_access_pb2 import TokenInfo
from clawspan.v1.registry_pb2 import ServerFindings
from clawspan_common.redaction import redact_url
from clawspan_common.rpc.endpoints import is_loopback

CRITICAL, WARN, INFO = SEVERITIES = ("critical", "warn", "info")
#: The findings of `doctor` that concern security.
_FROM_DOCTOR = {
    "literal-secret": (
        "secrets.literal",
        "Save it with `clawspan secret set NAME`, and write ${secret:NAME} in its place.",
    ),
    "invalid-entry": ("audit.incomplete", "Until it is mended, this server cannot be checked."),
    "tls-unverified": (
        "tls.unverified",
        "Remove sslVerify. For a private authority, name its certificate in SSL_CERT_FILE.",
    ),
}


class Finding(NamedTuple):
    check: str
    severity: str
    detail: str
    remedy: str


def of_apps(enabled: bool) -> Iterator[Finding]:
    if enabled:
        yield Finding(
            "apps.enabled",
            WARN,
            "MCP Apps are on, so a server's HTML runs in browsers and can call its tools.",
            "Unless you use them: clawspan config set mcp.apps.enabled false",
        )


def of_servers(servers: Iterable[ServerFindings]) -> Iterator[Finding]:
    for server in servers:
        for found in server.findings:
            if found.code in _FROM_DOCTOR:
                check, remedy = _FROM_DOCTOR[found.code]
                yield Finding(check, WARN, f"Server {server.name}: {found.message}", remedy)


def of_url(what: str, url: str) -> Iterator[Finding]:
    try:
        parts = urlsplit(url)
    except ValueError:  # `doctor` reports it.
        return
    if parts.scheme in ("http", "ws") and not is_loopback(parts.hostname or ""):
        detail = f"{what} is reached in plain text, at {redact_url(url)}."
        yield Finding("url.plaintext", WARN, detail, f"Use {parts.scheme}s://.")


def of_listener(pid: int, host: str, port: int) -> Finding:
    """For a listener without TLS."""
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    detail = f"Process {pid} listens on {address} in plain text."
    if is_loopback(host):
        return Finding("listener.plaintext", INFO, detail, "Only this machine can reach it.")
    return _mesh(detail)


def of_mesh(address: str) -> Finding:
    return _mesh(f"The service at {address} is called in plain text.")


def _mesh(detail: str) -> Finding:
    remedy = "Check that a mesh does encrypt it, or unset CLAWSPAN_MESH_TLS and set up TLS."
    return Finding("listener.plaintext", WARN, detail, remedy)


def of_file(path: str, mode: int) -> Iterator[Finding]:
    """For what holds secrets, or decides which programs run."""
    folder = stat.S_ISDIR(mode)
    if mode & 0o022:
        severity, access = CRITICAL, "changed"
    elif mode & 0o044:
        severity, access = WARN if folder or not mode & 0o004 else CRITICAL, "read"
    else:
        return
    detail = f"{path} can be {access} by other users (mode {stat.S_IMODE(mode):o})."
    remedy = shlex.join(["chmod", "700" if folder else "600", path])
    yield Finding("files.mode", severity, detail, remedy)


def of_token(token: TokenInfo) -> Iterator[Finding]:
    expires = token.HasField("expire_time")
    if expires and token.expire_time.seconds <= time.time():
        return
    powers = {
        "run any program through a definition": "admin" in token.scopes,
        "answer every Gateway's approvals": "approve" in token.scopes and not token.gateways,
        "send through every Gateway": "send" in token.scopes and not token.gateways,
        "call every server": "call" in token.scopes and not token.servers,
    }
    if held := [power for power, has in powers.items() if has]:
        detail = f"The token {token.name} can {' and '.join(held)}"
        yield Finding(
            "tokens.broad",
            WARN,
            detail + ("." if expires else ", and never expires."),
            "Give it fewer scopes, Gateways or servers with `clawspan token create --replace`.",
        )
