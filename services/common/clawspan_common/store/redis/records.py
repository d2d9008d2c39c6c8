"""Records and leases in Redis."""

import math

from clawspan_common.store.interface import Lease, Record
from clawspan_common.store.redis.connection import Keyspace
from clawspan_common.store.rules import lease_lost, stale_revision


class RedisRecords:
    def __init__(self, keys: Keyspace) -> None:
        self._keys = keys

    async def get(self, key: str) -> Record | None:
        found = await self._keys.run("get", key)
        return Record(found[0], int(found[1])) if found else None

    async def scan(self, prefix: str) -> dict[str, Record]:
        rows = await self._keys.run("scan", prefix)
        return {key.decode(): Record(value, int(revision)) for key, value, revision in rows}

    async def put(
        self,
        key: str,
        value: bytes,
        *,
        expected: int | None = None,
        ttl: float | None = None,
        fence: Lease | None = None,
        durable: bool = False,
    ) -> int:
        lifetime = "" if ttl is None else int(ttl * 1e6)
        return await self._change("put", key, expected, fence, value, lifetime, durable=durable)

    async def delete(
        self, key: str, *, expected: int | None = None, fence: Lease | None = None
    ) -> bool:
        return bool(await self._change("delete", key, expected, fence, durable=True))

    async def _change(
        self,
        operation: str,
        key: str,
        expected: int | None,
        fence: Lease | None,
        *arguments: str | bytes | int,
        durable: bool = False,
    ) -> int:
        lease = fence or Lease("", 0)
        wanted = "" if expected is None else expected
        outcome = await self._keys.run(operation, key, wanted, *lease, *arguments, durable=durable)
        if outcome == b"lease":
            raise lease_lost(lease.name)
        if outcome == b"revision":
            raise stale_revision(key)
        return int(outcome)


class RedisLeases:
    def __init__(self, keys: Keyspace) -> None:
        self._keys = keys

    async def acquire(self, name: str, ttl: float) -> Lease | None:
        fence = await self._keys.run("acquire", name, math.ceil(ttl * 1000))
        return Lease(name, int(fence)) if fence else None

    async def renew(self, lease: Lease, ttl: float) -> bool:
        return bool(await self._keys.run("renew", *lease, math.ceil(ttl * 1000)))

    async def release(self, lease: Lease) -> None:
        await self._keys.run("release", *lease)
