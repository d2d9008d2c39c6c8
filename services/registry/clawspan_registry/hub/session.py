"""The hub as an MCP server: one client's requests, each sent on to the server that it concerns."""

import asyncio
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Raw

from clawspan.v1.registry_session_pb2 import HubSession
from clawspan_common.errors import ClawspanError, OutcomeUnknown
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Json, Message, RpcError
from clawspan_common.mcp.session import Link, Request, Session
from clawspan_common.rpc.access import Scope
from clawspan_registry.apps.views import Views
from clawspan_registry.definitions.store import DefinitionStore
from clawspan_registry.hub import calls, forwarding, listing, search, utilities
from clawspan_registry.hub.channels import Channels, Introduction
from clawspan_registry.hub.client import LOG_LEVELS
from clawspan_registry.hub.pool import Pool
from clawspan_registry.hub.relay import SessionClient
from clawspan_registry.hub.runtime import HUB_NAME
from clawspan_registry.hub.toolbox import Toolbox, checked_definitions
from clawspan_registry.upstream.catalog import LISTINGS, TOOLS
from clawspan_registry.upstream.channel import Listener, decoded

#: The bridge's tool that a view's "Open App" action is added to, and the key that carries it.
REPLY_TOOL, ACTION_KEY = "messages_send", "clawspan/action"
CAPABILITIES: Json = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
#: It makes utility tools of advertised resources and prompts, which our list has where they apply.
OPENCLAW_CLIENT = "openclaw-bundle-mcp"
RESTARTED = "The hub has restarted, and its servers with it. What they held in memory is gone."


class _Named(msgspec.Struct):
    name: str


class _Level(msgspec.Struct):
    level: str


class Hub(Session):
    name = HUB_NAME

    def __init__(
        self, link: Link, options: HubSession, pool: Pool, views: Views, saved: DefinitionStore
    ) -> None:
        super().__init__(link)
        self._options, self._pool, self._views, self._definitions = options, pool, views, saved
        self._client = SessionClient(self, self._resubscribe, self._pass_on_level)
        self._toolbox: Toolbox | None = None
        self._subscribing: asyncio.Task[None] | None = None
        self._closed = False
        self._channels: Channels | None = None
        self._bridge = Introduction()
        #: The view that the next reply in a chat offers to open.
        self._unoffered_view = ""

    @classmethod
    async def open(cls, pool: Pool, views: Views, options: HubSession, link: Link) -> "Hub":
        link.caller.require(Scope.CALL)
        definitions = await checked_definitions(pool, options, link.caller, lenient=link.resumed)
        hub = cls(link, options, pool, views, definitions)
        if options.HasField("channels"):
            # Claude Code takes channel messages only after a handshake.
            hub.offers_stateless = False
            hub._channels = Channels(hub, pool.context.peers, options.channels, link.opening)
            try:
                await hub._channels.opened()
            except BaseException:
                await hub.close()
                raise
        if hub.state.revision:
            hub._client.warn(RESTARTED)
            hub._client.notify("notifications/message", {"level": "warning", "data": RESTARTED})
            hub._client.servers_changed()
        return hub

    def capabilities(self) -> Json:
        experimental = self._bridge.capabilities.get("experimental")
        left_out = ("resources", "prompts") if self.state.client_name == OPENCLAW_CLIENT else ()
        offered = {name: value for name, value in CAPABILITIES.items() if name not in left_out}
        return offered | ({"experimental": experimental} if experimental else {})

    async def introduce(self, request: Request) -> None:
        """Starts no server, so the instructions are those of the catalogs that are cached."""
        if self._channels:
            said = await self._channels.request("initialize", request.message.params)
            self._bridge = decoded(said, Introduction, "the handshake")
            if self.state.initialized:  # It overtook the handshake, so the bridge ignored it.
                self._channels.notify("notifications/initialized", {})
        toolbox = await self._current()
        servers = [] if self._options.search else list(toolbox.servers.values())
        catalogs = await asyncio.gather(*(server.runtime.known() for server in servers))
        parts = [
            (f"# {server.rules.server_part}\n\n" if server.rules.prefixed else "") + c.instructions
            for server, c in zip(servers, catalogs, strict=True)
            if c and c.instructions
        ]
        self.instructions = "\n\n".join(filter(None, [self._bridge.instructions, *parts]))

    async def answer(self, request: Request) -> Json:
        method = request.message.method
        if method == "tools/call":
            return await self._client.serve(request, partial(self._call, request))
        if method in LISTINGS:
            return {LISTINGS[method].items: await self._list(method)}
        if method in forwarding.METHODS:
            work = partial(forwarding.METHODS[method], await self._current(), request.message)
            return await self._client.serve(request, work)
        if method == "logging/setLevel":
            return await self._set_log_level(request.message.params_as(_Level).level)
        return await super().answer(request)

    async def notified(self, message: Message) -> None:
        if message.method == "notifications/roots/list_changed":
            for server in self._toolbox.servers.values() if self._toolbox else ():
                if server.runtime.connection and "roots" in server.runtime.plan.abilities:
                    server.runtime.connection.channel.notify(message.method, {})
        elif self._channels:
            self._channels.notify(message.method, message.params, self.frame_number)

    async def subscriptions_changed(self) -> None:
        if not self._closed:
            await forwarding.subscribe(await self._current(), self.subscribed)

    def delivered(self, cursor: int) -> None:
        if self._channels:
            self._channels.delivered(cursor)

    async def close(self) -> None:
        self._closed = True
        if self._subscribing:
            self._subscribing.cancel()
        await super().close()
        await self._client.close()
        if self._toolbox:
            self._toolbox.close()
        if self._channels:
            await self._channels.close()

    async def _current(self) -> Toolbox:
        """Made at the first request, which says what the client can do."""
        if not self._toolbox:
            self._client.name = self.state.client_name
            self._toolbox = Toolbox(
                self._pool,
                self._definitions,
                self._options,
                self.caller,
                self._client,
                self.state.client_capabilities,
            )
        # A shared store is asked only at each tick, so that calls go on while it is away.
        if not (self._toolbox.loaded and self._pool.context.store.shared):
            await self._toolbox.refresh()
        return self._toolbox

    async def _list(self, method: str) -> list[Raw]:
        toolbox = await self._current()
        await toolbox.catch_up()
        if method != TOOLS.method:
            return await listing.list_items(toolbox, LISTINGS[method])
        if self._options.search:
            own = search.search_tools(s.rules.server_part for s in toolbox.servers.values())
        else:
            own = await listing.list_items(toolbox, TOOLS)
        bridged = await self._bridge_tools()
        if bridged and self._options.server:
            own = [raw for raw in own if msgspec.json.decode(raw, type=_Named).name not in bridged]
        return [*bridged.values(), *own]

    async def _bridge_tools(self) -> dict[str, Raw]:
        with suppress(ClawspanError):  # The servers' tools work without the bridge.
            if self._channels:
                return await self._channels.tools()
        return {}

    async def _call(self, request: Request, params: Json, listener: Listener) -> Json:
        name = request.message.part_as(params.get("name", b"null"), str)
        try:
            if self._channels and name in await self._bridge_tools():
                return await self._call_bridge(self._channels, request, name, params)
            toolbox = await self._current()
            if self._options.search and name == search.FIND:
                return await _find(toolbox, utilities.arguments_of(params, search.Find))
            if self._options.search and name == search.CALL:
                inner = utilities.arguments_of(params, search.Call)
                name, params = inner.name, params | {"arguments": inner.arguments}
            if request.repeated:
                with calls.audited(toolbox, name):
                    raise OutcomeUnknown(
                        "The hub restarted during this call, so the tool may or may not have run. "
                        "It was not run again; check before you repeat it."
                    )
            headers = None if self._options.search else request.message.headers
            outcome = await calls.call_tool(toolbox, name, params, listener, headers)
        except ClawspanError as error:
            if error.reason == calls.UNKNOWN_TOOL and not self._options.search:
                raise RpcError(jsonrpc.INVALID_PARAMS, error.message) from None
            return utilities.error_result(error.message)
        if outcome.tool.app_uri and (view := await self._views.open(toolbox, outcome, params)):
            self._unoffered_view = view
        return outcome.result

    async def _call_bridge(
        self, channels: Channels, request: Request, name: str, params: Json
    ) -> Json:
        view, sent = "", False
        if name == REPLY_TOOL:
            view, self._unoffered_view = self._unoffered_view, ""
        if view and (link := self._views.link_to(view)):
            action = {ACTION_KEY: {"label": "Open App", "url": link}}
            params = params | {"_meta": params.get("_meta", {}) | action}
        try:
            result = await channels.request(
                "tools/call", params, request.number, repeated=request.repeated
            )
            sent = not calls.reports_error(result)
            return result
        finally:
            if not sent:
                self._unoffered_view = self._unoffered_view or view

    async def _set_log_level(self, level: str) -> Json:
        if level not in LOG_LEVELS:
            raise RpcError(jsonrpc.INVALID_PARAMS, f"The level is one of {', '.join(LOG_LEVELS)}.")
        self._client.log_level = self.state.own["log_level"] = level
        self.checkpoint()
        await self._pass_on_level()
        return {}

    async def _pass_on_level(self) -> None:
        toolbox = await self._current()
        await forwarding.apply_wishes(toolbox, toolbox.servers.values())

    def _resubscribe(self) -> None:
        if self.subscribed():
            if self._subscribing:
                self._subscribing.cancel()
            self._subscribing = asyncio.create_task(self.subscriptions_changed())


async def _find(toolbox: Toolbox, wanted: search.Find) -> Json:
    offers = await listing.gather_offers(toolbox)
    tools = {name: tool for offer in offers.values() for name, tool in offer.tools.items()}
    names = search.ranked(tools, wanted.query)
    found = [tools[name].as_json("name", name) for name in names[: wanted.limit]]
    return utilities.data_result({"tools": found, "matches": len(names)})
