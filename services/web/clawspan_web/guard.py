"""What every request passes first: the Host and Origin checks, and the headers that harden it."""

from collections.abc import Mapping
from functools import lru_cache

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clawspan_common.settings import PREFIX
from clawspan_web.addresses import Addresses, WebOrigin

#: The key in the ASGI scope of the `WebOrigin` that a request was sent to.
OWN_ORIGIN = "clawspan.origin"
HEALTH_PATH = "/healthz"

#: A hub's results and a tool's files are never rendered, so only our own files may load.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
NO_DEVICES = "camera=(), microphone=(), geolocation=()"
_HEADERS = {
    b"content-security-policy": _POLICY.encode(),
    b"permissions-policy": NO_DEVICES.encode(),
    b"cross-origin-opener-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
    b"cache-control": b"no-store",
}


def framing(sandbox: WebOrigin) -> Mapping[str, str]:
    """The headers of a page that may show an App."""
    return {"content-security-policy": f"{_POLICY}; frame-src {sandbox}"}


def header(scope: Scope, name: bytes) -> str:
    """Repeats are joined, as HTTP has it, so that a doubled header matches nothing."""
    return ",".join([value.decode("latin-1") for key, value in scope["headers"] if key == name])


def hardened(app: ASGIApp) -> ASGIApp:
    """Adds each of the hardening headers that a response does not set itself."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = {name for name, _ in message["headers"]}
                added = [pair for pair in _HEADERS.items() if pair[0] not in own]
                message["headers"] = [*message["headers"], *added]
            await send(message)

        await app(scope, receive, send_hardened)

    return serve


class Guard:
    def __init__(self, app: ASGIApp, addresses: Addresses) -> None:
        self._app, self._public = app, addresses.public
        self._own_origin = lru_cache(64)(addresses.own_origin)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._route(scope)(scope, receive, send)

    def _route(self, scope: Scope) -> ASGIApp:
        if scope["path"] == HEALTH_PATH:
            return _plain("ok", 200)
        own = scope[OWN_ORIGIN] = self._own_origin(scope["scheme"], header(scope, b"host"))
        if not own:
            advice = f"If it is, name it in {PREFIX}PUBLIC_URL or {PREFIX}WEB_HOSTS."
            return _plain(f"The Host header is not a name of this service. {advice}", 403)
        sender = header(scope, b"origin")
        if sender and WebOrigin.parse(sender) not in (own, self._public or own):
            advice = f"Behind a proxy, set {PREFIX}PUBLIC_URL."
            return _plain(f"Requests from another origin are refused. {advice}", 403)
        return self._app


def _plain(text: str, status: int) -> ASGIApp:
    return hardened(PlainTextResponse(text + "\n", status))
