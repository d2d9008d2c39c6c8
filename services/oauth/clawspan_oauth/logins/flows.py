"""Logging in and out. The lease covers the code exchange and the logout, never a person's wait."""

import asyncio
import re
from urllib.parse import parse_qs, unquote, urlencode

from msgspec.structs import replace

from clawspan.v1.oauth_pb2 import (
    Authorization,
    LoginOptions,
    LoginTarget,
    LogoutOutcome,
    StartLoginResponse,
)
from clawspan.v1.origin_pb2 import Origin
from clawspan_common.errors import ClawspanError, FailedPrecondition, InvalidArgument
from clawspan_common.rpc.authenticator import digest
from clawspan_common.store.interface import Space
from clawspan_oauth.leases import holding
from clawspan_oauth.logins import state
from clawspan_oauth.logins.book import Book, Subject
from clawspan_oauth.logins.errands import provider_of, revoke
from clawspan_oauth.logins.state import Grant, Login, Pending
from clawspan_oauth.logins.status import command
from clawspan_oauth.openclaw import handover

#: Leads from the digest of a `state` to the key of its login.
BY_STATE = "login-state/"
STATE_SECONDS = 30 * 60
#: After these, the same authorization request cannot succeed, or must not.
FINAL = ("ACCESS_DENIED", "AUTHORIZATION_REFUSED", "ISS_MISMATCH", "EXPIRED", "CLIENT_REFUSED")


def state_in(callback: str) -> str:
    return parse_qs(callback.partition("?")[2].partition("#")[0]).get("state", [""])[0]


def callback_url(pending: Pending, pasted: str) -> str:
    """A bare code has no `state` or `iss` to check: pasting it for this server stands for them."""
    if "://" in pasted:
        if not state_in(pasted):
            raise InvalidArgument(
                "That URL has no `state`. Give all of it, in quotes: a shell cuts it off at `&`.",
                reason="STATE_MISSING",
            )
        return pasted
    started = pending.authorization
    if re.search(r"[?&]state=|^state=.*&", pasted):  # The URL's end, from wherever it was selected.
        query = pasted.rpartition("?")[2]
        query = query if "code" in parse_qs(query) else f"code={query}"
    else:
        issuer = started["discovery"]["authorization_server"]["issuer"]
        query = urlencode({"code": unquote(pasted), "state": pending.state, "iss": issuer})
    return f"{started['redirect_uri'].partition('?')[0]}?{query}"


def check_options(options: LoginOptions) -> None:
    proofs = [options.client_secret, options.client_key]
    if any(proofs) and not options.client_id:
        raise InvalidArgument("A client's secret or key needs --client-id too.")
    if all(proofs):
        raise InvalidArgument("Give --client-secret-file or --client-key-file, not both.")
    if options.client_credentials and options.client_id and not any(proofs):
        raise InvalidArgument("--client-credentials needs --client-secret-file or a key file.")
    if options.from_openclaw and (options.client_id or options.client_credentials):
        raise InvalidArgument("--from-openclaw takes OpenClaw's client too. Use it alone.")


def _no_login_waits(again: str) -> FailedPrecondition:
    return FailedPrecondition(
        f"No login is waiting for that code: none was started, or it has ended or been replaced. "
        f"Run `{again}` first.",
        reason="NO_PENDING_LOGIN",
    )


class Flows:
    def __init__(self, book: Book, space: Space) -> None:
        self._book, self._records, self._leases = book, space.records, space.leases

    async def start(self, subject: Subject, options: LoginOptions) -> StartLoginResponse:
        check_options(options)
        await self._book.drop_if_damaged(subject.key)
        if options.from_openclaw:
            await self._book.update(subject.key, lambda login: login)  # Proves that we can save.
            grant, warnings = await handover.take_over(subject)
            await self._adopt(subject, grant)
            return StartLoginResponse(warnings=warnings)
        provider = await provider_of(subject)
        begun = await provider.begin(await self._book.read(subject.key), options)
        if isinstance(begun, Grant):
            await self._adopt(subject, begun)
            return StartLoginResponse()
        target = subject.target.SerializeToString()
        await self._book.update(
            subject.key,
            lambda login: replace(login, pending=begun, client=begun.client, target=target),
        )
        pointer = BY_STATE + digest(begun.state)
        await self._records.put(pointer, subject.key.encode(), ttl=STATE_SECONDS)
        url, redirect_uri = begun.authorization["url"], begun.authorization["redirect_uri"]
        return StartLoginResponse(
            authorization=Authorization(url=url, redirect_uri=redirect_uri, state=begun.state)
        )

    async def subject_of(self, callback: str, origin: Origin) -> Subject:
        """Whose login a callback belongs to."""
        pointer = await self._records.get(BY_STATE + digest(state_in(callback)))
        login = await self._book.read(pointer.value.decode()) if pointer else Login()
        if not login.target or "://" not in callback:
            raise _no_login_waits("clawspan login")
        return Subject(LoginTarget.FromString(login.target), origin)

    async def finish(self, subject: Subject, pasted: str) -> None:
        provider = await provider_of(subject)
        async with holding(self._leases, subject.key):
            login = await self._book.read(subject.key)
            if login.finished and login.finished == state_in(pasted):
                return
            if not (pending := login.pending):
                raise _no_login_waits(command(subject.server))
            try:
                grant = await provider.exchange(pending, callback_url(pending, pasted))
            except ClawspanError as error:
                if error.reason in FINAL:
                    await self._abandon(subject, pending, error)
                raise
            done = state.logged_in(grant, state.new_generation())
            done = replace(done, finished=pending.state, target=login.target)

            def commit(now: Login) -> Login | None:
                if now.generation == done.generation:
                    return now
                return done if now.pending == pending else None

            before = await self._book.settle(subject.key, commit)
        if not commit(before):
            if not before.grant:
                await revoke(subject, grant)
            raise _no_login_waits(command(subject.server))

    async def logout(self, subject: Subject) -> LogoutOutcome:
        await self._book.drop_if_damaged(subject.key)
        async with holding(self._leases, subject.key) as lease:
            before = await self._book.update(subject.key, lambda _: state.logged_out(), lease)
        outcome = LogoutOutcome(had_tokens=bool(before.grant))
        if before.grant:
            revoked = await revoke(subject, before.grant)
            outcome.revoked = revoked is True
            if isinstance(revoked, ClawspanError):
                outcome.warnings.append(_not_revoked(subject, revoked))
        try:
            outcome.openclaw_ended = bool(await handover.end_session(subject))
        except FailedPrecondition as error:
            outcome.warnings.append(error.message)
        return outcome

    async def forget(self, subject: Subject) -> set[str]:
        """Every requester's login. A refresh under way finds no record, and revokes its result."""
        logins = await self._book.scan(subject.prefix)
        for key in logins:
            await self._book.forget(key)
        grants = [login.grant for login in logins.values() if login.grant]
        outcomes = await asyncio.gather(*(revoke(subject, grant) for grant in grants))
        return {_not_revoked(subject, o) for o in outcomes if isinstance(o, ClawspanError)}

    async def _adopt(self, subject: Subject, grant: Grant) -> None:
        done = state.logged_in(grant, state.new_generation())
        async with holding(self._leases, subject.key):
            await self._book.settle(subject.key, lambda _: done)

    async def _abandon(self, subject: Subject, pending: Pending, error: ClawspanError) -> None:
        def change(login: Login) -> Login | None:
            if login.pending != pending:
                return None
            if error.reason == "CLIENT_REFUSED":
                login = state.without_registration(login)
            return replace(login, pending=None)

        await self._book.update(subject.key, change)


def _not_revoked(subject: Subject, error: ClawspanError) -> str:
    return (
        f'The tokens for "{subject.server}" are gone from here, but the provider did not revoke '
        f"them: remove the access in your account there. {error.message.rpartition('. ')[0]}."
    )
