"""What a caller's environment says about HTTP to other hosts: proxies, and whom to trust."""

import ssl
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from clawspan_common.errors import FailedPrecondition
from clawspan_common.rpc.endpoints import is_loopback

AUTHORITY_VARIABLES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    """Lower-case variables win, as in curl. A proxy's loopback is not ours, so ours is direct."""
    proxies = {
        kind: value
        for kind in ("http", "https", "all", "no")
        if (value := env.get(f"{kind}_proxy") or env.get(f"{kind.upper()}_PROXY"))
    }
    parts = urlsplit(url)
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_loopback(parts.hostname or ""):
        return None
    if proxy_bypass_environment(parts.netloc.rpartition("@")[2], proxies):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"  # As curl reads it.
    if not proxy.startswith(("http://", "https://")):
        raise FailedPrecondition("A proxy variable is not an http:// or https:// URL. Mend it.")
    return proxy


def tls_context(
    url: str,
    env: Mapping[str, str],
    *,
    verify: bool = True,
    cert: str | Path = "",
    key: str | Path = "",
) -> ssl.SSLContext:
    if not url.lower().startswith("https:"):
        return _unused_context()
    authorities = [path for path in map(env.get, AUTHORITY_VARIABLES) if path]
    try:
        stamped = tuple((path, Path(path).stat().st_mtime_ns) for path in authorities)
        if not cert:
            return _shared_context(verify, stamped)
        context = _new_context(verify, stamped)
        # Without a password, OpenSSL would ask for one at the terminal.
        context.load_cert_chain(cert, key or None, password="")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise FailedPrecondition(
            f"Cannot load a certificate or key: {cause}. `clientCert`, `clientKey`, "
            f"{' and '.join(AUTHORITY_VARIABLES)} must name PEM files without a password."
        ) from None
    return context


def _new_context(verify: bool, authorities: tuple[tuple[str, int], ...]) -> ssl.SSLContext:
    import httpx

    context = httpx.create_ssl_context(verify, trust_env=False)
    context.load_default_certs()
    for path, _ in authorities:
        context.load_verify_locations(path)
    return context


#: Making one takes 25 ms. An authority's time of change is in the key, so that edits count.
_shared_context = lru_cache(maxsize=8)(_new_context)


@cache
def _unused_context() -> ssl.SSLContext:
    """httpx wants one for plain HTTP too. This one trusts nobody and loads no certificates."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
