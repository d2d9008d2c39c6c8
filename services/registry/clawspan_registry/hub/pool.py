"""All runtimes of this process: handing them out, sharing them, and ending them."""

import asyncio
import gc
import logging
import resource
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from clawspan_common.audit import Audit
from clawspan_common.errors import ClawspanError
from clawspan_common.metrics import Gauge
from clawspan_common.rpc.service import Context
from clawspan_registry.hub.cache import CatalogCache
from clawspan_registry.hub.client import Client
from clawspan_registry.hub.reload import last_reload
from clawspan_registry.hub.runtime import MAX_CONNECTIONS, Plan, Runtime
from clawspan_registry.upstream.connection import Connection

log = logging.getLogger(__name__)

#: How often edits, `reload` and idle servers are looked for.
TICK_SECONDS = 0.5
#: The most of this process's time that goes to collecting what ended sessions leave.
COLLECT_SHARE = 0.01
#: A child takes three, and the usual limit of 256 or 1,024 would be met long before ours.
OPEN_FILES = 8 * MAX_CONNECTIONS
CONNECTIONS = Gauge("hub_connections", "Servers that the hub is connected to.")


class Pool:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.audit = Audit(context.store)
        #: Changes with each `reload`.
        self.generation = 0
        self._cache = CatalogCache(context.store)
        self._connections: set[Connection] = set()
        self._runtimes: set[Runtime] = set()
        self._shared: dict[str, Runtime] = {}
        #: Those without a client, whose last calls are still in flight.
        self._retired: set[Runtime] = set()
        self._closing: set[asyncio.Task[None]] = set()
        self._watchers: set[Callable[[float], Awaitable[None]]] = set()
        self._ticker: asyncio.Task[None] | None = None
        self._has_garbage, self._next_collection = False, 0.0
        CONNECTIONS.follow(self._connections.__len__)
        _allow_open_files(OPEN_FILES)

    def acquire(self, plan: Plan, client: Client) -> Runtime:
        runtime = self._shared.get(plan.key) if plan.shared else None
        runtime = runtime or Runtime(plan, self._cache, self._connections)
        if plan.shared:
            self._shared[plan.key] = runtime
        self._runtimes.add(runtime)
        runtime.audience.clients[client] = frozenset()
        return runtime

    def release(self, runtime: Runtime, client: Client) -> None:
        """The last client's leaving ends a runtime, once its calls in flight have finished."""
        del runtime.audience.clients[client]
        if not runtime.audience.clients:
            if runtime.plan.shared:
                del self._shared[runtime.plan.key]
            self._retired.add(runtime)
            self._close_if_done(runtime)

    def watch(self, watcher: Callable[[float], Awaitable[None]]) -> None:
        """Call `watcher` with the time at each tick. Without watchers, nothing runs."""
        self._watchers.add(watcher)
        self._ticker = self._ticker or asyncio.create_task(self._tick())

    def unwatch(self, watcher: Callable[[float], Awaitable[None]]) -> None:
        self._watchers.discard(watcher)
        self._has_garbage = True

    async def check_reload(self) -> None:
        with suppress(ClawspanError):  # Servers that run are of use without the store too.
            self.generation = max(self.generation, await last_reload(self.context.store))

    async def close(self) -> None:
        if self._ticker:
            self._ticker.cancel()
        await asyncio.gather(*self._closing, *(runtime.close() for runtime in self._runtimes))
        await self.audit.close()

    def _close_if_done(self, runtime: Runtime) -> None:
        if not runtime.busy:
            self._retired.discard(runtime)
            self._runtimes.discard(runtime)
            task = asyncio.create_task(runtime.close())
            self._closing.add(task)
            task.add_done_callback(self._closed)

    def _closed(self, task: asyncio.Task[None]) -> None:
        self._closing.discard(task)
        self._has_garbage = True

    async def _tick(self) -> None:
        while self._watchers or self._retired or self._closing or self._has_garbage:
            await asyncio.sleep(TICK_SECONDS)
            await self.check_reload()
            now = time.monotonic()
            calls = (watcher(now) for watcher in self._watchers)
            for outcome in await asyncio.gather(*calls, return_exceptions=True):
                if isinstance(outcome, Exception):
                    log.error("cannot keep a hub session current", exc_info=outcome)
            for runtime in list(self._retired):
                self._close_if_done(runtime)
            if self._has_garbage and now >= self._next_collection:
                self._collect(now)
        self._ticker = None

    def _collect(self, now: float) -> None:
        """Sessions and runtimes leave cycles. Left to pile up, they grow the heap for good."""
        began = time.thread_time()
        gc.collect()
        self._has_garbage = False
        self._next_collection = now + (time.thread_time() - began) / COLLECT_SHARE


def _allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:  # No limit is a negative number on Linux.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < wanted else wanted, hard))
