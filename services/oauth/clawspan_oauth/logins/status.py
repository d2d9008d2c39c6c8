"""A login as people see it: `authStatus`, and the errors that name the next step."""

import shlex

from clawspan.v1.oauth_pb2 import AuthStatus
from clawspan_common.errors import ClawspanError, FailedPrecondition, Unavailable
from clawspan_oauth.logins.state import Login

AUTHORIZED = "authorized"
REQUIRES_AUTHORIZATION = "requires-authorization"


def command(server: str, verb: str = "login") -> str:
    return f"clawspan {verb} {shlex.quote(server)}"


def _lapse(login: Login, now: float) -> str:
    """Why tokens that exist are not enough; empty if they are."""
    if not login.grant:
        return ""
    if login.objection:
        return login.objection
    if not (login.grant.renewable or login.grant.lasts(now)):
        return "its token has expired, and cannot be refreshed"
    if login.wanted_scopes is not None:
        return f"the server wants more scope ({' '.join(login.wanted_scopes) or 'unnamed'})"
    return ""


def _problem(server: str, login: Login, now: float) -> str:
    if lapse := _lapse(login, now):
        return f'"{server}" needs a new login: {lapse}. Run `{command(server)}`.'
    return f'"{server}" needs a login. Run `{command(server)}`.'


def login_required(server: str, login: Login, now: float) -> FailedPrecondition:
    return FailedPrecondition(_problem(server, login, now), reason="LOGIN_REQUIRED", server=server)


def no_token(server: str, login: Login, now: float) -> ClawspanError:
    if not login.grant or login.objection or not login.grant.renewable:
        return login_required(server, login, now)
    cause = login.outage.message if login.outage else "The provider has not answered yet."
    return Unavailable(
        f'The token for "{server}" could not be refreshed, but the login is kept. {cause}',
        reason="REFRESH_FAILED",
    )


def auth_status(server: str, login: Login, now: float) -> AuthStatus:
    grant, lapsed = login.grant, bool(_lapse(login, now))
    waiting = bool(login.pending and login.pending.is_open(now))
    if grant:
        state = REQUIRES_AUTHORIZATION if lapsed else AUTHORIZED
    else:
        state = "pending-authorization" if login.client or login.pending else "unauthenticated"
    expires_at = grant.expires_at if grant and not lapsed else None
    return AuthStatus(
        has_tokens=bool(grant),
        requires_authorization=lapsed,
        has_client_information=bool(login.client or login.pending),
        has_code_verifier=waiting,
        has_discovery_state=bool(grant or login.pending),
        has_last_authorization_url=waiting,
        state=state,
        expires_at=min(int((expires_at or 0) * 1000), 2**53),
        problem="" if state == AUTHORIZED else _problem(server, login, now),
    )
