"""Carries what a server says or asks to the client of an MCP session."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from clawspan_common.mcp import jsonrpc, revisions
from clawspan_common.mcp.jsonrpc import Json, RequestId, RpcError
from clawspan_common.mcp.session import Request, Session, covering
from clawspan_registry.hub.client import LOG_LEVELS, Client
from clawspan_registry.hub.rounds import Round, Rounds
from clawspan_registry.upstream.channel import Listener

#: Keys of `_meta` that describe one hop. The next hop gets ours, or none.
_ENVELOPE = (
    revisions.VERSION_KEY,
    revisions.CAPABILITIES_KEY,
    revisions.CLIENT_INFO_KEY,
    revisions.LOG_LEVEL_KEY,
)
Work = Callable[[Json, Listener], Awaitable[Json]]


class SessionClient(Client):
    def __init__(
        self,
        session: Session,
        on_change: Callable[[], None],
        on_level: Callable[[], Awaitable[None]],
    ) -> None:
        self.mcp, self._on_change, self._on_level = session, on_change, on_level
        self.rounds = Rounds()
        self.log_level = session.state.own.get("log_level", "")
        self._calls: dict[Round, _Call] = {}
        self._owed: set[tuple[str, str]] = set()
        self._paying: asyncio.Task[None] | None = None

    async def serve(self, request: Request, work: Work) -> Json:
        """Run `work` with the request's params, of which only `_meta` is decoded."""
        params: Json = dict(request.message.fields())
        params.pop("_meta", None)
        meta = request.message.meta()
        if passed := {key: value for key, value in meta.items() if key not in _ENVELOPE}:
            params["_meta"] = passed
        call = _Call(self, request.id, meta)
        if not self.mcp.stateless:
            return await work(params, call)
        if call.log_level and call.log_level not in self._levels_asked():
            self.log_level = call.log_level
            await self._on_level()
        if "requestState" in params and (current := self.rounds.resumed(request.message)):
            if earlier := self._calls.get(current):
                earlier.follow(request.id, meta)
        else:
            current = call.round = Round(work(params, call))
            self._calls[current] = call
            current.task.add_done_callback(partial(self._forget, current))
        return await self.rounds.outcome(current)

    def announce(self, method: str, uri: str = "") -> None:
        """A client that has fallen behind hears of each change once, when it has caught up."""
        if not self.mcp.outlet.full:
            self.mcp.announce(method, uri)
        elif not uri or (uri := covering(self.mcp.subscribed(), uri)):
            self._owed.add((method, uri))
            self._paying = self._paying or asyncio.create_task(self._announce_owed())

    def servers_changed(self) -> None:
        for method in revisions.LIST_CHANGES:
            self.announce(method)
        self._on_change()

    def notify(self, method: str, params: Json) -> None:
        if not self.mcp.stateless:
            self.say(method, params, None, self.log_level)

    def say(self, method: str, params: Json, about: RequestId | None, level: str) -> None:
        """A client that has fallen behind loses remarks, so that it costs bounded memory."""
        unwanted = level and params.get("level") in LOG_LEVELS[: LOG_LEVELS.index(level)]
        if not unwanted and not self.mcp.outlet.full:
            self.mcp.notify(method, params, about)

    async def ask(self, method: str, params: object, about: RequestId | None = None) -> object:
        if method.partition("/")[0] not in self.mcp.state.client_capabilities:
            return await super().ask(method, params)
        if self.mcp.stateless:
            if not self.rounds.open:
                raise RpcError(jsonrpc.INVALID_REQUEST, "This client can be asked only in a call.")
            return await self.rounds.open[-1].ask(method, params)
        await self.mcp.outlet.room()
        reply = await self.mcp.ask(method, params, about)
        if error := reply.error:
            raise RpcError(error.code, error.message, error.data)
        return reply.result

    def warn(self, text: str, *, verbose: bool = False) -> None:
        self.mcp.outlet.notice(text, verbose=verbose)

    async def close(self) -> None:
        if self._paying:
            self._paying.cancel()
        await self.rounds.close()

    async def _announce_owed(self) -> None:
        await self.mcp.outlet.room()
        owed, self._owed, self._paying = self._owed, set(), None
        for method, uri in sorted(owed):
            self.mcp.announce(method, uri)

    def _levels_asked(self) -> tuple[str, ...]:
        return LOG_LEVELS[LOG_LEVELS.index(self.log_level) :] if self.log_level else ()

    def _forget(self, ended: Round, _: object) -> None:
        del self._calls[ended]


class _Call:
    """One request of the client, as the server's progress, logs and questions find it."""

    __slots__ = ("_id", "_token", "log_level", "round", "session")

    def __init__(self, client: SessionClient, request_id: RequestId, meta: Json) -> None:
        self.session = client
        self.round: Round | None = None
        self.follow(request_id, meta)

    def follow(self, request_id: RequestId, meta: Json) -> None:
        """In the stateless era, each retry of a call has its own id, token and log level."""
        self._id, self._token = request_id, meta.get("progressToken")
        level = meta.get(revisions.LOG_LEVEL_KEY)
        self.log_level: str = level if level and level in LOG_LEVELS else ""

    def notify(self, method: str, params: Json) -> None:
        if not self.round:
            self.session.say(method, params, self._id, self.session.log_level)
        elif self.round not in self.session.rounds.open:
            return
        elif method == "notifications/progress":
            if self._token is not None:
                self.session.say(method, params | {"progressToken": self._token}, self._id, "")
        elif method == "notifications/message" and self.log_level:
            self.session.say(method, params, self._id, self.log_level)

    async def ask(self, method: str, params: object) -> object:
        able = method.partition("/")[0] in self.session.mcp.state.client_capabilities
        if self.round and able:
            return await self.round.ask(method, params)
        return await self.session.ask(method, params, self._id)
