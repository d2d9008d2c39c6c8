"""The sign-in cookie, and the proof that a request comes from our own page.

Without TLS, browsers send a cookie to every port of a host, other people's included. Such a cookie
counts only beside a proof that our own origin's storage holds. An action always needs the proof.
"""

import hmac
import secrets
import time

from starlette.requests import Request
from starlette.responses import Response

from clawspan_common.errors import Unauthenticated
from clawspan_web.addresses import WebOrigin
from clawspan_web.guard import OWN_ORIGIN
from clawspan_web.seal import Sealed
from clawspan_web.site import Site, User

SIGN_IN_SECONDS = 12 * 60 * 60
PROOF_HEADER = "x-clawspan-proof"
#: Where the proof goes when a browser can add no header: in a page's URL, or an event stream's.
PROOF_PARAMETER = "proof"


class SignIn(Sealed, frozen=True):
    token: str
    proof: str
    #: Whether the cookie travels only over TLS. It is sealed in, since `Host` can say anything.
    secure: bool


class Unproven(Unauthenticated):
    """The cookie is good, and the browser has yet to be asked for its proof."""


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def origin_of(request: Request) -> WebOrigin:
    origin: WebOrigin = request.scope[OWN_ORIGIN]
    return origin


def new_sign_in(request: Request, user: User) -> SignIn:
    expires, proof = time.time() + SIGN_IN_SECONDS, secrets.token_urlsafe(24)
    return SignIn(expires, user.token, proof, _is_secure(request))


def store(request: Request, response: Response, sign_in: SignIn | None) -> None:
    """None removes the cookie."""
    response.set_cookie(
        _name(request),
        site_of(request).seal.close(sign_in) if sign_in else "",
        max_age=SIGN_IN_SECONDS if sign_in else 0,
        secure=_is_secure(request),
        httponly=True,
        samesite="lax",  # A provider's redirect must find the user signed in.
    )


async def sign_in_of(request: Request) -> SignIn | None:
    site = site_of(request)
    sign_in = site.seal.open(request.cookies.get(_name(request), ""), SignIn)
    return sign_in if sign_in and not await site.signed_out.has(sign_in.proof) else None


async def user_of(request: Request) -> User:
    site, sign_in = site_of(request), await sign_in_of(request)
    if not sign_in or not (sign_in.token or site.owner):
        raise Unauthenticated("You are not signed in. Sign in, then try again.")
    if request.method == "POST" or not sign_in.secure:
        proof = request.headers.get(PROOF_HEADER, request.query_params.get(PROOF_PARAMETER))
        if not hmac.compare_digest((proof or "").encode(), sign_in.proof.encode()):
            refusal = Unproven if proof is None else Unauthenticated
            raise refusal("This page's sign-in is out of date. Sign in, then try again.")
    await site.wake()
    return await site.holder_of(sign_in.token) if sign_in.token else site.as_owner()


def _name(request: Request) -> str:
    """The port keeps two services on a host apart; the prefix keeps other hosts from setting it."""
    return f"{'__Host-' * _is_secure(request)}clawspan-{origin_of(request).port}"


def _is_secure(request: Request) -> bool:
    return origin_of(request).scheme == "https"
