"""The store of a deployment: Streams, hashes and Lua in Redis or Valkey."""

from clawspan_common.store.interface import Space
from clawspan_common.store.redis.connection import Connection, Keyspace
from clawspan_common.store.redis.log import RedisLog
from clawspan_common.store.redis.records import RedisLeases, RedisRecords


class RedisStore:
    shared = True

    def __init__(self, url: str) -> None:
        self._connection = Connection(url)
        self._spaces: dict[str, Space] = {}

    def space(self, name: str) -> Space:
        if name not in self._spaces:
            keys = Keyspace(self._connection, name)
            self._spaces[name] = Space(RedisLog(keys), RedisRecords(keys), RedisLeases(keys))
        return self._spaces[name]

    async def check(self) -> None:
        await self._connection.check()

    async def close(self) -> None:
        await self._connection.close()
