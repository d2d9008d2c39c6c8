"""One caller's view of the bridge: the Gateways that it selected and may use."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple, Self, TypeVar

from clawspan.v1.bridge_gateways_pb2 import GatewaySelection
from clawspan.v1.origin_pb2 import Origin
from clawspan_bridge.core import Bridge
from clawspan_bridge.events.entry import APPROVAL_TYPES, CLIENTS_LOG, Entry, admin_log
from clawspan_bridge.gateway.address import Address
from clawspan_bridge.gateway.connection import Connection
from clawspan_bridge.gateway.discovery import Finder
from clawspan_bridge.gateway.protocol import State
from clawspan_bridge.named import DEFAULT, unknown_gateway
from clawspan_bridge.policy import Policy
from clawspan_bridge.pool import Source
from clawspan_bridge.records import patiently
from clawspan_common.errors import (
    ClawspanError,
    FailedPrecondition,
    InvalidArgument,
    PermissionDenied,
    Unavailable,
)
from clawspan_common.mcp.jsonrpc import Json
from clawspan_common.rpc.access import Caller, Scope

Result = TypeVar("Result")

#: While the caller's own Gateway is not connected, its config is read again this often.
REFIND_SECONDS = 1.0
#: How long the caller's own Gateway stays connected after it, for the next client to find.
LINGER_SECONDS, KEEP_FOLLOWING_SECONDS = 300.0, 30 * 86_400.0


class Gateway(NamedTuple):
    name: str
    source: Source

    @property
    def log(self) -> str:
        return self.source.follower.log

    @property
    def readable(self) -> bool:
        """A log is for those who may use the named Gateway, or whose own credential it accepts."""
        return self.name != DEFAULT or self.source.link.accepted

    async def connection(self) -> Connection:
        return await self.source.link.connection()


class View:
    """Use it with `async with`, or `open` and `close` it."""

    def __init__(
        self,
        bridge: Bridge,
        caller: Caller,
        selection: GatewaySelection,
        *,
        policy: Policy | None = None,
        admin: bool = False,
        secret_files: tuple[str, str] = ("", ""),
    ) -> None:
        self.bridge, self.caller, self.policy = bridge, caller, policy or Policy()
        self.gateways: list[Gateway] = []
        #: Grows whenever there may be something new to read, or a Gateway's state has changed.
        self.version = 0
        #: Called when a Gateway's state, or the set of Gateways, has changed.
        self.on_state: Callable[[], None] = lambda: None
        self._admin, self._names = admin, list(selection.names)
        self._ad_hoc = bool(selection.address.ListFields())
        self._finder = self._own_finder(selection, secret_files)
        self._own: Address | None = None
        self._subscribed: list[str] = []
        self._logs: dict[str, str] | None = None
        self._waiters: set[asyncio.Future[None]] = set()
        self._refinding: asyncio.Task[None] | None = None

    def _own_finder(self, selection: GatewaySelection, files: tuple[str, str]) -> Finder | None:
        local = self.caller.local and selection.HasField("origin")
        if self._admin or selection.address.url:
            self.caller.require(Scope.ADMIN)
        if self._ad_hoc and (self.caller.gateways or set(self._names) - {DEFAULT}):
            raise InvalidArgument("A URL, token or password cannot go with named Gateways.")
        if self._ad_hoc and not (local or selection.address.url):
            raise InvalidArgument("On a remote bridge, a token or password needs --url too.")
        if local and (not self._names or DEFAULT in self._names):
            return Finder(selection.address, selection.origin, *files)
        return Finder(selection.address, Origin()) if self._ad_hoc else None

    async def open(self, *, resumed: bool = False) -> Self:
        """A `resumed` client is told to try again while its config cannot be used."""
        named = self.bridge.named
        wanted = [name for name in self._names if name != DEFAULT or not self._finder]
        if not self._ad_hoc:  # Another replica may have changed them a moment ago.
            try:
                await named.refresh()
            except Unavailable:
                if not (named.loaded and all(map(named.current.get, wanted))):
                    await patiently(named.refresh)
        for name in wanted:
            if not self.caller.may_use_gateway(name):
                raise PermissionDenied(f"The token {self.caller.name!r} may not use {name!r}.")
            if name not in named.current:
                raise unknown_gateway(name)
        if self._finder:
            try:
                self._own = await asyncio.to_thread(self._finder.find)
            except ClawspanError as error:
                raise Unavailable(error.message) if resumed else error from None
            self._refinding = asyncio.create_task(self._refind(self._finder))
        named.watchers.add(self._select)
        self._select()
        return self

    def close(self, *, keep_following: bool = False) -> None:
        """`keep_following` is for a client that will be back for what it has missed."""
        self.bridge.named.watchers.discard(self._select)
        if self._refinding:
            self._refinding.cancel()
        self._replace([], KEEP_FOLLOWING_SECONDS if keep_following else LINGER_SECONDS)
        self.bridge.feed.unsubscribe(self._subscribed, self._wake)

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def chosen(self, name: str = "") -> list[Gateway]:
        """The Gateway of that name, or all. Never empty."""
        found = [gateway for gateway in self.gateways if name in ("", gateway.name)]
        if found:
            return found
        if self.gateways:
            names = ", ".join(gateway.name for gateway in self.gateways)
            raise InvalidArgument(f"{name!r} is not one of this client's Gateways: {names}.")
        raise FailedPrecondition(
            "There is no Gateway to use. Add one with `clawspan gateway add NAME --url URL "
            "--token-file FILE`."
        )

    async def on_each(
        self, work: Callable[[Gateway], Awaitable[Result]], name: str = ""
    ) -> tuple[dict[str, Result], list[Json]]:
        """Results by Gateway, and the failures beside them. Raises only if every Gateway fails."""
        gateways = self.chosen(name)
        if len(gateways) == 1:
            return {gateways[0].name: await work(gateways[0])}, []
        outcomes = await asyncio.gather(*map(work, gateways), return_exceptions=True)
        results, errors = {}, {}
        for gateway, outcome in zip(gateways, outcomes, strict=True):
            if isinstance(outcome, ClawspanError):
                errors[gateway.name] = outcome
            elif isinstance(outcome, BaseException):
                raise outcome
            else:
                results[gateway.name] = outcome
        if not results:
            raise combined(errors)
        return results, outage_list(errors)

    def problems(self, name: str = "") -> dict[str, ClawspanError]:
        """Of each Gateway whose events do not come."""
        unread = self.bridge.feed.trouble.error
        return {g.name: error for g in self.chosen(name) if (error := g.source.problem or unread)}

    def logs(self) -> dict[str, str]:
        """The logs that the caller may read now, each with its Gateway's name."""
        if self._logs is None:
            readable = [gateway for gateway in self.gateways if gateway.readable]
            self._logs = {log: g.name for g in readable for log in self._logs_of(g)}
            self._logs[CLIENTS_LOG] = ""
        return self._logs

    def has_twice(self, entry: Entry) -> bool:
        """The admin log has a copy of each approval in a Gateway's own."""
        approval = self._admin and entry.facts.type in APPROVAL_TYPES
        return approval and admin_log(entry.log) in self.logs()

    async def changed(self, since: int, timeout: float | None = None) -> None:
        """Wait until `version` is past `since`, or for `timeout` seconds."""
        if self.version != since:
            return
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[None] = loop.create_future()
        timer = None if timeout is None else loop.call_later(timeout, _resolve, waiter)
        self._waiters.add(waiter)
        try:
            await waiter
        finally:
            self._waiters.discard(waiter)
            if timer:
                timer.cancel()

    def _logs_of(self, gateway: Gateway) -> tuple[str, ...]:
        return (gateway.log, admin_log(gateway.log)) if self._admin else (gateway.log,)

    def _select(self) -> None:
        addresses = {
            name: named.source.link.address
            for name, named in sorted(self.bridge.named.current.items())
            if not self._ad_hoc and self.caller.may_use_gateway(name)
            if not self._names or name in self._names
        }
        if self._own and self._finder:
            redundant = any(address.log == self._own.log for address in addresses.values())
            if not addresses or ((self._finder.configured or self._names) and not redundant):
                addresses = {DEFAULT: self._own, **addresses}
        acquire = self.bridge.pool.acquire
        self._replace([Gateway(n, acquire(a, admin=self._admin)) for n, a in addresses.items()], 0)
        self.bridge.feed.unsubscribe(self._subscribed, self._wake)
        self._subscribed = [CLIENTS_LOG, *(log for g in self.gateways for log in self._logs_of(g))]
        self.bridge.feed.subscribe(self._subscribed, self._wake)
        self._state_changed()

    def _replace(self, gateways: list[Gateway], linger: float) -> None:
        for gateway in self.gateways:
            gateway.source.link.watchers.discard(self._state_changed)
            self.bridge.pool.release(gateway.source, linger if gateway.name == DEFAULT else 0)
        self.gateways = gateways
        for gateway in gateways:
            gateway.source.link.watchers.add(self._state_changed)

    def _state_changed(self) -> None:
        self._logs = None
        self._wake()
        self.on_state()

    def _wake(self) -> None:
        self.version += 1
        for waiter in self._waiters:
            _resolve(waiter)

    async def _refind(self, finder: Finder) -> None:
        """A token that is put right in its file, or a Gateway set up later, needs no restart."""
        while True:
            await asyncio.sleep(REFIND_SECONDS)
            own = self.gateways[0] if self.gateways[0].name == DEFAULT else None
            if own and own.source.link.state is not State.CONNECTED:
                with suppress(ClawspanError):  # Half edited, perhaps: keep to what we have.
                    if (found := await asyncio.to_thread(finder.find)) != self._own:
                        self._own = found
                        self._select()


def _resolve(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def outage_list(errors: dict[str, ClawspanError]) -> list[Json]:
    return [{"gateway": name, "problem": error.message} for name, error in errors.items()]


def combined(errors: dict[str, ClawspanError]) -> ClawspanError:
    first = next(iter(errors.values()))
    if len(errors) == 1:
        return first.with_traceback(None)  # It may be one that is raised again and again.
    text = "\n".join(f"{name}: {error.message}" for name, error in errors.items())
    return type(first)(text, reason=first.reason)
