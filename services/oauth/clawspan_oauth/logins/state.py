"""What is kept of a login, and how events change it. No I/O, so each rule can be tested alone."""

import os
from enum import Enum, auto
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from clawspan_oauth.records import Stored

Json = dict[str, Any]

#: A refresh starts in the last quarter of a token's life, but no earlier than this.
MAX_AHEAD = 300.0
#: In its last twentieth, or this long, a token might expire on the way, so callers wait.
MAX_MARGIN = 5.0
MAX_BACKOFF = 30.0


class Client(Struct, frozen=True, kw_only=True):
    """Who we are to a provider."""

    #: The SDK's `RegisteredClient`.
    registration: Json
    #: In PEM, for `private_key_jwt`.
    private_key: str = ""
    #: What a dynamic registration was made for.
    redirect_uri: str = ""
    scopes: tuple[str, ...] = ()
    #: It logs in as itself, by the client credentials grant.
    unattended: bool = False

    @property
    def dynamic(self) -> bool:
        return self.registration.get("kind") == "dynamic"


class Grant(Struct, frozen=True, kw_only=True):
    """Tokens, with all that is needed to refresh and revoke them after a restart."""

    access_token: str
    refresh_token: str | None = None
    issued_at: float
    expires_at: float | None = None
    scopes: tuple[str, ...] = ()
    requested_scopes: tuple[str, ...] = ()
    #: The issuer's metadata. A login taken from OpenClaw may lack the endpoints.
    authorization_server: Json
    resource: str | None = None
    client: Client | None = None
    #: The kind of address that the server had at login; empty for a login taken from OpenClaw.
    zone: str = ""

    @property
    def renewable(self) -> bool:
        return bool(self.refresh_token or (self.client and self.client.unattended))

    def lasts(self, now: float, share: float = 0, at_most: float = 0) -> bool:
        """Whether more than `share` of its life is left, or more than `at_most` seconds."""
        if self.expires_at is None:
            return True
        reserve = min(max(self.expires_at - self.issued_at, 0) * share, at_most)
        return now < self.expires_at - reserve


class Pending(Struct, frozen=True, kw_only=True):
    """A login that waits for a browser."""

    #: The SDK's `PendingAuthorization`.
    authorization: Json
    client: Client
    zone: str

    @property
    def state(self) -> str:
        return str(self.authorization["state"])

    def is_open(self, now: float) -> bool:
        return bool(now < self.authorization["expires_at"])


class Outage(Struct, frozen=True):
    """Refreshing failed in a way that does not prove the tokens dead."""

    message: str
    count: int
    retry_at: float
    #: The provider said no, though not in the standard's words. That mostly means the same.
    declined: bool = False


class Login(Stored, frozen=True, kw_only=True):
    grant: Grant | None = None
    #: Changes with each new grant and at logout. A result counts only for its own generation.
    generation: str = ""
    #: The fence of the holder that is redeeming this generation; zero if none is.
    redeeming: int = 0
    outage: Outage | None = None
    #: Why this generation can never be refreshed.
    refusal: str = ""
    #: The scopes that the server has asked for in vain; None unless it has.
    wanted_scopes: tuple[str, ...] | None = None
    #: The server's last `WWW-Authenticate`, which may say where its metadata is.
    challenge: str = ""
    #: For the next login.
    client: Client | None = None
    pending: Pending | None = None
    #: The `LoginTarget`, for a replica that is given nothing but the callback.
    target: bytes = b""
    #: The `state` of the login that finished last, so that its callback may be repeated.
    finished: str = ""

    @property
    def objection(self) -> str:
        """What speaks against the tokens, for good or since the last try."""
        return self.refusal or (self.outage.message if self.outage and self.outage.declined else "")


class Step(Enum):
    SERVE = auto()
    #: Serve the token, and refresh meanwhile.
    REFRESH_AHEAD = auto()
    REFRESH = auto()
    FAIL = auto()


def next_step(login: Login, rejected: str, now: float) -> Step:
    grant = login.grant
    if not grant:
        return Step.FAIL
    accepted = grant.access_token != rejected
    if not may_redeem(login, now):
        return Step.SERVE if accepted and grant.lasts(now) else Step.FAIL
    if not (accepted and grant.lasts(now, 1 / 20, MAX_MARGIN)):
        return Step.REFRESH
    return Step.SERVE if grant.lasts(now, 1 / 4, MAX_AHEAD) else Step.REFRESH_AHEAD


def may_redeem(login: Login, now: float) -> bool:
    # No pause is longer than MAX_AHEAD, unless the clock has been set back since.
    resting = login.outage and 0 < login.outage.retry_at - now <= MAX_AHEAD
    return bool(login.grant and login.grant.renewable and not login.refusal and not resting)


def new_generation() -> str:
    return os.urandom(12).hex()


def refreshed(login: Login, grant: Grant, generation: str) -> Login:
    return replace(login, grant=grant, generation=generation, redeeming=0, outage=None, refusal="")


def logged_in(grant: Grant, generation: str) -> Login:
    return Login(grant=grant, generation=generation, client=grant.client)


def logged_out() -> Login:
    """A record stays, so that neither a late refresh nor an old file brings the login back."""
    return Login(generation=new_generation())


def after_outage(
    login: Login, message: str, now: float, retry_after: float = 0, *, declined: bool = False
) -> Login:
    count = login.outage.count + 1 if login.outage else 1
    pause = max(min(2.0 ** min(count - 1, 10), MAX_BACKOFF), min(retry_after, MAX_AHEAD))
    return replace(login, redeeming=0, outage=Outage(message, count, now + pause, declined))


def after_refusal(login: Login, message: str) -> Login:
    return replace(login, redeeming=0, outage=None, refusal=message)


def without_registration(login: Login) -> Login:
    """The provider no longer knows our client, so the next login registers again."""
    return replace(login, client=None) if login.client and login.client.dynamic else login
