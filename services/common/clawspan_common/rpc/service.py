"""What a service is given, and what it gives back to the process that hosts it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor

    from clawspan_common.mcp.tunnel import SessionKind
    from clawspan_common.rpc.peers import Peers
    from clawspan_common.store.interface import Store


@dataclass(eq=False)
class Context:
    store: Store
    peers: Peers
    #: The process serves gRPC over TCP, so it may be one replica of several on other hosts.
    deployed: bool = False


class Service:
    """The base of each package's `service.py`.

    Making one must be quick and touch nothing, since one-shot commands make one too.
    """

    def __init__(self, context: Context) -> None:
        self.context = context

    def servicer(self, contract: ModuleType) -> object:
        """The servicer for one of `contracts()`.

        Its methods are named after the RPCs, take `(request, caller)`, carry `@requires` and raise
        `ClawspanError`. One that streams is an async generator.
        """
        raise NotImplementedError

    def contracts(self) -> list[ModuleType]:
        """The `*_pb2` modules that this service serves."""
        raise NotImplementedError

    def session_kinds(self) -> list[SessionKind]:
        """The MCP servers that it offers through `SessionService`."""
        return []

    async def check_setup(self) -> None:
        """Raise what would fail its calls, before a rolling update ends the good replicas."""

    async def listen(self, address: str) -> str:
        """For the service that speaks HTTP: start serving on `HOST:PORT`, and return the URL."""
        raise NotImplementedError

    async def drain(self, grace: float) -> None:
        """The process is stopping: take no new work, and finish the rest in `grace` seconds."""

    async def run(self) -> None:
        """Background work, until cancelled. Only a long-lived process calls this."""

    def busy(self) -> bool:
        """Whether the local daemon must stay up although no client is attached."""
        return False

    async def close(self) -> None:
        """Release whatever the servicers opened."""


def described(contract: ModuleType) -> ServiceDescriptor:
    """The one gRPC service in a `*_pb2` module."""
    services: list[ServiceDescriptor] = list(contract.DESCRIPTOR.services_by_name.values())
    (service,) = services
    return service


#: An RPC whose name starts with one of these changes nothing that its caller asked to change.
READING_VERBS = (
    *("Check", "Describe", "Diagnose", "Doctor", "Export", "Fetch", "Follow", "Get", "List"),
    *("Poll", "Probe", "Read", "Search", "Show", "Status", "Stream", "Verify", "Wait", "Watch"),
)


@cache
def is_read_only(rpc: MethodDescriptor) -> bool:
    """Such a call may be cut short, and made again on another replica."""
    return rpc.name.startswith(READING_VERBS) or bool(rpc.GetOptions().idempotency_level == 1)
