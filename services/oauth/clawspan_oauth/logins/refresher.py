"""Hands out access tokens, and redeems each refresh token once however many processes ask.

The holder of a login's lease marks the generation as being redeemed, and only then sends. A holder
that dies before the mark is replaced when its lease lapses. After the mark, its request may be on
the way, so nobody sends another until that request's deadline has passed. A result needs no lease:
it commits if the generation is still the one that was redeemed.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from clawspan_common.errors import ClawspanError, Conflict, Unavailable
from clawspan_common.metrics import Counter
from clawspan_common.store.interface import Lease, Leases
from clawspan_oauth import leases
from clawspan_oauth.logins import state
from clawspan_oauth.logins.book import Book, Subject
from clawspan_oauth.logins.errands import Errands, provider_of, revoke
from clawspan_oauth.logins.state import Grant, Login, Step
from clawspan_oauth.logins.status import no_token
from clawspan_oauth.provider import deadlines

if TYPE_CHECKING:
    from clawspan_oauth.provider.steps import Provider

log = logging.getLogger(__name__)

REFRESHES = Counter("oauth_refreshes", "Refresh tokens redeemed.", "outcome")

#: The reasons of errors after which only a new login helps.
REFUSALS = ("GRANT_REFUSED", "CLIENT_REFUSED")
#: A holder that has a result retries the store five times a second, so it lands within this.
LAST_CALL = 2.0
#: A caller can wait out a quiet holder's request, and the one retry.
MAX_WAIT = 2 * deadlines.REQUEST + 10


class Refresher:
    def __init__(self, book: Book, store_leases: Leases, errands: Errands) -> None:
        self._book, self._leases, self._errands = book, store_leases, errands
        #: By key and generation, so that a process's callers share one wait.
        self._waits: dict[tuple[str, str], asyncio.Task[Login | ClawspanError]] = {}

    async def grant(self, subject: Subject, rejected: str = "") -> Grant:
        """A grant whose access token is usable, and is not the `rejected` one."""
        login = await self._book.read(subject.key)
        step = state.next_step(login, rejected, time.time())
        if step is Step.REFRESH:
            return await self._after_refresh(subject, login, rejected)
        if step is Step.FAIL or not login.grant:
            raise no_token(subject.server, login, time.time())
        if step is Step.REFRESH_AHEAD:
            self._wait_for_refresh(subject, login)
        return login.grant

    def close(self) -> None:
        """Stops waiting for other processes. Our own requests are errands, and go on."""
        for wait in self._waits.values():
            wait.cancel()

    async def _after_refresh(self, subject: Subject, before: Login, rejected: str) -> Grant:
        login = await asyncio.shield(self._wait_for_refresh(subject, before))
        if isinstance(login, ClawspanError):
            raise login
        if grant := login.grant:
            still_good = grant.access_token != rejected and grant.lasts(time.time())
            if still_good or login.generation != before.generation:
                return grant
        raise no_token(subject.server, login, time.time())

    def _wait_for_refresh(
        self, subject: Subject, login: Login
    ) -> asyncio.Task[Login | ClawspanError]:
        name = (subject.key, login.generation)
        if name not in self._waits:
            first = self._errands.start(self._attempt(subject, login.generation))
            wait = asyncio.create_task(self._follow(subject, login.generation, first))
            wait.add_done_callback(lambda _: self._waits.pop(name))
            self._waits[name] = wait
        return self._waits[name]

    async def _follow(
        self, subject: Subject, generation: str, attempt: asyncio.Task[None]
    ) -> Login | ClawspanError:
        """The login once this generation is replaced or has failed, whoever redeemed it."""
        deadline, first_seen = time.monotonic() + MAX_WAIT, dict[int, float]()
        try:
            while True:
                await asyncio.wait([attempt], timeout=deadline - time.monotonic())
                if attempt.done():
                    attempt.result()
                login = await self._book.read(subject.key)
                if not _is_due(login, generation) or time.monotonic() >= deadline:
                    return login
                await asyncio.sleep(leases.POLL_INTERVAL)
                age = time.monotonic() - first_seen.setdefault(login.redeeming, time.monotonic())
                lapsed = login.redeeming if age > deadlines.REQUEST else 0
                attempt = self._errands.start(self._attempt(subject, generation, lapsed))
        except ClawspanError as error:
            return error

    async def _attempt(self, subject: Subject, generation: str, lapsed: int = 0) -> None:
        """`lapsed` is a mark that we have waited out ourselves, whatever the store's clock did."""
        provider = await provider_of(subject)
        if not (lease := await self._leases.acquire(subject.key, leases.TTL)):
            return
        async with leases.renewed(self._leases, lease):
            login, revision = await self._book.read_with_revision(subject.key)
            if not _is_due(login, generation):
                return
            if login.redeeming:
                # Both numbers are the store's clock in microseconds, so hosts' clocks may differ.
                if login.redeeming != lapsed and (lease.fence - revision) / 1e6 < deadlines.REQUEST:
                    return
                await asyncio.sleep(LAST_CALL)
            marked_at = time.time()
            if await self._mark(subject.key, login, revision, lease):
                await self._redeem(subject, provider, login, lease, marked_at)

    async def _mark(self, key: str, login: Login, revision: int, lease: Lease) -> bool:
        try:
            await self._book.write(key, replace(login, redeeming=lease.fence), revision, lease)
        except Conflict:
            return False
        except Unavailable:
            # The mark may have landed, and would hold everybody up for a request never sent.
            self._errands.start(self._release(key, lease, lambda now: replace(now, redeeming=0)))
            raise
        return True

    async def _redeem(
        self, subject: Subject, provider: Provider, login: Login, lease: Lease, marked_at: float
    ) -> None:
        assert login.grant
        try:
            grant = await provider.renew(login.grant, send_by=marked_at + deadlines.SEND)
        except ClawspanError as error:
            REFRESHES.add("rejected" if error.reason in REFUSALS else "failed")
            log.warning("could not refresh the token for %r: %s", subject.server, error.message)
            failure = error
            await self._release(subject.key, lease, lambda now: _after_failure(now, failure))
            return
        REFRESHES.add("ok")
        generation = state.new_generation()

        def commit(now: Login) -> Login | None:
            if now.generation == generation:
                return now
            ours = now.generation == login.generation
            return state.refreshed(now, grant, generation) if ours else None

        if not (await self._book.settle(subject.key, commit)).grant:
            await revoke(subject, grant)  # A logout overtook us.

    async def _release(self, key: str, lease: Lease, change: Callable[[Login], Login]) -> None:
        """A failure counts only while the mark is ours: else a successor knows better."""
        await self._book.settle(
            key, lambda now: change(now) if now.redeeming == lease.fence else None
        )


def _is_due(login: Login, generation: str) -> bool:
    return login.generation == generation and state.may_redeem(login, time.time())


def _after_failure(login: Login, error: ClawspanError) -> Login:
    if error.reason == "TOKEN_REQUEST_REFUSED":
        cause = error.details["cause"].replace("The token request", "its refresh")
        return state.after_outage(login, cause, time.time(), declined=True)
    if error.reason not in REFUSALS:
        retry_after = float(error.details.get("retry_after", 0))
        return state.after_outage(login, error.message, time.time(), retry_after)
    if error.reason == "CLIENT_REFUSED":
        login = state.without_registration(login)
    return state.after_refusal(login, error.details["cause"])
