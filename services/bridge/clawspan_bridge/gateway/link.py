"""Stays connected to one Gateway with one credential."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from msgspec import Raw

from clawspan_bridge.gateway.address import Address
from clawspan_bridge.gateway.connection import ConnectFailed, Connection, open_connection
from clawspan_bridge.gateway.device import DeviceSource
from clawspan_bridge.gateway.protocol import Setback, State
from clawspan_common.errors import ClawspanError

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 0.1, 5.0
#: A connection that ends sooner than this does not reset the back-off.
STEADY_SECONDS = 5.0
#: A refused credential is tried again only when a caller needs it, and no sooner than this. The
#: Gateway locks a host out after ten wrong secrets in a minute.
REFUSED_PAUSE = 10.0
#: How long a caller waits on an attempt to reconnect before it is told of the last failure.
RETRY_PATIENCE = 1.0


class Listener(Protocol):
    def on_event(self, name: str, payload: Raw) -> None: ...

    def note_outage(self) -> None: ...

    async def follow(self, connection: Connection) -> None:
        """Runs for as long as the connection does; the connection is dropped if it fails."""


class Link:
    def __init__(
        self, address: Address, scopes: tuple[str, ...], devices: DeviceSource, listener: Listener
    ) -> None:
        self.address = address
        #: The Gateway has taken this very credential, and has not refused it since.
        self.accepted = False
        self.setback: Setback | None = None
        self.version = ""
        #: Called whenever `state`, `setback` or the listener's trouble changes.
        self.watchers: set[Callable[[], None]] = set()
        self._scopes, self._devices, self._listener = scopes, devices, listener
        self._connection: Connection | None = None
        self._settled = asyncio.Event()
        self._wanted = asyncio.Event()
        self._not_before = 0.0

    @property
    def state(self) -> State:
        if self._connection:
            return State.CONNECTED
        return self.setback.state if self.setback else State.CONNECTING

    async def connection(self) -> Connection:
        """The live connection, or an error that says why there is none."""
        if not self._connection:
            await self.retry()
        if self._connection:
            return self._connection
        assert self.setback
        raise self.setback.error()

    async def retry(self) -> None:
        """Wait for the first attempt to end, or briefly for a new one if it may be made now."""
        if not self.setback:
            await self._settled.wait()
        elif not self._connection and time.monotonic() >= self._not_before:
            self._wanted.set()
            self._settled.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(RETRY_PATIENCE):
                    await self._settled.wait()

    async def run(self) -> None:
        delay = FIRST_RETRY
        while True:
            began = time.monotonic()
            setback = await self._attempt()
            if self._connection and time.monotonic() - began > STEADY_SECONDS:
                delay = FIRST_RETRY
            refused = setback.state is State.REFUSED
            pause = max(setback.pause, REFUSED_PAUSE * refused)
            self._not_before = time.monotonic() + pause
            self._wanted.clear()
            self._settle(None, setback)
            self._listener.note_outage()
            with suppress(TimeoutError):
                wait = max(pause, delay * random.uniform(0.75, 1.25))
                async with asyncio.timeout(None if refused else wait):
                    await self._wanted.wait()
            delay = min(delay * 2, LAST_RETRY)

    async def _attempt(self) -> Setback:
        try:
            device = await self._devices.get()
            async with open_connection(self.address, device, self._scopes) as connection:
                return await self._hold(connection)
        except ConnectFailed as failure:
            return failure.setback
        except ClawspanError as error:
            return Setback(State.UNREACHABLE, f"The device key cannot be read. {error.message}")
        except Exception:
            log.exception("the connection to %s failed", self.address.shown)
            text = f"The connection to {self.address.shown} failed. `clawspan logs` says how."
            return Setback(State.UNREACHABLE, text)

    async def _hold(self, connection: Connection) -> Setback:
        self.version = connection.version
        following = asyncio.create_task(self._listener.follow(connection))
        following.add_done_callback(lambda _: connection.drop())
        try:
            self._settle(connection, None)
            cause = await connection.listen(self._listener.on_event)
        finally:
            following.cancel()
            (outcome,) = await asyncio.gather(following, return_exceptions=True)
        if isinstance(outcome, Exception):
            known = isinstance(outcome, ClawspanError)
            log.warning(
                "cannot follow %s: %s", self.address.shown, outcome, exc_info=not known and outcome
            )
            cause = str(outcome) if known else "an error that `clawspan logs` shows"
        return Setback(
            State.UNREACHABLE,
            f"The Gateway at {self.address.shown} is unreachable: the connection ended ({cause}). "
            "clawspan keeps trying.",
        )

    def _settle(self, connection: Connection | None, setback: Setback | None) -> None:
        changed = setback != self.setback or connection is not self._connection
        self._connection, self.setback = connection, setback
        self.accepted = bool(connection) or (self.accepted and self.state is State.UNREACHABLE)
        self._settled.set()
        if changed:
            log.info("%s", setback.message if setback else f"connected to {self.address.shown}")
            self.announce()

    def announce(self) -> None:
        for watcher in list(self.watchers):
            watcher()
