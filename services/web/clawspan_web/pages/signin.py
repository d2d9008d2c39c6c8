"""Signing in, with a token or a one-time link, and out."""

import re

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from clawspan_common.errors import PermissionDenied, Unauthenticated
from clawspan_common.rpc.access import USER_SCOPES
from clawspan_web import cookies
from clawspan_web.rendering import render_page
from clawspan_web.routing import action, json_response, public, read_fields
from clawspan_web.site import Site, User

HOME = "/settings/mcp"
#: A browser reads `//host` and `/\host` as another site, and drops tabs and line breaks first.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


class Credentials(msgspec.Struct):
    token: str = ""
    code: str = ""
    next: str = ""


class Nothing(msgspec.Struct):
    pass


async def show(request: Request) -> Response:
    by_link = bool(cookies.site_of(request).owner)
    return render_page("signin", by_link=by_link, next=request.query_params.get("next", ""))


async def sign_in(request: Request) -> Response:
    given = await read_fields(request, Credentials)
    signed_in = cookies.new_sign_in(request, await _identify(cookies.site_of(request), given))
    destination = given.next if _OWN_PATH.fullmatch(given.next) else HOME
    response = json_response({"proof": signed_in.proof, "go": destination})
    cookies.store(request, response, signed_in)
    return response


async def _identify(site: Site, given: Credentials) -> User:
    if given.code:
        if site.owner and site.owner.redeem(given.code):
            return site.as_owner()
        raise Unauthenticated(
            "This link has been used or has expired. For a new one, press Enter where "
            "`clawspan ui` runs."
        )
    try:
        user = await site.holder_of(given.token.strip())
    except Unauthenticated:
        raise Unauthenticated(
            "The token was not accepted. Make one with `clawspan token create`."
        ) from None
    if not any(map(user.caller.has, USER_SCOPES)):
        raise PermissionDenied("This is a service's token. Make one with `clawspan token create`.")
    return user


async def sign_out(request: Request, user: User, _: Nothing) -> Response:
    if ended := await cookies.sign_in_of(request):
        await user.site.signed_out.add(ended.proof, ended.expires)
    response = json_response({"go": "/signin"})
    cookies.store(request, response, None)
    return response


routes = [
    public("/signin", show, "GET"),
    public("/signin", sign_in, "POST"),
    action("/signout", Nothing, sign_out),
]
