"""One server as the hub runs it: started when needed, paused when failing, stopped when idle."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple, TypeVar

from clawspan_common.errors import (
    ClawspanError,
    DeadlineExceeded,
    FailedPrecondition,
    LimitExceeded,
    Unavailable,
)
from clawspan_common.mcp.jsonrpc import Fields, Json, RpcError
from clawspan_registry.hub import health
from clawspan_registry.hub.audience import Audience
from clawspan_registry.hub.cache import CatalogCache
from clawspan_registry.upstream.catalog import PROMPTS, RESOURCES, TEMPLATES, Catalog, read_catalog
from clawspan_registry.upstream.channel import Listener
from clawspan_registry.upstream.connection import Connection
from clawspan_registry.upstream.launch import Launch
from clawspan_registry.upstream.transport import SESSION_EXPIRED

log = logging.getLogger(__name__)
Result = TypeVar("Result")

HUB_NAME = "clawspan-hub"
MAX_CONNECTIONS = 1000
#: A server that was started only to be listed waits this long for a first call.
LINGER_SECONDS = 5.0
RELIST_PAUSE_SECONDS = 0.1
AT_ONCE = nullcontext()


class Plan(NamedTuple):
    """What a runtime is made from."""

    name: str
    prepare: Callable[[], Awaitable[Launch]]
    #: The client capabilities to declare.
    abilities: Json
    #: Of its catalog in the cache.
    key: str
    parallel: bool
    shared: bool


class Runtime:
    def __init__(self, plan: Plan, cache: CatalogCache, connections: set[Connection]) -> None:
        """`connections` are those of all runtimes in this process."""
        self.plan, self._cache, self._connections = plan, cache, connections
        self.audience = Audience(plan.shared, self._list_changed, self._lost, self._unanswered)
        self.catalog: Catalog | None = None
        self.connection: Connection | None = None
        self.last_used = 0.0
        #: Whether a list has given up waiting for it, so that the next need not wait again.
        self.overdue = False
        self._starting: asyncio.Task[Connection] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._breaker = health.Breaker()
        self._turn = AT_ONCE if plan.parallel else asyncio.Lock()
        self._in_flight = 0
        #: Whether this connection has carried a client's request, and so may hold its state.
        self._used = False
        self._changes: set[str] = set()
        self._relisting = asyncio.Lock()
        self._failure: ClawspanError | None = None
        self._failed_starts, self._failed_at = 0, 0.0
        self._closed = False

    async def known(self) -> Catalog | None:
        if not self.catalog and (cached := await self._cache.get(self.plan.key)):
            self.catalog = self.catalog or cached
        return self.catalog

    async def described(self) -> Catalog:
        """The server's catalog. It is started for that only if none is cached."""
        if self.catalog and not self.settled:
            await asyncio.shield(self._spawn(self._relist()))
        if not await self.known():
            recent = time.monotonic() < self._failed_at + health.FIRST_RETRY_SECONDS
            if self._failure and self._failed_starts and recent:
                raise self._failure
            await self._connect()
        assert self.catalog
        return self.catalog

    async def confirmed(self) -> Catalog:
        """The catalog from the running server, which may have been upgraded since it was cached."""
        self._breaker.check(time.monotonic())
        await self._connect()
        return await self.described()

    async def call_tool(self, params: Json, listener: Listener | None) -> Fields:
        """The tool runs at most once, whatever happens."""
        return await self.run(lambda link: link.request("tools/call", params, listener), tool=True)

    async def run(
        self, work: Callable[[Connection], Awaitable[Result]], *, tool: bool = False
    ) -> Result:
        """A request that met an expired session was not carried out, so a new session gets it."""
        self._in_flight += 1
        try:
            async with self._turn if tool else AT_ONCE:
                try:
                    return await self._attempt(work, tool)
                except Unavailable as error:
                    if error.reason != SESSION_EXPIRED:
                        raise
                return await self._attempt(work, tool)
        finally:
            self._in_flight -= 1

    async def apply_wishes(self) -> None:
        """Tell the server of its clients' log level and subscriptions. Only the latter start it."""
        if self.connection or self.audience.subscriptions():
            await self.audience.tell(await self._connect())

    @property
    def busy(self) -> bool:
        return self._in_flight > 0

    @property
    def in_use(self) -> bool:
        return bool(self.connection) and self._used

    @property
    def settled(self) -> bool:
        """Whether `catalog` is there, and no change to it is waiting to be read."""
        changing = self.connection and (self._changes or self._relisting.locked())
        return bool(self.catalog) and not changing

    def sweep(self, now: float, idle_limit: float) -> None:
        """Stop an idle server, and try again one that a client is waiting for."""
        subscribed = bool(self.audience.subscriptions())
        if self.connection:
            limit = idle_limit if self._used else min(idle_limit, LINGER_SECONDS)
            if not (self.busy or subscribed) and now - self.last_used >= limit:
                self._disconnect()
        elif subscribed or (self._failure and not self.catalog):
            due = self._failed_at + health.retry_delay(self._failed_starts)
            if now >= due and not self._starting:
                self._starting = self._spawn(self._start())

    async def close(self) -> None:
        self._closed = True
        if self._starting:
            self._starting.cancel()
        self._disconnect()
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def _attempt(self, work: Callable[[Connection], Awaitable[Result]], tool: bool) -> Result:
        self._breaker.check(now := time.monotonic())
        try:
            connection = self.connection or await self._connect()
            if not self._used:
                await connection.channel.settle_questions()
            self._used, self.last_used = True, now
            result = await work(connection)
        except (ClawspanError, RpcError) as error:
            if isinstance(error, RpcError) and not tool:  # An unknown URI gets any code at all.
                self._breaker.succeeded()
            elif self._breaker.failed(error, time.monotonic()):
                self.audience.warn(f"{self.plan.name} keeps failing, so it is paused for a minute.")
                if isinstance(error, DeadlineExceeded):  # It may hang for good.
                    self._disconnect()
            raise
        finally:
            self.last_used = time.monotonic()
        self._breaker.succeeded()
        return result

    async def _connect(self) -> Connection:
        if self.connection:
            return self.connection
        if not self._closed:
            starting = self._starting = self._starting or self._spawn(self._start())
            await asyncio.wait([starting])  # A caller that leaves does not stop it for the others.
            if not starting.cancelled():
                return starting.result()
        raise Unavailable("The server was stopped, since its settings changed. Try again.")

    async def _start(self) -> Connection:
        try:
            connection, catalog = await self._open()
        except ClawspanError as error:
            if not self._failure or self._failure.message != error.message:
                self.audience.warn(f"{self.plan.name}: {error.message}")
            self._failure, self._failed_at = error, time.monotonic()
            ours = error.reason in health.OUR_REASONS
            self._failed_starts = 0 if ours else self._failed_starts + 1
            raise
        finally:
            self._starting = None
        self.connection, self.last_used, self._used = connection, time.monotonic(), False
        self._failure, self._failed_starts = None, 0
        self.audience.warn(f"Connected to {self.plan.name}.", verbose=True)
        if catalog.warnings and not self.catalog:
            self.audience.warn(f"{self.plan.name}: {' '.join(catalog.warnings)}")
        await self._adopt(connection, catalog, set())
        if self._changes:
            self._spawn(self._relist())
        return connection

    async def _open(self) -> tuple[Connection, Catalog]:
        connection = Connection(await self.plan.prepare(), self.plan.abilities, self.audience)
        if len(self._connections) >= MAX_CONNECTIONS:
            raise LimitExceeded(
                f"{MAX_CONNECTIONS} servers are running. Close some clients, share servers, or "
                "lower `mcp.sessionIdleTtlMs`."
            )
        self._connections.add(connection)
        try:
            await connection.open()
            if connection.server_name == HUB_NAME:
                raise FailedPrecondition("It leads back to a hub, so it is left out.")
            catalog = await self._read_catalog(connection)
            if self._changes:  # Many servers add tools once they know what the client can do.
                catalog = await self._read_catalog(connection)
            await self.audience.tell(connection)
            if connection.channel.error:
                raise connection.channel.error
        except BaseException:
            self._spawn(self._end(connection))
            raise
        return connection, catalog

    async def _read_catalog(self, connection: Connection) -> Catalog:
        self._changes.clear()
        return await read_catalog(connection, PROMPTS, RESOURCES, TEMPLATES)

    async def _adopt(self, connection: Connection, catalog: Catalog, reported: set[str]) -> None:
        """What a server offers after some calls may be for that client alone, so is not cached."""
        before, self.catalog, self.overdue = self.catalog, catalog, False
        differences = catalog.changes_since(before)
        if before or self.audience.missed:
            self.audience.announce(differences | reported)
        if not self._used:
            await self._cache.put(self.plan.key, catalog, connection.launch)
        elif differences:
            await self._cache.drop(self.plan.key)

    def _list_changed(self, method: str) -> None:
        if self.connection and not self._changes:
            self._spawn(self._relist(RELIST_PAUSE_SECONDS if self._relisting.locked() else 0))
        self._changes.add(method)

    async def _relist(self, delay: float = 0) -> None:
        await asyncio.sleep(delay)
        async with self._relisting:
            if self._changes and (connection := self.connection):
                reported = set(self._changes)
                with suppress(ClawspanError):
                    catalog = await self._read_catalog(connection)
                    await self._adopt(connection, catalog, reported if self._used else set())

    def _unanswered(self) -> None:
        """A server that was refused its roots while being listed starts afresh for a call."""
        if not self._used:
            self._spawn(self._stop_if_unused())

    async def _stop_if_unused(self) -> None:
        if self._starting:
            await asyncio.wait([self._starting])
        if not self._used and not self.busy:
            self._disconnect()

    def _lost(self) -> None:
        if self.connection and self.connection.channel.error:
            self._failed_at = time.monotonic()
            self._disconnect()

    def _disconnect(self) -> None:
        if connection := self.connection:
            self.connection = None
            self.audience.warn(f"Disconnected from {self.plan.name}.", verbose=True)
            self._spawn(self._end(connection))

    async def _end(self, connection: Connection) -> None:
        try:
            await connection.close()
        finally:
            self._connections.discard(connection)

    def _spawn(self, work: Coroutine[None, None, Result]) -> asyncio.Task[Result]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, ClawspanError):
            log.error("%s failed", self.plan.name, exc_info=error)
