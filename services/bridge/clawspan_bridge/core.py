"""What all callers of one bridge replica share."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from clawspan_bridge.events.appender import Appender
from clawspan_bridge.events.entry import RETENTION, new_event
from clawspan_bridge.events.feed import Feed
from clawspan_bridge.gateway.device import DeviceSource
from clawspan_bridge.gateway.protocol import State
from clawspan_bridge.named import NamedGateways
from clawspan_bridge.pool import Pool
from clawspan_bridge.records import patiently
from clawspan_common.audit import Audit
from clawspan_common.errors import ClawspanError
from clawspan_common.metrics import Gauge
from clawspan_common.rpc.service import Context
from clawspan_common.vault import Vault

log = logging.getLogger(__name__)
CONNECTED = Gauge("bridge_gateway_connected", "Whether a named Gateway is connected.", "gateway")
Result = TypeVar("Result")

CONSUMERS = "consumer:"
#: Holds one entry for each attach, for the sake of its cursor. Nobody reads it.
ATTACHES_LOG = "attaches"
REFRESH_SECONDS, HEARTBEAT_SECONDS, TRIM_SECONDS = 2.0, 0.5, 10.0
CLOSE_GRACE = 2.0


class Bridge:
    def __init__(self, context: Context) -> None:
        space, vault = context.store.space("bridge"), Vault(context.peers)
        self.log, self.records = space.log, space.records
        self.audit = Audit(context.store)
        self.appender, self.feed = Appender(space.log), Feed(space.log)
        self.devices = DeviceSource(vault)
        self.pool = Pool(self.appender, self.devices)
        self.named = NamedGateways(space.records, vault, self.pool)
        self.has_consumers = False
        self._shared_store = context.store.shared
        self._detached: set[asyncio.Task[Any]] = set()

    async def present(self) -> int:
        """A cursor for this moment: every later event, on any replica, has a greater one."""

        async def mark() -> int:
            await self.feed.start()
            return (
                await self.appender.append(
                    [new_event(ATTACHES_LOG, os.urandom(8).hex(), {"type": "attach"}, at=0)]
                )
            )[0]

        return await patiently(mark)

    async def to_the_end(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Await `work`, which goes on even if the caller leaves."""
        task = asyncio.create_task(work)
        self._detached.add(task)
        task.add_done_callback(self._detached.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(task)

    async def run(self) -> None:
        CONNECTED.follow(
            lambda: {
                (name,): named.source.link.state is State.CONNECTED
                for name, named in self.named.current.items()
            }
        )
        chores = [_every(REFRESH_SECONDS, self.named.refresh), _every(TRIM_SECONDS, self._tidy)]
        if self._shared_store:
            chores.append(_every(HEARTBEAT_SECONDS, self._check_for_rewind))
        await asyncio.gather(*chores)

    async def close(self) -> None:
        if self._detached:
            await asyncio.wait(self._detached, timeout=CLOSE_GRACE)
        await self.pool.close()
        await self.feed.close()
        await self.audit.close()

    async def _tidy(self) -> None:
        await self.log.trim(RETENTION)
        self.has_consumers = bool(await self.records.scan(CONSUMERS))

    async def _check_for_rewind(self) -> None:
        """Without this, events lost in a failover would be missed until the next one came."""
        if self.pool:
            await self.appender.append([])


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    problem = ""
    while True:
        try:
            await chore()
            problem = ""
        except ClawspanError as error:
            if error.message != problem:
                log.warning("%s", error.message)
            problem = error.message
        await asyncio.sleep(seconds)
