"""From a bearer token to the caller that it stands for. The oauth service has the last word."""

from __future__ import annotations

import asyncio
import hashlib
import hmac
import time
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from clawspan.v1 import oauth_access_pb2 as pb
from clawspan_common.errors import ClawspanError, Unauthenticated, Unavailable
from clawspan_common.rpc.access import ROOT, Caller, Scope
from clawspan_common.settings import secret_setting

if TYPE_CHECKING:
    from clawspan.v1.oauth_access_pb2_grpc import AccessServiceAsyncStub
    from clawspan_common.rpc.peers import Peers

#: An answer is trusted for this long, which is how late a revocation can take effect.
FRESH_SECONDS = 1.0
#: And for this long while the oauth service gives no other.
STALE_SECONDS = 60.0
#: How long a call that has an older answer waits for a new one.
PATIENCE_SECONDS = 0.5
VERIFY_TIMEOUT = 5.0
MAX_DIGESTS = 1000


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class _Answer(NamedTuple):
    caller: Caller
    #: On the monotonic clock, so that setting the time back keeps no revoked token alive.
    asked_at: float
    expires_at: float

    def holds(self, seconds: float) -> bool:
        return time.monotonic() < self.asked_at + seconds and time.time() < self.expires_at


class Authenticator:
    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        root = secret_setting("ROOT_TOKEN")
        self._root_digest = root and digest(root)
        self._answers: dict[str, _Answer] = {}
        #: The question that has not left yet. Tokens that arrive together share it.
        self._next: tuple[set[str], asyncio.Task[ClawspanError | None]] | None = None
        self._next_sweep = 0.0

    async def identify(self, token: str) -> Caller:
        if not token:
            raise Unauthenticated("This service needs a token. Set CLAWSPAN_TOKEN to a valid one.")
        key = digest(token)
        if hmac.compare_digest(key, self._root_digest):
            return replace(ROOT, token=token)
        answer = self._answers.get(key)
        if not (answer and answer.holds(FRESH_SECONDS)):
            answer = await self._renew(key, patient=not (answer and answer.holds(STALE_SECONDS)))
        return replace(answer.caller, token=token)

    def forget(self) -> None:
        """A token has just been revoked in this process."""
        self._answers.clear()

    async def _renew(self, key: str, *, patient: bool) -> _Answer:
        if not self._next or len(self._next[0]) >= MAX_DIGESTS:
            keys: set[str] = set()
            self._next = keys, asyncio.create_task(self._ask(keys))
        keys, asking = self._next
        keys.add(key)
        await asyncio.wait([asking], timeout=None if patient else PATIENCE_SECONDS)
        if (answer := self._answers.get(key)) and answer.holds(STALE_SECONDS):
            return answer
        if failure := asking.result() if asking.done() else Unavailable("It is slow to answer."):
            raise Unavailable(
                f"The oauth service could not check the token for this service: {failure.message}",
                reason="CANNOT_VERIFY",
            )
        raise Unauthenticated(
            "The token was not accepted: it is unknown, revoked or expired. Set CLAWSPAN_TOKEN to "
            "a valid one."
        )

    async def _ask(self, keys: set[str]) -> ClawspanError | None:
        self._next, now = None, time.monotonic()
        try:
            access: AccessServiceAsyncStub = self._peers.client(pb)
            request = pb.VerifyTokensRequest(digests=keys)
            found = (await access.VerifyTokens(request, timeout=VERIFY_TIMEOUT)).tokens
        except ClawspanError as error:
            return error
        for key in keys:
            if key not in found:
                self._answers.pop(key, None)
            elif key not in self._answers or self._answers[key].asked_at < now:
                self._answers[key] = _answer(found[key], now)
        if now > self._next_sweep:
            self._next_sweep = now + STALE_SECONDS
            self._answers = {k: a for k, a in self._answers.items() if a.holds(STALE_SECONDS)}
        return None


def _answer(info: pb.TokenInfo, asked_at: float) -> _Answer:
    scopes = set()
    for name in info.scopes:
        with suppress(ValueError):  # One from a newer release grants nothing here.
            scopes.add(Scope(name))
    caller = Caller(info.name, frozenset(scopes), frozenset(info.gateways), frozenset(info.servers))
    expires = info.expire_time.ToMilliseconds() / 1000 if info.HasField("expire_time") else None
    return _Answer(caller, asked_at, expires or float("inf"))
