"""An MCP session with one server, in whichever era and over whichever transport it speaks."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from msgspec import Raw

from clawspan_common import VERSION
from clawspan_common.errors import ClawspanError, DeadlineExceeded, FailedPrecondition
from clawspan_common.mcp import revisions
from clawspan_common.mcp.jsonrpc import Fields, Json, RpcError
from clawspan_common.mcp.revisions import HANDSHAKE_REVISIONS, STATELESS_REVISIONS
from clawspan_registry.upstream.channel import Channel, Host, Listener, decoded
from clawspan_registry.upstream.launch import Launch
from clawspan_registry.upstream.transport import NotSse, Transport
from clawspan_registry.upstream.turns import turn

CLIENT_INFO = {"name": "clawspan", "version": VERSION}
VERSION_HEADER = "mcp-protocol-version"
#: How often a server of the stateless era may ask for input within one request.
MAX_ROUNDS = 32
#: The least time between two requests for such a server's changes.
RELISTEN_SECONDS = 5.0


class _Introduction(msgspec.Struct, rename="camel"):
    protocol_version: str = ""
    capabilities: Json | None = None
    instructions: str | None = None
    server_info: Json | None = None


class _Question(msgspec.Struct):
    method: str
    params: Json = {}


class _Round(msgspec.Struct, rename="camel"):
    input_requests: dict[str, _Question] | None = None
    request_state: str | None = None


class Connection:
    def __init__(self, launch: Launch, abilities: Json, host: Host) -> None:
        """`abilities` are the capabilities that we declare as a client."""
        self.launch, self._abilities = launch, abilities
        self.channel = Channel(launch, host)
        self.capabilities: Json = {}
        self.instructions = self.server_name = ""
        self.stateless = False
        #: Each tool's input schema, from which the stateless era derives HTTP headers.
        self.schemas: Mapping[str, Json] = {}
        self._log_level = ""
        self._subscribed: frozenset[str] = frozenset()
        self._listening: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Call `close` afterwards, even if this fails."""
        limit = self.launch.connect_timeout
        self.channel.transport = self._transport(self.launch.definition.transport)
        try:
            async with turn(self.channel.transport.processor_time), asyncio.timeout(limit):
                await self._open_transport()
                await self._shake_hands()
        except TimeoutError:
            raise DeadlineExceeded(
                f"The server did not finish its handshake in {limit:g} s. Check that it speaks "
                f"MCP, or raise `connectionTimeoutMs`.{self.channel.transport.last_words()}"
            ) from None

    async def request(self, method: str, params: Json, listener: Listener | None = None) -> Fields:
        """The result, or the server's `RpcError`. `params["_meta"]`, if there, is a dict."""
        if not self.stateless:
            return await self.channel.request(method, params, self.launch.request_timeout, listener)
        resumption: Json = {}
        for _ in range(MAX_ROUNDS):
            result = await self._request_stateless(method, params | resumption, listener)
            if decoded(result.get("resultType", b'"complete"'), str, method) != "input_required":
                return result
            state = decoded(result, _Round, method)
            callers = [listener] if listener else []
            answers = {
                key: await self.channel.host.asked(question.method, question.params, callers)
                for key, question in (state.input_requests or {}).items()
            }
            resumption = {"inputResponses": answers} if answers else {}
            if state.request_state is not None:
                resumption["requestState"] = state.request_state
        raise FailedPrecondition(f"The server asked for input over {MAX_ROUNDS} times in a row.")

    def offers(self, capability: str, feature: str = "") -> bool:
        return offers(self.capabilities, capability, feature)

    async def set_log_level(self, level: str) -> None:
        if level != self._log_level and self.offers("logging"):
            self._log_level = level
            if not self.stateless:
                await self._wish("logging/setLevel", {"level": level})

    async def subscribe(self, uris: frozenset[str]) -> None:
        """Make `uris` the resources whose updates the server reports."""
        if uris == self._subscribed or not self.offers("resources", "subscribe"):
            return
        before, self._subscribed = self._subscribed, uris
        if self.stateless:
            self._listen()
            return
        for uri in uris ^ before:
            await self._wish(f"resources/{'' if uri in uris else 'un'}subscribe", {"uri": uri})

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
        if hasattr(self.channel, "transport"):
            await self.channel.close()

    async def _wish(self, method: str, params: Json) -> None:
        """A server that refuses only says less."""
        with suppress(RpcError):
            await self.request(method, params)

    def _transport(self, kind: str) -> Transport:
        if kind == "stdio":
            from clawspan_registry.upstream.stdio import StdioTransport

            return StdioTransport(self.launch, self.channel)
        from clawspan_registry.upstream.streams import SseTransport, StreamableTransport

        return (SseTransport if kind == "sse" else StreamableTransport)(self.launch, self.channel)

    async def _open_transport(self) -> None:
        try:
            await self.channel.transport.open()
        except NotSse:
            if not self.launch.definition.transport_guessed:
                raise
            await self.channel.transport.close()
            self.channel.transport = self._transport("streamable-http")

    async def _shake_hands(self) -> None:
        """The handshake goes first: nearly every server takes it, and some hang on a probe."""
        opening = {
            "protocolVersion": HANDSHAKE_REVISIONS[-1],
            "capabilities": self._abilities,
            "clientInfo": CLIENT_INFO,
        }
        try:
            result = await self.channel.request("initialize", opening, 0)
        except RpcError as refusal:
            await self._discover(refusal)
            return
        revision = self._take_introduction(result).protocol_version
        if revision not in HANDSHAKE_REVISIONS:
            self.channel.warn(f"It speaks the unknown MCP revision {revision[:40]!r}.")
        self.channel.headers = {VERSION_HEADER: revision} if revision else {}
        self.channel.notify("notifications/initialized", {})
        await self.channel.transport.settle()
        self.channel.transport.listen(self.channel.headers)

    async def _discover(self, refusal: RpcError) -> None:
        try:
            self._take_introduction(await self._request_stateless("server/discover", {}))
        except (RpcError, ClawspanError):
            raise FailedPrecondition(
                f"The server refused the handshake: {self.launch.scrub(refusal.message)[:400]}"
            ) from None
        self.stateless = True
        self._listen()

    def _take_introduction(self, result: Fields) -> _Introduction:
        said = decoded(result, _Introduction, "the handshake")
        self.capabilities, self.instructions = said.capabilities or {}, said.instructions or ""
        self.server_name = str((said.server_info or {}).get("name", ""))
        return said

    async def _request_stateless(
        self, method: str, params: Json, listener: Listener | None = None
    ) -> Fields:
        envelope: Json = {
            revisions.VERSION_KEY: STATELESS_REVISIONS[-1],
            revisions.CAPABILITIES_KEY: self._abilities,
            revisions.CLIENT_INFO_KEY: CLIENT_INFO,
        }
        if self._log_level:
            envelope[revisions.LOG_LEVEL_KEY] = self._log_level
        params = params | {"_meta": params.get("_meta", {}) | envelope}
        over_http = self.channel.transport.kind != "stdio"
        headers = _routing_headers(method, params, self.schemas) if over_http else None
        timeout = 0 if method == "subscriptions/listen" else self.launch.request_timeout
        return await self.channel.request(method, params, timeout, listener, headers)

    def _listen(self) -> None:
        """In the stateless era, changes are reported only on a request that stays open."""

        async def listen() -> None:
            wanted: Json = dict.fromkeys(revisions.LIST_CHANGES.values(), True)
            wanted["resourceSubscriptions"] = sorted(self._subscribed)
            with suppress(RpcError):  # Only a refusal is final: proxies and restarts end streams.
                while not self.channel.error:
                    due = asyncio.get_running_loop().time() + RELISTEN_SECONDS
                    with suppress(ClawspanError):
                        await self._request_stateless(
                            "subscriptions/listen", {"notifications": wanted}
                        )
                    await asyncio.sleep(max(due - asyncio.get_running_loop().time(), 0))

        if self._listening:
            self._listening.cancel()
        self._listening = asyncio.create_task(listen())


def offers(capabilities: Json, capability: str, feature: str = "") -> bool:
    found = capabilities.get(capability)
    return isinstance(found, dict) and bool(not feature or found.get(feature))


def _routing_headers(method: str, params: Json, schemas: Mapping[str, Json]) -> dict[str, str]:
    """Only a server that refuses the handshake gets here, so only it costs the SDK's import."""
    from mcp.shared import inbound

    headers = {VERSION_HEADER: STATELESS_REVISIONS[-1], inbound.MCP_METHOD_HEADER: method}
    name = params.get(inbound.NAME_BEARING_METHODS.get(method, ""))
    if isinstance(name, Raw):
        name = msgspec.json.decode(name)
    if isinstance(name, str):
        headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
        if method == "tools/call" and name in schemas:
            mirrored = inbound.x_mcp_header_map(schemas[name])
            if mirrored and "arguments" in params:
                arguments = msgspec.json.decode(msgspec.json.encode(params["arguments"]))
                headers |= inbound.mcp_param_headers(mirrored, arguments)
    return headers
