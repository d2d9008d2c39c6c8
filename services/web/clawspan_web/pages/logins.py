"""Logging in to a server by OAuth, and out."""

from __future__ import annotations

from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from clawspan.v1 import oauth_pb2, registry_login_pb2
from clawspan.v1.oauth_pb2 import FinishLoginRequest, LoginOptions
from clawspan.v1.registry_login_pb2 import EndServerLoginRequest, StartServerLoginRequest
from clawspan_common.errors import ClawspanError, FailedPrecondition
from clawspan_web import cookies
from clawspan_web.bodies import http_status
from clawspan_web.pages.inventory import inventory_parts
from clawspan_web.pages.servers import Named
from clawspan_web.pages.signin import HOME
from clawspan_web.rendering import element_id, render_page
from clawspan_web.routing import Reply, action, public
from clawspan_web.site import User

if TYPE_CHECKING:
    from clawspan.v1.oauth_pb2_grpc import LoginServiceAsyncStub
    from clawspan.v1.registry_login_pb2_grpc import ServerLoginServiceAsyncStub

CALLBACK = "/oauth/callback"


async def log_in(request: Request, user: User, named: Named) -> Reply:
    logins: ServerLoginServiceAsyncStub = user.client(registry_login_pb2)
    options = LoginOptions(redirect_uri=f"{cookies.origin_of(request)}{CALLBACK}")
    asked = StartServerLoginRequest(origin=user.site.origin(), server=named.server, options=options)
    url = (await logins.StartServerLogin(asked)).authorization.url
    if not url:
        swap = await inventory_parts(user, named.server)
        return Reply(swap=swap, notice=f"Logged in to {named.server}.")
    if not url.lower().startswith(("https://", "http://")):
        raise FailedPrecondition(
            "The provider's sign-in address is not a web page. Check its setup."
        )
    return Reply(go=url)


async def log_out(_: Request, user: User, named: Named) -> Reply:
    logins: ServerLoginServiceAsyncStub = user.client(registry_login_pb2)
    asked = EndServerLoginRequest(origin=user.site.origin(), server=named.server)
    warnings = (await logins.EndServerLogin(asked)).outcome.warnings
    notice = " ".join([f"Logged out of {named.server}.", *warnings])
    return Reply(swap=await inventory_parts(user, named.server), notice=notice)


async def callback(request: Request) -> Response:
    """The `state` in the query is what makes this safe without sign-in."""
    site = cookies.site_of(request)
    logins: LoginServiceAsyncStub = site.peers.client(oauth_pb2)
    url = f"{cookies.origin_of(request)}{CALLBACK}?{request.url.query}"
    await site.wake()
    try:
        server = (await logins.FinishLogin(FinishLoginRequest(callback=url))).server
    except ClawspanError as error:
        failed = {"heading": "The login failed", "message": error.message}
        return render_page("message", http_status(error), **failed)
    if await cookies.sign_in_of(request):
        return RedirectResponse(f"{HOME}#{element_id(server)}", 303)
    return render_page(
        "message", heading=f"Logged in to {server}", message="You can close this tab."
    )


routes = [
    action(f"{HOME}/login", Named, log_in),
    action(f"{HOME}/logout", Named, log_out),
    public(CALLBACK, callback, "GET"),
]
