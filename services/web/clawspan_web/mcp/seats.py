"""Finds the session that an HTTP request belongs to, on whichever replica holds it."""

import asyncio
import hashlib
import os
from collections.abc import Awaitable, Callable
from functools import partial

from clawspan.v1 import session_pb2
from clawspan.v1.session_pb2 import Seat
from clawspan_common import replica
from clawspan_common.errors import NotFound, Unavailable
from clawspan_web.mcp.joined import Joined
from clawspan_web.mcp.targets import Target
from clawspan_web.site import User

#: An unused stream is closed after this long. The next request joins again.
LINGER_SECONDS = 60.0
JOIN_TIMEOUT = 30.0

#: A token, a URL, and a session's id or a client's capabilities.
Name = tuple[str, Target, str | bytes]


class Seats:
    def __init__(self) -> None:
        self._joined: dict[Name, Joined] = {}
        self._joining: dict[Name, asyncio.Task[Joined]] = {}

    async def start(self, user: User, target: Target) -> tuple[str, Joined]:
        """A new session of the handshake era, with its id."""
        secret = os.urandom(24).hex()
        seat = Seat(key=_key((user.token, target, secret)), options=target.options(user.site))
        joined = await _join(user, target, seat)
        session_id = f"{joined.replica}.{secret}"
        self._joined[user.token, target, session_id] = joined
        return session_id, joined

    async def resume(self, user: User, target: Target, session_id: str) -> Joined:
        async def find() -> Joined:
            holder, _, secret = session_id.partition(".")
            seat = Seat(key=_key((user.token, target, secret)), replica=holder)
            return await _find(user, target, seat)

        return await self._once((user.token, target, session_id), find)

    async def shared(self, user: User, target: Target, capabilities: bytes) -> Joined:
        """The stateless era has no session id, so like clients with one token share a session."""
        name = (user.token, target, capabilities)

        async def find_or_make() -> Joined:
            options = target.options(user.site)
            try:
                return await _find(user, target, Seat(key=_key(name)))
            except NotFound:
                return await _join(user, target, Seat(key=_key(name), options=options))

        return await self._once(name, find_or_make)

    def sweep(self) -> None:
        for name, joined in list(self._joined.items()):
            if joined.ended.is_set() or joined.idle_seconds() >= LINGER_SECONDS:
                self._joined.pop(name).leave()

    def leave_all(self) -> None:
        while self._joined:
            self._joined.popitem()[1].leave()

    async def _once(self, name: Name, join: Callable[[], Awaitable[Joined]]) -> Joined:
        """Requests that come together share one attempt."""
        if (joined := self._joined.get(name)) and not joined.ended.is_set():
            return joined

        async def attempt() -> Joined:
            try:
                self._joined[name] = await join()
                return self._joined[name]
            finally:
                del self._joining[name]

        if name not in self._joining:
            self._joining[name] = asyncio.create_task(attempt())
        return await asyncio.shield(self._joining[name])


def _key(name: Name) -> str:
    """Without the token and the URL, a session's id opens nothing."""
    return hashlib.sha256(repr(name).encode()).hexdigest()


async def _find(user: User, target: Target, seat: Seat) -> Joined:
    join = partial(_join, user, target, seat)
    return await (join() if user.site.peers.is_local(target.service) else replica.seek(join))


async def _join(user: User, target: Target, seat: Seat) -> Joined:
    await user.site.wake()
    try:
        async with asyncio.timeout(JOIN_TIMEOUT):
            return await Joined.open(user.client(session_pb2, target.service), seat)
    except TimeoutError:
        raise Unavailable(f"The {target.service} service does not answer. Try again.") from None
