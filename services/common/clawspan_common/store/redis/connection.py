"""Whether a Redis is fit for use, running our scripts in one space, and its errors in our terms."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.sentinel import MasterNotFoundError

from clawspan_common.errors import FailedPrecondition, InvalidArgument, Unavailable
from clawspan_common.metrics import Counter
from clawspan_common.settings import setting
from clawspan_common.store.interface import FORMAT_VERSION
from clawspan_common.store.redis.client import TLS_FILES, SentinelPool, close_client, make_client
from clawspan_common.store.rules import check_format

#: The longest that one command may block, safely inside the client's timeout.
MAX_BLOCK = 1.0
#: A replica that has been silent for longer than this, in seconds, does not count as one.
MAX_REPLICA_LAG = 2
REPLICA_TIMEOUT = 5.0
#: A Redis that is out of memory or disk still answers, so readiness does not show it.
ERRORS = Counter("redis_errors", "Commands that Redis refused or did not answer.")


class Connection:
    def __init__(self, url: str) -> None:
        self.namespace = setting("REDIS_NAMESPACE") or "clawspan"
        self._url = url
        self.client = make_client(url)
        self._tls_files = self._read_tls_files()
        self._retired: list[Redis] = []

    async def check(self) -> None:
        """Called each second in a deployment, so it also follows failovers and certificates."""
        if (found := self._read_tls_files()) != self._tls_files:
            self._retired.append(self.client)
            await self.client.connection_pool.disconnect(inuse_connections=False)
            self.client, self._tls_files = make_client(self._url), found
        with explained():
            await self._follow_primary()
            check_fitness(await self.client.info())

    async def wait_for_replica(self, session: Redis) -> None:
        """Return once a replica, if there is one, has what the connection `session` wrote."""
        deadline = time.monotonic() + REPLICA_TIMEOUT
        while has_live_replica(await session.info("replication")):
            if await session.wait(1, int(MAX_BLOCK * 500)):
                return
            if time.monotonic() > deadline:
                raise _not_replicated("its replica does not confirm it")
        # A primary whose replica has just been promoted has none either.
        pool, used = session.connection_pool, cast(Any, session.connection)
        if isinstance(pool, SentinelPool) and not await pool.is_settled_primary(
            used.host, used.port
        ):
            await self._follow_primary()
            raise _not_replicated("it is being replaced as the primary")

    async def close(self) -> None:
        for client in (self.client, *self._retired):
            await close_client(client)

    async def _follow_primary(self) -> None:
        """Ask Sentinel, if there is one: a replaced primary goes on taking writes for a while."""
        if isinstance(pool := self.client.connection_pool, SentinelPool):
            await pool.get_master_address()

    def _read_tls_files(self) -> list[bytes]:
        options = self.client.connection_pool.connection_kwargs
        try:
            return [Path(options[name]).read_bytes() for name in TLS_FILES if name in options]
        except OSError as error:
            raise InvalidArgument(
                f"Cannot read {error.filename}, which CLAWSPAN_REDIS_URL names: {error.strerror}."
            ) from None


def check_fitness(info: Mapping[str, Any]) -> None:
    # Even the volatile policies would take leases, which keep a refresh from running twice.
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        raise FailedPrecondition(
            f"Redis has maxmemory-policy {policy}, so it may evict logins, leases and events. "
            "Set it to noeviction.",
            reason="STORE_EVICTS",
        )
    if info.get("cluster_enabled"):
        raise FailedPrecondition("Redis Cluster is not supported. Use one primary, or Sentinel.")
    if info["role"] != "master":
        raise Unavailable("Redis is a replica. Name its primary.", reason="STORE_UNAVAILABLE")


def has_live_replica(info: Mapping[str, Any]) -> bool:
    replicas = [info.get(f"slave{n}", {}) for n in range(info.get("connected_slaves", 0))]
    return any(r.get("state") == "online" and r["lag"] <= MAX_REPLICA_LAG for r in replicas)


def _not_replicated(cause: str) -> Unavailable:
    return Unavailable(f"Redis took the write, but {cause}.", reason="NOT_REPLICATED")


def _cause(error: Exception) -> str:
    if isinstance(error, MasterNotFoundError):  # Its text lists every option of the client.
        return (
            "no Sentinel names a working primary. If this lasts, check the primary's name, "
            "sentinel_password and the TLS options in CLAWSPAN_REDIS_URL"
        )
    if isinstance(error, exceptions.OutOfMemoryError):
        return "it is full. Raise its maxmemory"
    return str(error).rstrip(".")


@contextmanager
def explained() -> Iterator[None]:
    """Goes around every use of the client."""
    task = asyncio.current_task()
    assert task
    cancellations = task.cancelling()
    try:
        yield
    except (exceptions.AuthenticationError, exceptions.NoPermissionError) as error:
        ERRORS.add()
        raise FailedPrecondition(
            f"Redis refused us: {error}. Check the user and password in CLAWSPAN_REDIS_URL."
        ) from error
    except (exceptions.RedisError, OSError) as error:
        ERRORS.add()
        message = f"Redis is not available: {_cause(error)}."
        raise Unavailable(message, reason="STORE_UNAVAILABLE") from None
    finally:
        # redis-py sends inside `wait_for`, which in Python 3.11 can swallow a cancellation.
        if task.cancelling() > cancellations:
            raise asyncio.CancelledError


class Keyspace:
    """The keys of one space, all below `prefix`, and the Lua that works on them."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection = connection
        self.prefix = f"{connection.namespace}:{name}:"
        source = files(__package__).joinpath("store.lua").read_text()
        self._script = connection.client.register_script(source)
        self._checked = False

    async def run(
        self, operation: str, *arguments: str | bytes | int, durable: bool = False
    ) -> Any:
        """Call one function of `store.lua`, atomically. If `durable`, wait for a replica too."""
        with explained():
            if not self._checked:
                await self._check()
            call = ([self.prefix], [operation, *arguments])
            if not durable:
                return await self._script(*call, self.connection.client)
            # WAIT covers the writes of its own connection only.
            async with self.connection.client.client() as session:
                outcome = await self._script(*call, session)
                await self.connection.wait_for_replica(session)
                return outcome

    async def _check(self) -> None:
        await self.connection.check()
        found = await self._script([self.prefix], ["stamp", FORMAT_VERSION], self.connection.client)
        check_format(int(found), f"The data under {self.prefix} in Redis")
        self._checked = True
