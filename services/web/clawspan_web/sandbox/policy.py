"""The CSP that an App runs under. It reaches only the origins that its resource declares."""

import re
from collections.abc import Iterable
from urllib.parse import urlencode

from clawspan_web.addresses import WebOrigin

KINDS = ("connectDomains", "resourceDomains", "frameDomains", "baseUriDomains")
#: Of each kind. They travel in a URL, and come back in a header.
MAX_ORIGINS = 32
_LABEL = r"[a-z0-9-]{1,63}"
#: An origin, whose host may start with `*.`. Nothing in it can end a directive or add a keyword.
_SOURCE = re.compile(
    rf"(?:https?|wss?)://(?:\*\.{_LABEL}\.)?{_LABEL}(?:\.{_LABEL}){{0,9}}(?::[0-9]{{1,5}})?",
    re.IGNORECASE | re.ASCII,
)

Declared = dict[str, list[str]]


def sources(given: Iterable[object]) -> list[str]:
    texts = (value.rstrip("/") for value in given if isinstance(value, str))
    return list(dict.fromkeys(filter(_SOURCE.fullmatch, texts)))[:MAX_ORIGINS]


def declared_by(ui_meta: object) -> Declared:
    """What is well-formed in a resource's `_meta.ui.csp`."""
    csp = ui_meta.get("csp") if isinstance(ui_meta, dict) else None
    found = csp if isinstance(csp, dict) else {}
    return {kind: sources(found[kind]) for kind in KINDS if isinstance(found.get(kind), list)}


def frame_url(sandbox: WebOrigin, parent: WebOrigin, declared: Declared) -> str:
    return f"{sandbox}/?{urlencode({'parent': str(parent), **declared}, doseq=True)}"


def content_policy(parent: WebOrigin, declared: Declared) -> str:
    """For the outer frame. The inner one inherits it, and can only add limits of its own."""
    connect, files, frames, bases = (declared.get(kind, []) for kind in KINDS)
    directives = {
        "default-src": [],
        "script-src": ["'unsafe-inline'", *files],
        "style-src": ["'unsafe-inline'", *files],
        "img-src": ["data:", "blob:", *files],
        "media-src": ["data:", "blob:", *files],
        "font-src": ["data:", *files],
        "connect-src": connect,
        "frame-src": frames,
        "worker-src": [],
        "webrtc": ["'block'"],
        "base-uri": bases,
        "form-action": [],
        "frame-ancestors": [str(parent)],
    }
    nothing = "'none'"
    return "; ".join(
        f"{name} {' '.join(allowed) or nothing}" for name, allowed in directives.items()
    )
