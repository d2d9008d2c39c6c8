"""Spreads calls over the replicas of a service that answer."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import grpc

from clawspan_common.rpc.channel import async_channel, client_certificates
from clawspan_common.rpc.endpoints import Endpoint, split_address

State = grpc.ChannelConnectivity
CERTIFICATE_CHECK_SECONDS = 1.0
LOOKUP_SECONDS = 1.0
#: Some name servers give a few of the addresses in turn, which must not look new each time.
REMEMBERED_LOOKUPS = 60


class Balancer:
    """One channel for each address, since gRPC's own lists take no host names."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._addresses = endpoint.replicas()
        self._certificates = client_certificates(endpoint)
        self._checked = time.monotonic()
        self._turn = random.randrange(len(self._addresses))
        self._found = {name: deque[set[object]]([], REMEMBERED_LOOKUPS) for name in self._addresses}
        self._upkeep: asyncio.Task[None] | None = None
        self._local = endpoint.local
        #: How many calls each open channel carries. One that was replaced stays open for them.
        self._calls: dict[grpc.aio.Channel, int] = {}
        self._channels = self._open()

    async def pick(self) -> grpc.aio.Channel:
        """The next connected replica. When all have failed it is any one, whose call says why."""
        self._follow_certificates()
        if not self._local and (not self._upkeep or self._upkeep.done()):
            self._upkeep = asyncio.create_task(self._keep_up())
        while len(channels := self._channels) > 1:
            states = {channel: channel.get_state(try_to_connect=True) for channel in channels}
            if ready := [channel for channel, state in states.items() if state is State.READY]:
                self._turn += 1
                return ready[self._turn % len(ready)]
            if not {State.IDLE, State.CONNECTING} & set(states.values()):
                break
            await asyncio.sleep(0.002)
        return channels[0]

    @contextmanager
    def carrying(self, channel: grpc.aio.Channel) -> Iterator[None]:
        """Goes around a call on the channel that `pick` has just given."""
        self._calls[channel] += 1
        try:
            yield
        finally:
            self._calls[channel] -= 1

    async def close(self) -> None:
        if self._upkeep:
            self._upkeep.cancel()
        for channel in list(self._calls):
            await channel.close()

    def _open(self) -> list[grpc.aio.Channel]:
        channels = [async_channel(address, self._certificates) for address in self._addresses]
        self._calls |= dict.fromkeys(channels, 0)
        return channels

    async def _keep_up(self) -> None:
        await self._follow_names()
        for channel in self._calls.keys() - self._channels:
            if not self._calls[channel]:
                del self._calls[channel]
                await channel.close()
        await asyncio.sleep(LOOKUP_SECONDS)

    async def _follow_names(self) -> None:
        """gRPC looks a name up again only when a connection ends, and so misses a new replica."""
        for address, recent in self._found.items():
            with suppress(OSError, UnicodeError):  # The channel's own lookup reports it.
                answers = await asyncio.get_running_loop().getaddrinfo(*split_address(address))
                found: set[object] = {answer[-1] for answer in answers}
                if recent and found.difference(*recent):
                    self._channels = self._open()
                recent.append(found)

    def _follow_certificates(self) -> None:
        if self._certificates and time.monotonic() - self._checked > CERTIFICATE_CHECK_SECONDS:
            self._checked = time.monotonic()
            if self._certificates.refresh():
                self._channels = self._open()
