"""Tells every replica and daemon on a store that definitions have changed, or are to be reloaded."""

import asyncio
import os
from collections.abc import AsyncIterator
from enum import Enum

from clawspan_common.errors import Unavailable
from clawspan_common.store.interface import NewEvent, Retention, Store

LOG = "signals"
RETENTION = Retention(max_age=3600, max_events_per_log=1000, max_bytes=1 << 20)
WAIT_SECONDS = 30.0
RETRY_SECONDS = 1.0


class Signal(Enum):
    #: Load the definitions again, and reconnect the servers that differ.
    EDITED = b"edited"
    #: Drop every connection and cached catalog.
    RELOAD = b"reload"


async def announce(store: Store, signal: Signal) -> None:
    log = store.space("registry").log
    await log.append([NewEvent(LOG, os.urandom(8).hex(), signal.value)])
    await log.trim(RETENTION)


async def follow(store: Store) -> AsyncIterator[Signal]:
    """The signals from now on, a burst as one. It outlasts a store that is away."""
    log = store.space("registry").log
    cursor = None
    while True:
        try:
            cursor = await log.head() if cursor is None else cursor
            events = await log.wait(cursor, RETENTION.max_events_per_log, WAIT_SECONDS)
        except Unavailable:
            await asyncio.sleep(RETRY_SECONDS)
            continue
        if events:
            cursor = events[-1].cursor
            reload = any(event.data == Signal.RELOAD.value for event in events)
            yield Signal.RELOAD if reload else Signal.EDITED
