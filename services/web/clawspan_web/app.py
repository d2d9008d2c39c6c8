"""The listeners, and which part answers which request."""

import asyncio
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from clawspan_common.errors import ClawspanError
from clawspan_common.rpc.http import HttpListener
from clawspan_web.guard import Guard, hardened
from clawspan_web.mcp.endpoint import Endpoint
from clawspan_web.pages import activity, apps, editor, logins, servers, signin, tools
from clawspan_web.routing import report_failure
from clawspan_web.sandbox.listener import Sandbox
from clawspan_web.site import Site

#: How often idle streams are closed, and the settings of MCP Apps read again.
UPKEEP_SECONDS = 2.0
#: For requests to end once their streams have, before the listener cuts them off.
LAST_SECONDS = 0.5


class Application:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._endpoint = Endpoint(site)
        self._sandbox = Sandbox(site)
        parts = (signin, servers, editor, logins, tools, activity, apps)
        static = Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
        pages = Starlette(
            routes=[*(route for part in parts for route in part.routes), static],
            exception_handlers={
                ClawspanError: report_failure,
                HTTPException: report_failure,
                Exception: report_failure,
                ClientDisconnect: lambda *_: Response(status_code=400),
            },
        )
        pages.state.site, pages.state.sandbox = site, self._sandbox
        self._pages = hardened(pages)
        self._listener = HttpListener(Guard(self._route, site.addresses))

    async def start(self, address: str) -> str:
        url = await self._listener.start(address)
        self._sandbox.web_port = self._listener.port
        return url

    async def run(self) -> None:
        while not self._site.stopping.is_set():
            self._endpoint.seats.sweep()
            await self._sandbox.keep_up()
            await asyncio.sleep(UPKEEP_SECONDS)

    async def stop(self, grace: float) -> None:
        self._site.stopping.set()
        cut = asyncio.get_running_loop().call_later(grace, self._endpoint.seats.leave_all)
        await asyncio.gather(self._listener.stop(grace + LAST_SECONDS), self._sandbox.close())
        cut.cancel()
        self._endpoint.seats.leave_all()

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A browser at /mcp wants the page; a client that posts there is told where to go.
        is_alias = scope["path"] in ("/mcp", "/mcp/") and scope["method"] != "POST"
        is_mcp = f"{scope['path']}/".startswith("/mcp/") and not is_alias
        await (self._endpoint if is_mcp else self._pages)(scope, receive, send)
