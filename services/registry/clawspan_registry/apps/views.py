"""The leases of open views, and the tickets that lead to them. Both live in memory alone."""

import asyncio
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

from clawspan_common import replica
from clawspan_common.errors import ClawspanError
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Json
from clawspan_common.settings import PREFIX
from clawspan_common.store.interface import Store
from clawspan_registry.apps.descriptors import Descriptor, Descriptors
from clawspan_registry.apps.documents import Document, fetch_document
from clawspan_registry.hub.calls import Outcome
from clawspan_registry.hub.toolbox import Server, Toolbox
from clawspan_registry.upstream.catalog import Item

LEASE_SECONDS = 600.0
TICKET_SECONDS = 120.0
#: Past either, the oldest view loses its lease.
MAX_VIEWS, MAX_BYTES = 256, 64 << 20


@dataclass
class View:
    descriptor: Descriptor
    tool: Item
    document: Document
    arguments: bytes
    result: bytes
    #: Of the session that opened it, whose rights the App has.
    toolbox: Toolbox
    connection_key: str
    expires: float
    #: Whether a ticket has opened it, so that the web service may show it to the ticket's holder.
    redeemed: bool = False

    @property
    def size(self) -> int:
        return sum(map(len, (*self.document, self.arguments, self.result)))

    def server(self) -> Server | None:
        """None once that session has ended, or no longer has this very server and tool."""
        server = self.toolbox.servers.get(self.descriptor.server)
        if not server or not self.toolbox.apps_enabled or time.time() >= self.expires:
            return None
        catalog = server.runtime.catalog
        if not catalog or server.runtime.plan.key != self.connection_key:
            return None
        tools = server.offer_of(catalog).tools.values()
        return server if any(tool.key == self.tool.key for tool in tools) else None


class Views:
    def __init__(self, store: Store) -> None:
        self.descriptors = Descriptors(store)
        self._views: dict[str, View] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        #: Each with its view, and when it expires. A view gets one ticket for each reply tried.
        self._tickets: dict[str, tuple[str, float]] = {}

    async def open(self, toolbox: Toolbox, outcome: Outcome, params: Json) -> str:
        """The id of the call's view; empty if it has none. An App's fault fails no call."""
        server, tool = outcome.server, outcome.tool
        if not (toolbox.apps_enabled and tool.app_uri) or outcome.is_error:
            return ""
        view_id = replica.new_id()
        descriptor = Descriptor(view_id, server.name, tool.key, tool.app_uri, toolbox.caller.name)
        try:
            document = await fetch_document(server, tool.app_uri)
            await self.descriptors.save(descriptor)
        except ClawspanError as error:
            toolbox.client.warn(f"The App of {tool.key} is not shown. {error.message}")
            return ""
        self._views[view_id] = View(
            descriptor,
            tool,
            document,
            jsonrpc.encode(params.get("arguments", {})),
            jsonrpc.encode(outcome.result),
            toolbox,
            server.runtime.plan.key,
            time.time() + LEASE_SECONDS,
        )
        self._timers[view_id] = asyncio.get_running_loop().call_later(
            LEASE_SECONDS, self._end, view_id
        )
        while len(self._views) > MAX_VIEWS or sum(v.size for v in self._views.values()) > MAX_BYTES:
            self._end(next(iter(self._views)))
        return view_id

    def leased(self, view_id: str) -> View | None:
        view = self._views.get(view_id)
        return view if view and time.time() < view.expires else None

    def link_to(self, view_id: str) -> str:
        """A link with a new ticket; empty without a public HTTPS origin, or without the lease."""
        view, now = self.leased(view_id), time.time()
        if not view or not view.server() or not (origin := _public_origin(view.toolbox)):
            return ""
        self._tickets = {key: held for key, held in self._tickets.items() if now < held[1]}
        ticket = replica.new_id()
        self._tickets[ticket] = view_id, now + TICKET_SECONDS
        return f"{origin}/apps/open#{ticket}"  # A fragment reaches no access log.

    def redeem(self, ticket: str) -> View | None:
        view_id, expires = self._tickets.get(ticket, ("", 0.0))
        if view := self.leased(view_id) if time.time() < expires else None:
            view.redeemed = True
        return view

    def _end(self, view_id: str) -> None:
        del self._views[view_id]
        self._timers.pop(view_id).cancel()


def _public_origin(toolbox: Toolbox) -> str:
    try:
        url = urlsplit(toolbox.host_env.get(f"{PREFIX}PUBLIC_URL", "").strip())
    except ValueError:
        return ""
    return (
        f"https://{url.netloc}"
        if url.scheme == "https" and url.hostname and "@" not in url.netloc
        else ""
    )
