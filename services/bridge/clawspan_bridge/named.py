"""Named Gateways: saved in the store with their credentials in the vault, and always followed."""

import asyncio
import os
import re
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from clawspan_bridge.gateway.address import Address
from clawspan_bridge.pool import Pool, Source
from clawspan_bridge.records import Stamped, decoded
from clawspan_common.errors import AlreadyExists, Conflict, InvalidArgument, NotFound
from clawspan_common.mcp.jsonrpc import encode
from clawspan_common.store.interface import ABSENT, Record, Records
from clawspan_common.vault import Vault

PREFIX = "gateway:"
#: The Gateway that a local caller's own config or flags point to.
DEFAULT = "default"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")


class _Saved(Stamped):
    #: The vault's item with the whole address. A change makes a new item, so that a replica never
    #: pairs one Gateway's URL with another's credential.
    item: str


class Named(NamedTuple):
    revision: int
    source: Source


class NamedGateways:
    def __init__(self, records: Records, vault: Vault, pool: Pool) -> None:
        self.current: dict[str, Named] = {}
        #: Called whenever `current` changes.
        self.watchers: set[Callable[[], None]] = set()
        self.loaded = False
        self._records, self._vault, self._pool = records, vault, pool
        self._refreshing = asyncio.Lock()

    async def refresh(self) -> None:
        """Follow what is saved now, which another replica may have changed."""
        async with self._refreshing:
            saved = {
                k.removeprefix(PREFIX): r for k, r in (await self._records.scan(PREFIX)).items()
            }
            known = {name: named.revision for name, named in self.current.items()}
            fresh = [name for name, record in saved.items() if known.get(name) != record.revision]
            addresses = await asyncio.gather(*(self._address(saved[name]) for name in fresh))
            stale = [self.current.pop(name) for name in known if name in fresh or name not in saved]
            for name, address in zip(fresh, addresses, strict=True):
                if address:  # Else it was replaced just now, and the next refresh has it.
                    self.current[name] = Named(saved[name].revision, self._pool.acquire(address))
                    self.current[name].source.follower.name = name
            self.loaded = True
            if fresh or stale:
                for watcher in list(self.watchers):
                    watcher()
            for named in stale:
                self._pool.release(named.source)

    async def add(self, name: str, address: Address, *, replace: bool) -> None:
        if not NAME.fullmatch(name) or name == DEFAULT:
            raise InvalidArgument(
                f"{name!r} cannot name a Gateway. Use up to 63 letters, digits, dots, dashes and "
                f"underscores, and not {DEFAULT!r}."
            )
        await self.refresh()
        for other, named in self.current.items():
            if other != name and named.source.link.address.log == address.log:
                raise AlreadyExists(f"{address.shown} is already saved as {other!r}.")
        old = await self._records.get(PREFIX + name)
        if old and not replace:
            raise AlreadyExists(f"The Gateway {name!r} exists. Add --replace to change it.")
        item = f"gateway-{os.urandom(8).hex()}"
        await self._vault.keep_first(item, encode(address))
        try:
            expected = old.revision if old else ABSENT
            await self._records.put(
                PREFIX + name, encode(_Saved(item=item)), expected=expected, durable=True
            )
        except Conflict:
            await self._vault.delete(item)
            raise
        await self._forget(old)

    async def remove(self, name: str) -> None:
        if not (old := await self._records.get(PREFIX + name)):
            raise unknown_gateway(name)
        await self._records.delete(PREFIX + name, expected=old.revision)
        await self._forget(old)

    async def _forget(self, old: Record | None) -> None:
        if old:
            await self._vault.delete(decoded(old, _Saved).item)
        await self.refresh()

    async def _address(self, record: Record) -> Address | None:
        stored = await self._vault.get(decoded(record, _Saved).item)
        return msgspec.json.decode(stored, type=Address) if stored else None


def unknown_gateway(name: str) -> NotFound:
    return NotFound(
        f"There is no Gateway named {name!r}. `clawspan gateway list` shows the names.",
        reason="UNKNOWN_GATEWAY",
    )
