"""The Gateways that this replica follows: one link for each address and credential in use."""

import asyncio

from clawspan_bridge.events.appender import Appender
from clawspan_bridge.events.follower import Follower
from clawspan_bridge.gateway.address import Address
from clawspan_bridge.gateway.device import DeviceSource
from clawspan_bridge.gateway.link import REFUSED_PAUSE, Link
from clawspan_bridge.gateway.protocol import ADMIN_SCOPES, SCOPES, State
from clawspan_common.errors import ClawspanError, LimitExceeded

MAX_LINKS = 2000


class Source:
    """A link, and the follower that copies its events into the log."""

    def __init__(
        self, key: tuple[Address, bool], appender: Appender, devices: DeviceSource
    ) -> None:
        self.key = address, admin = key
        self.follower = Follower(address, appender, admin=admin)
        self.link = Link(address, ADMIN_SCOPES if admin else SCOPES, devices, self.follower)
        self.follower.trouble.on_change = self.link.announce
        self.users = 0
        self.wanted_until = 0.0
        self.expiry: asyncio.TimerHandle | None = None
        self.tasks = [
            asyncio.create_task(self.link.run()),
            asyncio.create_task(self.follower.run()),
        ]

    @property
    def problem(self) -> ClawspanError | None:
        """Why no events come."""
        return self.link.setback.error() if self.link.setback else self.follower.trouble.error

    def stop(self) -> None:
        if self.expiry:
            self.expiry.cancel()
        for task in self.tasks:
            task.cancel()


class Pool:
    def __init__(self, appender: Appender, devices: DeviceSource) -> None:
        self._appender, self._devices = appender, devices
        self._sources: dict[tuple[Address, bool], Source] = {}

    def __bool__(self) -> bool:
        return bool(self._sources)

    def acquire(self, address: Address, *, admin: bool = False) -> Source:
        key = (address, admin)
        if key not in self._sources:
            if len(self._sources) >= MAX_LINKS:
                raise LimitExceeded(f"A bridge follows at most {MAX_LINKS} Gateways.")
            self._sources[key] = Source(key, self._appender, self._devices)
        source = self._sources[key]
        source.users += 1
        return source

    def release(self, source: Source, linger: float = 0) -> None:
        """A source ends once nobody uses it and every user's `linger` has passed."""
        loop = asyncio.get_running_loop()
        source.users -= 1
        source.wanted_until = max(source.wanted_until, loop.time() + linger)
        if not source.users:
            if source.expiry:
                source.expiry.cancel()
            delay = max(0, source.wanted_until - loop.time())
            if source.link.state is State.REFUSED:
                delay = min(delay, REFUSED_PAUSE)
            source.expiry = loop.call_later(delay, self._drop, source)

    async def close(self) -> None:
        sources, self._sources = list(self._sources.values()), {}
        for source in sources:
            source.stop()
        await asyncio.gather(*(t for s in sources for t in s.tasks), return_exceptions=True)

    def _drop(self, source: Source) -> None:
        if not source.users and self._sources.get(source.key) is source:
            del self._sources[source.key]
            source.stop()
