"""A Gateway's address with its credential, and which addresses are safe to send one to."""

import hashlib
import ipaddress
import re
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import parse_qsl, urlencode, urlsplit

from clawspan_common.errors import InvalidArgument
from clawspan_common.redaction import is_secret_name

_PRIVATE_NETWORKS = [
    ipaddress.ip_network(network)
    for network in (
        *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"),
        *("100.64.0.0/10", "::1/128", "fc00::/7", "fe80::/10"),
    )
]
_SCHEMES = {"ws": "ws", "http": "ws", "wss": "wss", "https": "wss"}


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    token: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    #: The certificate's SHA-256 in lower-case hex.
    fingerprint: str = ""

    @cached_property
    def shown(self) -> str:
        """The URL without the parts that can hold a secret."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"

    @cached_property
    def log(self) -> str:
        """Names the Gateway's event log. No credential is part of it, so it outlives each one."""
        parts = urlsplit(self.url)
        host = "127.0.0.1" if parts.hostname in ("localhost", "::1") else parts.hostname
        port = parts.port or (443 if parts.scheme == "wss" else 80)
        query = [pair for pair in parse_qsl(parts.query) if not is_secret_name(pair[0])]
        place = f"{host}:{port}{parts.path.rstrip('/')}?{urlencode(query)}"
        return hashlib.sha256(place.encode()).hexdigest()[:16]


def checked_address(
    url: str, token: str, password: str, fingerprint: str = "", *, trust_names: bool = False
) -> Address:
    """Refuses clear text to a public host. `trust_names` takes any host name to be private."""
    try:
        parts = urlsplit(url)
        scheme, host, _ = _SCHEMES.get(parts.scheme), parts.hostname, parts.port
    except ValueError:
        scheme = host = None
    if not scheme or not host:
        raise InvalidArgument(
            "The Gateway's URL is not a WebSocket URL. It looks like wss://HOST:18789."
        )
    address = Address(
        parts._replace(scheme=scheme, fragment="").geturl(), token, password, _hex(fingerprint)
    )
    if scheme == "ws" and address.fingerprint:
        raise InvalidArgument(f"A TLS fingerprint needs a wss:// URL, not {address.shown}.")
    if scheme == "ws" and not _is_private(host, trust_names):
        raise InvalidArgument(
            f"{address.shown} would send the credential and every chat in clear text to a host "
            "that may be public. Use wss://, or an SSH tunnel. For a host name on a network that "
            "you trust, set OPENCLAW_ALLOW_INSECURE_PRIVATE_WS=1.",
            reason="INSECURE_URL",
        )
    return address


def _is_private(host: str, trust_names: bool) -> bool:
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        name = host.rstrip(".")
        if re.fullmatch(r"\d+|0x[0-9a-f]*", name.rpartition(".")[2]):
            return False  # The resolver reads 134744072 and 0x8.8.8.8 as addresses.
        return trust_names or name == "localhost" or name.endswith((".local", ".ts.net"))
    return any((getattr(ip, "ipv4_mapped", None) or ip) in net for net in _PRIVATE_NETWORKS)


def _hex(fingerprint: str) -> str:
    digits = re.sub(r"^sha-?256\s*[:=]?|[:\s]", "", fingerprint.strip().lower())
    if fingerprint.strip() and not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise InvalidArgument("A TLS fingerprint is a SHA-256: 64 hex digits, colons allowed.")
    return digits
