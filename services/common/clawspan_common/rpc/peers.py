"""Clients of the services, alike whether a service is in this process or across gRPC."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from functools import cached_property, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from clawspan_common.errors import DeadlineExceeded
from clawspan_common.rpc.access import LOCAL, Caller, authorize
from clawspan_common.rpc.calls import OpenCalls
from clawspan_common.rpc.endpoints import Endpoint
from clawspan_common.rpc.service import Service, described, is_read_only

if TYPE_CHECKING:
    from clawspan_common.mcp.tunnel import Tunnel
    from clawspan_common.rpc.authenticator import Authenticator
    from clawspan_common.rpc.remote import Remote


class Peers:
    def __init__(self, locate: Callable[[str], Service | Endpoint]) -> None:
        """`locate` is asked once for each service, when it is first needed."""
        self._locate = locate
        self._places: dict[str, Service | Endpoint] = {}
        self._remotes: dict[str, Remote] = {}
        self.calls = OpenCalls(lambda token: self.authenticator.identify(token))

    def client(self, contract: ModuleType, *, service: str = "", token: str = "") -> Any:
        """A client for the gRPC service in a `*_pb2` module; annotate it with the `*AsyncStub`.

        Await a unary call and iterate a streaming one; both raise `ClawspanError`. The contract's
        file name starts with the `service` that hosts it. With `token`, calls are made as its
        holder instead of as this process.
        """
        name = service or contract.__name__.rpartition(".")[2].partition("_")[0]
        place = self.place(name)
        if isinstance(place, Service):
            return _InProcess(self, contract, self.servicer(place, contract), token)
        if name not in self._remotes:
            from clawspan_common.rpc.remote import Remote

            self._remotes[name] = Remote(place)
        return self._remotes[name].client(contract, token)

    def place(self, service: str) -> Service | Endpoint:
        if service not in self._places:
            self._places[service] = self._locate(service)
        return self._places[service]

    def is_local(self, service: str) -> bool:
        """Whether `service` runs on this machine as this user, and so may be sent an `Origin`."""
        place = self.place(service)
        return isinstance(place, Service) or place.local

    def changed(self) -> list[Endpoint]:
        """The services on other hosts at which this process has changed something."""
        return [r.endpoint for r in self._remotes.values() if r.changed and not r.endpoint.local]

    def servicer(self, service: Service, contract: ModuleType) -> object:
        if described(contract).name != "SessionService":
            return service.servicer(contract)
        self.tunnel.offer(service.session_kinds())
        return self.tunnel

    @cached_property
    def tunnel(self) -> Tunnel:
        """One for the process, since a listener can hold only one `SessionService`."""
        from clawspan_common.mcp.tunnel import Tunnel

        return Tunnel()

    @cached_property
    def authenticator(self) -> Authenticator:
        from clawspan_common.rpc.authenticator import Authenticator

        return Authenticator(self)

    async def close(self) -> None:
        self.calls.close()
        for place in list(self._places.values()):
            if isinstance(place, Service):
                await place.close()
        for remote in self._remotes.values():
            await remote.close()


class _InProcess:
    def __init__(self, peers: Peers, contract: ModuleType, servicer: object, token: str) -> None:
        self._peers, self._servicer, self._token = peers, servicer, token
        self._methods = described(contract).methods_by_name

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method, rpc = getattr(self._servicer, name), self._methods[name]

        async def caller() -> Caller:
            found = await self._peers.authenticator.identify(self._token) if self._token else LOCAL
            authorize(method, found)
            return found

        async def unary(request: object, timeout: float | None = None) -> Any:
            try:
                async with asyncio.timeout(timeout) as deadline:
                    return await method(request, await caller())
            except TimeoutError:
                if not deadline.expired():
                    raise
                raise DeadlineExceeded(f"{name} did not finish in time. Try again.") from None

        async def stream(request: object, timeout: float | None = None) -> AsyncIterator[Any]:
            async with aclosing(method(request, await caller())) as responses:
                with self._peers.calls.open(self._token, read_only=is_read_only(rpc)) as call:
                    following = partial(anext, responses, None)
                    while (response := await call.unless_cut(following)) is not None:
                        yield response

        return stream if rpc.server_streaming else unary
