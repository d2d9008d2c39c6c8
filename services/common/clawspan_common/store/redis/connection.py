"""Reaching Redis, running our scripts in one space, and its errors in our terms."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis

from clawspan_common.errors import FailedPrecondition, InvalidArgument, Unavailable
from clawspan_common.settings import setting
from clawspan_common.store.interface import FORMAT_VERSION
from clawspan_common.store.rules import check_format

#: A command that takes longer than this means that Redis is away.
COMMAND_TIMEOUT = 3.0
#: The longest that one command may block, safely inside `COMMAND_TIMEOUT`.
MAX_BLOCK = 1.0
MAX_CONNECTIONS = 32


class Connection:
    def __init__(self, url: str) -> None:
        self.namespace = setting("REDIS_NAMESPACE") or "clawspan"
        try:
            # A pool made this way never retries, which a compare-and-set could not survive.
            pool = BlockingConnectionPool.from_url(
                url,
                protocol=2,
                max_connections=MAX_CONNECTIONS,
                socket_timeout=COMMAND_TIMEOUT,
                socket_connect_timeout=COMMAND_TIMEOUT,
            )
        except ValueError:
            raise InvalidArgument(
                "CLAWSPAN_REDIS_URL is not a Redis URL. It looks like redis://HOST:6379/0."
            ) from None
        self.client = Redis.from_pool(pool)

    async def check(self) -> None:
        with explained():
            await self.client.ping()

    async def wait_for_replica(self) -> None:
        """Return once a replica, if there is one, has what was written so far."""

    async def close(self) -> None:
        await self.client.aclose()


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (exceptions.AuthenticationError, exceptions.NoPermissionError) as error:
        raise FailedPrecondition(
            f"Redis refused us: {error}. Check the user and password in CLAWSPAN_REDIS_URL."
        ) from error
    except (exceptions.RedisError, OSError) as error:
        raise Unavailable(f"Redis is not available: {error}", reason="STORE_UNAVAILABLE") from error


class Keyspace:
    """The keys of one space, all below `prefix`, and the Lua that works on them."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection = connection
        self.prefix = f"{connection.namespace}:{name}:"
        source = files(__package__).joinpath("store.lua").read_text()
        self._script = connection.client.register_script(source)
        self._format_checked = False

    async def run(self, operation: str, *arguments: str | bytes | int) -> Any:
        """Call one function of `store.lua`, atomically."""
        with explained():
            if not self._format_checked:
                found = await self._script([self.prefix], ["stamp", FORMAT_VERSION])
                check_format(int(found), f"The data under {self.prefix} in Redis")
                self._format_checked = True
            return await self._script([self.prefix], [operation, *arguments])
