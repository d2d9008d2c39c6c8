"""Listens while Apps are on, and serves one page: the outer frame, which holds nobody's data."""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING, NamedTuple

from starlette.datastructures import QueryParams
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from clawspan.v1 import registry_apps_pb2
from clawspan_common.errors import ClawspanError, FailedPrecondition, InvalidArgument
from clawspan_common.rpc.endpoints import is_loopback
from clawspan_common.rpc.http import HttpListener
from clawspan_common.settings import PREFIX, setting
from clawspan_web.addresses import WebOrigin, configured_origin
from clawspan_web.guard import NO_DEVICES
from clawspan_web.rendering import render_page
from clawspan_web.sandbox import policy
from clawspan_web.site import Site

if TYPE_CHECKING:
    from clawspan.v1.registry_apps_pb2_grpc import AppServiceAsyncStub

log = logging.getLogger(__name__)

SETTINGS_TIMEOUT = 5.0
APPS_OFF = "MCP Apps are off. Turn them on with `clawspan config set mcp.apps.enabled true`."
_OVERRIDES = f"{PREFIX}SANDBOX_PORT and {PREFIX}SANDBOX_ORIGIN"


class Placement(NamedTuple):
    #: Zero means the web port plus one.
    port: int
    #: What browsers are sent to; None means that port on the host they already use.
    origin: WebOrigin | None


def own_placement() -> Placement | None:
    """Either setting replaces both config keys, which a Gateway on this host reads too."""
    port, origin = setting("SANDBOX_PORT"), setting("SANDBOX_ORIGIN")
    if port and not (port.isdecimal() and 0 < int(port) < 1 << 16):
        raise InvalidArgument(f"{PREFIX}SANDBOX_PORT is {port!r}. Give a port from 1 to 65535.")
    parsed = configured_origin(origin, f"{PREFIX}SANDBOX_ORIGIN")
    return Placement(int(port or 0), parsed) if port or origin else None


class Sandbox:
    def __init__(self, site: Site) -> None:
        self.web_port = 0
        self._site, self._override = site, own_placement()
        self._placement: Placement | None = None
        self._listener: HttpListener | None = None
        self._changing = asyncio.Lock()
        self._logged = ""
        if self._override:
            self._refuse_shared(self._override.origin)

    async def origin_for(self, ui: WebOrigin) -> WebOrigin:
        """Where a page on the origin `ui` loads its Apps from."""
        await self._follow_settings()
        if not (self._placement and self._listener):
            raise FailedPrecondition(APPS_OFF, reason="APPS_DISABLED")
        origin = self._placement.origin or ui._replace(port=self._listener.port)
        self._refuse_shared(origin, ui)
        return origin

    async def keep_up(self) -> None:
        """A frame may be asked of another replica than its page was, so each must be ready."""
        try:
            await self._follow_settings()
            self._logged = ""
        except ClawspanError as error:
            if error.reason != self._logged:
                log.warning("The sandbox of MCP Apps is not up to date. %s", error.message)
            self._logged = error.reason

    async def close(self) -> None:
        listener, self._listener, self._placement = self._listener, None, None
        if listener:
            await listener.stop(1)

    async def _follow_settings(self) -> None:
        apps: AppServiceAsyncStub = self._site.peers.client(registry_apps_pb2)
        asked = registry_apps_pb2.GetAppSettingsRequest(origin=self._site.origin())
        found = await apps.GetAppSettings(asked, timeout=SETTINGS_TIMEOUT)
        wanted = None
        if found.enabled and not self._site.stopping.is_set():
            wanted = self._override or Placement(
                found.sandbox_port,
                configured_origin(found.sandbox_origin, "mcp.apps.sandboxOrigin"),
            )
        async with self._changing:
            if wanted != self._placement:
                await self.close()
                if wanted:
                    self._refuse_shared(wanted.origin)
                    self._listener, self._placement = await self._listen(wanted), wanted

    async def _listen(self, placement: Placement) -> HttpListener:
        host, port = self._site.addresses.listen_host, placement.port or self.web_port + 1
        try:
            return await self._listen_on(f"{host}:{port}")
        except (FailedPrecondition, InvalidArgument):
            if any(placement) or self._site.addresses.public or not is_loopback(host):
                raise FailedPrecondition(
                    f"The sandbox cannot listen on {host}:{port}. If a Gateway has that port from "
                    f"mcp.apps.sandboxPort, give ours another with {_OVERRIDES}."
                ) from None
        return await self._listen_on(f"{host}:0")  # Nobody outside relies on the number.

    async def _listen_on(self, address: str) -> HttpListener:
        listener = HttpListener(self._serve)
        await listener.start(address)
        return listener

    def _refuse_shared(self, origin: WebOrigin | None, ui: WebOrigin | None = None) -> None:
        if origin and origin in (ui, self._site.addresses.public):
            raise FailedPrecondition(
                f"The sandbox cannot share the Control UI's origin, {origin}. Give it one of its "
                f"own with mcp.apps.sandboxOrigin, or with {_OVERRIDES}."
            )

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._respond(scope)(scope, receive, send)

    def _respond(self, scope: Scope) -> Response:
        query = QueryParams(scope["query_string"])
        parent = WebOrigin.parse(query.get("parent", ""))
        is_frame = scope["path"] == "/" and scope["method"] in ("GET", "HEAD")
        if not (is_frame and parent and self._site.addresses.is_ours(parent.host)):
            return PlainTextResponse("This port serves only the sandbox of MCP Apps.\n", 404)
        declared = {kind: policy.sources(query.getlist(kind)) for kind in policy.KINDS}
        headers = {
            "content-security-policy": policy.content_policy(parent, declared),
            "permissions-policy": NO_DEVICES,
            "referrer-policy": "no-referrer",
            "x-content-type-options": "nosniff",
            "x-dns-prefetch-control": "off",
            "cache-control": "no-store",
        }
        return render_page("sandbox", 200, headers, parent=str(parent))
