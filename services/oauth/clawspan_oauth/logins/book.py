"""Logins in the store: one sealed record each, changed by compare-and-set alone."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from clawspan.v1.oauth_pb2 import LoginTarget
from clawspan.v1.origin_pb2 import Origin
from clawspan_common.errors import Conflict, DataLoss, Unavailable
from clawspan_common.rpc.authenticator import digest
from clawspan_common.store.interface import ABSENT, Lease
from clawspan_oauth.logins.state import Login
from clawspan_oauth.records import decode, encode
from clawspan_oauth.vault.sealed import SealedRecords

log = logging.getLogger(__name__)

PREFIX = "login/"
#: New tokens exist nowhere but in our memory, so they are offered to an absent store for long.
SETTLE_SECONDS = 600.0
SETTLE_INTERVAL = 0.2

#: Returns None to leave the record as it is.
Change = Callable[[Login], Login | None]


@dataclass(frozen=True)
class Subject:
    """Whose login, to which server, asked for from where."""

    target: LoginTarget = field(repr=False)
    origin: Origin = field(repr=False)

    @property
    def server(self) -> str:
        return self.target.server

    @property
    def env(self) -> Mapping[str, str]:
        return self.origin.env

    @cached_property
    def prefix(self) -> str:
        """Of every requester's key. The URL is part of it, so a token goes to no other."""
        target = self.target
        return f"{PREFIX}{digest(chr(0).join((target.config_path, target.server, target.url)))}/"

    @property
    def key(self) -> str:
        return self.prefix + self.target.requester


class Book:
    def __init__(self, sealed: SealedRecords) -> None:
        self._sealed = sealed

    async def read(self, key: str) -> Login:
        return (await self.read_with_revision(key))[0]

    async def read_with_revision(self, key: str) -> tuple[Login, int]:
        found = await self._sealed.get(key)
        return (decode(found.value, Login), found.revision) if found else (Login(), ABSENT)

    async def scan(self, prefix: str) -> dict[str, Login]:
        return {key: decode(data, Login) for key, data in (await self._sealed.scan(prefix)).items()}

    async def write(self, key: str, login: Login, expected: int, fence: Lease | None) -> None:
        await self._sealed.put(key, encode(login), expected=expected, fence=fence)

    async def update(self, key: str, change: Change, fence: Lease | None = None) -> Login:
        """Returns the login as it was before."""
        while True:
            login, revision = await self.read_with_revision(key)
            try:
                if changed := change(login):
                    await self.write(key, changed, revision, fence)
                return login
            except Conflict as conflict:
                if conflict.reason == "LEASE_LOST":
                    raise

    async def settle(self, key: str, change: Change) -> Login:
        """`update` for a provider's answer. It outlasts the lease, and an outage of the store.

        A write that seemed to fail may have landed, so `change` must accept its own result.
        """
        deadline = time.monotonic() + SETTLE_SECONDS
        while time.monotonic() < deadline:
            with suppress(Unavailable):
                return await self.update(key, change)
            await asyncio.sleep(SETTLE_INTERVAL)
        log.error("the store stayed away, so a provider's answer is lost")
        return await self.update(key, change)

    async def drop_if_damaged(self, key: str) -> None:
        try:
            await self._sealed.get(key)
        except DataLoss:
            await self._sealed.delete(key)

    async def forget(self, key: str) -> None:
        await self._sealed.delete(key)

    async def forget_requester(self, requester: str) -> None:
        for key in await self._sealed.names(PREFIX):
            if key.split("/", 2)[2] == requester:
                await self._sealed.delete(key)
