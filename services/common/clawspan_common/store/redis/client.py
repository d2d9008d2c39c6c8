"""From `CLAWSPAN_REDIS_URL` to a client: standalone or under Sentinel, plain or with TLS."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import parse_url
from redis.asyncio.sentinel import Sentinel, SentinelConnectionPool
from redis.exceptions import RedisError

from clawspan_common.errors import InvalidArgument
from clawspan_common.rpc.endpoints import split_address
from clawspan_common.settings import secret_setting

#: A command that takes longer than this means that Redis is away.
COMMAND_TIMEOUT = 3.0
#: Short, since the next Sentinel can answer as well.
SENTINEL_TIMEOUT = 1.0
MAX_CONNECTIONS = 32
#: A long queue for a connection is load. Calling it an outage would add catch-ups to that load.
POOL_TIMEOUT = 20.0
TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


class SentinelPool(SentinelConnectionPool, BlockingConnectionPool):  # type: ignore[misc]
    """Follows the primary, and waits for a free connection instead of failing."""

    _asking: asyncio.Task[Any] | None = None

    async def get_master_address(self) -> Any:
        """Connections that open together share one question, and so one connection to Sentinel."""
        if not self._asking or self._asking.done():
            self._asking = asyncio.create_task(super().get_master_address())  # type: ignore[no-untyped-call]
            self._asking.add_done_callback(lambda asked: asked.cancelled() or asked.exception())
        return await asyncio.shield(self._asking)

    async def is_settled_primary(self, host: str, port: int) -> bool:
        """Asks every Sentinel, since only the one that leads a failover knows of it at once."""
        asked = (s.sentinel_master(self.service_name) for s in self.sentinel_manager.sentinels)
        answers = await asyncio.gather(*asked, return_exceptions=True)
        states = [answer for answer in answers if isinstance(answer, dict)]
        if not states or any("failover_in_progress" in state["flags"] for state in states):
            return False
        newest = max(states, key=lambda state: int(state["config-epoch"]))
        return (newest["ip"], newest["port"]) == (host, port)


def make_client(url: str) -> Redis:
    """Made from a pool, so it never retries, which a compare-and-set could not survive."""
    defaults = {
        "password": secret_setting("REDIS_PASSWORD") or None,  # One in the URL wins.
        "protocol": 2,
        "max_connections": MAX_CONNECTIONS,
        "timeout": POOL_TIMEOUT,
        "socket_timeout": COMMAND_TIMEOUT,
        "socket_connect_timeout": COMMAND_TIMEOUT,
    }
    try:
        under_sentinel = url.partition("://")[0].endswith("+sentinel")
        make_pool = _sentinel_pool if under_sentinel else BlockingConnectionPool.from_url
        pool = make_pool(url, **defaults)
        pool.connection_class(**pool.connection_kwargs)  # Refuses unknown options now.
    except (ValueError, TypeError, RedisError, InvalidArgument):
        raise InvalidArgument(
            "CLAWSPAN_REDIS_URL is not a Redis URL, or has a bad option. It looks like "
            "redis://HOST:6379/0 or redis+sentinel://HOST:26379,HOST:26379/NAME; rediss is TLS. "
            "Percent-encode a password, or give it in CLAWSPAN_REDIS_PASSWORD."
        ) from None
    return Redis.from_pool(pool)


def _sentinel_pool(url: str, **defaults: Any) -> SentinelPool:
    scheme, _, rest = url.partition("://")
    authority, _, tail = rest.partition("/")
    credentials, at, hosts = authority.rpartition("@")
    located = urlsplit(f"/{tail}")
    name, _, database = located.path.strip("/").partition("/")
    if not name:
        raise ValueError("no name of a primary")
    plain = f"{scheme.removesuffix('+sentinel')}://{credentials}{at}/{database}?{located.query}"
    options: dict[str, Any] = dict(parse_url(plain))
    options["ssl"] = bool(options.pop("connection_class", None))
    for_sentinels = {key: value for key, value in options.items() if key.startswith("ssl")} | {
        "username": options.pop("sentinel_username", None),
        "password": options.pop("sentinel_password", None),
        "protocol": 2,
        "socket_timeout": SENTINEL_TIMEOUT,
        "socket_connect_timeout": SENTINEL_TIMEOUT,
    }
    addresses = [(host.strip("[]"), port) for host, port in map(split_address, hosts.split(","))]
    sentinels = Sentinel(addresses, sentinel_kwargs=for_sentinels)
    return SentinelPool(name, sentinels, **defaults | options)  # type: ignore[no-untyped-call]


async def close_client(client: Redis) -> None:
    await client.aclose()
    if isinstance(pool := client.connection_pool, SentinelPool):
        await pool.sentinel_manager.aclose()
