"""One client's MCP session, in either era: the handshake, requests in flight, subscriptions.

The bridge and the hub subclass `Session`. The SDK's server would do this job too, but it rebuilds
every frame as a model and cannot be resumed in another process; docs/architecture.md has the cost.
"""

import asyncio
import logging
import os
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET

from clawspan.v1.session_pb2 import Open
from clawspan_common import VERSION
from clawspan_common.errors import ClawspanError, InvalidArgument
from clawspan_common.mcp import jsonrpc, revisions
from clawspan_common.mcp.jsonrpc import Json, Message, RequestId, RpcError
from clawspan_common.mcp.outlet import Outlet
from clawspan_common.mcp.revisions import HANDSHAKE_REVISIONS, STATELESS_REVISIONS
from clawspan_common.rpc.access import Caller
from clawspan_common.rpc.endpoints import MAX_FRAME_BYTES

log = logging.getLogger(__name__)

MAX_IN_FLIGHT = 1024
MAX_SUBSCRIPTIONS = 10_000
#: Of results that a client has not read. Past it, only small ones are kept for it.
MAX_BACKLOG_BYTES = 4 * MAX_FRAME_BYTES
SMALL_BYTES = 16 << 10


class Link(NamedTuple):
    """What ties a session to its client."""

    opening: Open
    caller: Caller
    outlet: Outlet

    @property
    def resumed(self) -> bool:
        """Whether an earlier stream carried this session."""
        return bool(self.opening.state)


class Request(NamedTuple):
    id: RequestId
    message: Message
    #: With the session's id, this names the request across reconnects.
    number: int
    #: An earlier attach may have carried it out already.
    repeated: bool


class State(msgspec.Struct, omit_defaults=True):
    """All that a session must know to go on after a reconnect. The client keeps it for us."""

    revision: str = ""
    client_capabilities: Json = {}
    #: What the client calls itself.
    client_name: str = ""
    initialized: bool = False
    subscribed: set[str] = set()
    #: For the subclass.
    own: Json = {}


class _Initialize(msgspec.Struct, rename="camel"):
    protocol_version: str
    capabilities: Json = {}
    client_info: Any = None


class _Uri(msgspec.Struct):
    uri: str


class _Filter(msgspec.Struct, rename="camel", omit_defaults=True):
    tools_list_changed: bool = False
    prompts_list_changed: bool = False
    resources_list_changed: bool = False
    resource_subscriptions: list[str] = []


class _Listen(msgspec.Struct):
    notifications: _Filter


class Session:
    name = "clawspan"
    instructions = ""
    #: False refuses `server/discover`, so that a client falls back to `initialize`.
    offers_stateless = True

    def __init__(self, link: Link) -> None:
        self.id, self.caller, self.outlet = link.opening.session_id, link.caller, link.outlet
        try:
            self.state = msgspec.json.decode(link.opening.state or b"{}", type=State)
        except ValueError:
            raise InvalidArgument(
                "The session's state is not ours. Start the client anew."
            ) from None
        #: Of the latest frame, which in `notified` is the notification's own.
        self.frame_number = 0
        self._running: dict[RequestId, asyncio.Task[None]] = {}
        self._listeners: dict[RequestId, Json] = {}
        self._asked: dict[RequestId, asyncio.Future[Message]] = {}

    # For subclasses to fill in

    def capabilities(self) -> Json:
        raise NotImplementedError

    async def introduce(self, request: Request) -> None:
        """Runs before `capabilities` and `instructions` are read for a client."""

    async def answer(self, request: Request) -> Json:
        """The result of a request. It is cancelled when the client cancels or leaves."""
        raise RpcError(jsonrpc.METHOD_NOT_FOUND, f"Method not found: {request.message.method}")

    async def notified(self, message: Message) -> None:
        """A notification from the client. Later frames wait for this to return."""

    async def subscriptions_changed(self) -> None:
        """`subscribed()` has changed."""

    def delivered(self, cursor: int) -> None:
        """The client has what was pushed up to `cursor`."""

    async def close(self) -> None:
        running = list(self._running.values())
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    # For subclasses to call

    @property
    def stateless(self) -> bool:
        return self.state.revision in STATELESS_REVISIONS

    def checkpoint(self) -> None:
        self.outlet.checkpoint(jsonrpc.encode(self.state))

    def notify(self, method: str, params: object, about: RequestId | None = None) -> None:
        self.outlet.send(jsonrpc.notification(method, params), about)

    def subscribed(self) -> set[str]:
        """The resources whose updates the client has asked for, in either era."""
        wishes = (wanted.get("resourceSubscriptions", ()) for wanted in self._listeners.values())
        return self.state.subscribed.union(*wishes)

    def announce(self, method: str, uri: str = "") -> None:
        """Tell the client of a changed list, or of the updated resource `uri`, if it wants that."""
        params: Json = {"uri": uri} if uri else {}
        if self.state.initialized and (not uri or covering(self.state.subscribed, uri)):
            self.notify(method, params)
        flag = revisions.LIST_CHANGES.get(method, "")
        for listener, wanted in self._listeners.items():
            if flag in wanted or covering(wanted.get("resourceSubscriptions", ()), uri):
                self._tell(listener, method, params)

    async def ask(self, method: str, params: object, about: RequestId | None = None) -> Message:
        """Send the client a request and await its response. Only the handshake era allows it."""
        request_id = os.urandom(8).hex()  # Unlike a counter, it cannot repeat after a reconnect.
        reply = self._asked[request_id] = asyncio.Future[Message]()
        self.outlet.send(jsonrpc.request(request_id, method, params), about)
        try:
            return await reply
        except asyncio.CancelledError:
            self.notify("notifications/cancelled", {"requestId": request_id}, about)
            raise
        finally:
            del self._asked[request_id]

    # For the transport

    async def receive(self, frame: bytes, number: int, *, repeated: bool = False) -> None:
        request_id, self.frame_number = None, number
        try:
            message = jsonrpc.parse(frame)
            if not message.method:
                self._take_response(message)
            elif message.id is UNSET:
                await self._take_notification(message)
            else:
                request_id = message.id
                if len(self._running) >= MAX_IN_FLIGHT:
                    await asyncio.sleep(0)  # A burst is no backlog: let the quick ones finish.
                self._start(message, number, repeated)
                return
        except RpcError as error:
            self.outlet.send(jsonrpc.failure(request_id, error), request_id)
        self.outlet.settle(number)

    async def finish(self, grace: float) -> None:
        """Give the requests in flight `grace` seconds to be answered."""
        if running := [task for key, task in self._running.items() if key not in self._listeners]:
            await asyncio.wait(running, timeout=grace)

    def _take_response(self, message: Message) -> None:
        message.require_content()
        reply = self._asked.get(message.id) if isinstance(message.id, str) else None
        if reply and not reply.done():
            reply.set_result(message)

    async def _take_notification(self, message: Message) -> None:
        try:
            if message.method == "notifications/cancelled":
                if task := self._running.get(message.params_as(jsonrpc.Cancelled).request_id):
                    task.cancel()
                return
            if message.method == "notifications/initialized":
                self.state.initialized = self.state.revision in HANDSHAKE_REVISIONS
                self.checkpoint()
            await self.notified(message)
        except RpcError as error:  # A notification is never answered.
            self.outlet.notice(error.message, verbose=True)

    def _start(self, message: Message, number: int, repeated: bool) -> None:
        request_id = message.id
        if request_id is None or request_id is UNSET or request_id in self._running:
            raise RpcError(jsonrpc.INVALID_REQUEST, "A request needs an id that is not in use.")
        if len(self._running) >= MAX_IN_FLIGHT:
            raise RpcError(
                jsonrpc.INVALID_REQUEST,
                f"{MAX_IN_FLIGHT} requests are in flight. Wait for an answer, or cancel some.",
            )
        self._admit(message)
        task = asyncio.create_task(self._reply(Request(request_id, message, number, repeated)))
        self._running[request_id] = task

        def forget(_: object) -> None:
            if task.cancelled():
                del self._running[request_id]
                self.outlet.settle(number)

        task.add_done_callback(forget)

    def _admit(self, message: Message) -> None:
        """The first request fixes the era; later ones must keep to it."""
        if message.method == "initialize" and not self.stateless:
            asked = message.params_as(_Initialize)
            known = asked.protocol_version in HANDSHAKE_REVISIONS
            self.state.revision = asked.protocol_version if known else HANDSHAKE_REVISIONS[-1]
            self.state.client_capabilities = asked.capabilities
            self.state.client_name = _name_in(asked.client_info)
            self.checkpoint()
        elif self.state.revision not in HANDSHAKE_REVISIONS and message.method != "ping":
            self._admit_stateless(message)

    def _admit_stateless(self, message: Message) -> None:
        if not self.offers_stateless:
            probing = message.method == "server/discover"
            code = jsonrpc.METHOD_NOT_FOUND if probing else jsonrpc.INVALID_REQUEST
            raise RpcError(code, "This server starts with `initialize`.")
        meta = message.meta()
        revision, able = meta.get(revisions.VERSION_KEY), meta.get(revisions.CAPABILITIES_KEY)
        complete = isinstance(revision, str) and isinstance(able, dict)
        if not complete and message.method != "initialize":
            raise RpcError(
                jsonrpc.INVALID_PARAMS,
                f"Start with `initialize`, or put {revisions.VERSION_KEY} and "
                f"{revisions.CAPABILITIES_KEY} in params._meta.",
            )
        if revision not in STATELESS_REVISIONS:
            raise RpcError(
                jsonrpc.UNSUPPORTED_PROTOCOL_VERSION,
                "Unsupported protocol version",
                {"supported": STATELESS_REVISIONS, "requested": revision or ""},
            )
        if (revision, able) != (self.state.revision, self.state.client_capabilities):
            self.state.revision, self.state.client_capabilities = revision, able or {}
            self.state.client_name = _name_in(meta.get(revisions.CLIENT_INFO_KEY))
            self.checkpoint()

    async def _reply(self, request: Request) -> None:
        method = request.message.method
        try:
            result = await self._dispatch(request)
            if self.stateless:
                result = revisions.stateless_result(method, result, self._info())
            frame = jsonrpc.success(request.id, result)
            self._check_room(len(frame))
        except Exception as error:
            refusal = as_rpc_error(error, method)
            if self.stateless and refusal.code == jsonrpc.NO_RESOURCE:  # That era has retired it.
                refusal = RpcError(jsonrpc.INVALID_PARAMS, refusal.message, refusal.data)
            frame = jsonrpc.failure(request.id, refusal)
        del self._running[request.id]
        self.outlet.send(frame, request.id)
        self.outlet.settle(request.number)

    def _check_room(self, size: int) -> None:
        if size > MAX_FRAME_BYTES:
            raise ClawspanError(f"The result is over {MAX_FRAME_BYTES >> 20} MiB. Ask for less.")
        if size > SMALL_BYTES and self.outlet.backlog + size > MAX_BACKLOG_BYTES:
            raise ClawspanError(
                "The request was carried out, but its result was dropped: the client has left "
                f"{MAX_BACKLOG_BYTES >> 20} MiB unread. Make fewer large requests at once."
            )

    async def _dispatch(self, request: Request) -> Json:
        match request.message.method, self.stateless:
            case "initialize", False:
                opening = {"protocolVersion": self.state.revision, "serverInfo": self._info()}
                return opening | await self._introduction(request)
            case "server/discover", True:
                return {"supportedVersions": STATELESS_REVISIONS} | await self._introduction(
                    request
                )
            case "ping", False:
                return {}
            case "resources/subscribe" | "resources/unsubscribe", False:
                return await self._subscribe(request.message)
            case "subscriptions/listen", True:
                await self._listen(request)
        return await self.answer(request)

    def _info(self) -> Json:
        return {"name": self.name, "version": VERSION}

    async def _introduction(self, request: Request) -> Json:
        await self.introduce(request)
        told = {"instructions": self.instructions} if self.instructions else {}
        return {"capabilities": self.capabilities(), **told}

    async def _subscribe(self, message: Message) -> Json:
        uri = message.params_as(_Uri).uri
        if message.method == "resources/unsubscribe":
            self.state.subscribed.discard(uri)
        elif len(self.state.subscribed) < MAX_SUBSCRIPTIONS:
            self.state.subscribed.add(uri)
        else:
            raise RpcError(jsonrpc.INVALID_PARAMS, f"At most {MAX_SUBSCRIPTIONS} subscriptions.")
        self.checkpoint()
        await self.subscriptions_changed()
        return {}

    async def _listen(self, request: Request) -> None:
        """Never returns: a listener lasts until its request is cancelled."""
        wanted: Any = msgspec.to_builtins(request.message.params_as(_Listen).notifications)
        self._listeners[request.id] = wanted
        try:
            if not request.repeated:
                accepted = {"notifications": wanted}
                self._tell(request.id, "notifications/subscriptions/acknowledged", accepted)
            await self.subscriptions_changed()
            if request.repeated:  # Nobody listened for it between the two streams.
                for uri in wanted.get("resourceSubscriptions", ()):
                    self._tell(request.id, revisions.RESOURCE_UPDATED, {"uri": uri})
                for method, flag in revisions.LIST_CHANGES.items():
                    if flag in wanted:
                        self._tell(request.id, method, {})
            await asyncio.Future()
        finally:
            del self._listeners[request.id]
            await self.subscriptions_changed()

    def _tell(self, listener: RequestId, method: str, params: Json) -> None:
        self.notify(method, params | {"_meta": {revisions.SUBSCRIPTION_KEY: listener}}, listener)


def covering(subscriptions: Collection[str], uri: str) -> str:
    """The subscription to `uri`, or to what it is a part of, such as its folder. Empty if none."""
    if not uri or uri in subscriptions:
        return uri
    starts = (whole for whole in subscriptions if uri.startswith(whole))
    return next((whole for whole in starts if whole.endswith("/") or uri[len(whole)] in "/?#"), "")


def _name_in(client_info: object) -> str:
    return str(client_info.get("name", ""))[:64] if isinstance(client_info, dict) else ""


def as_rpc_error(error: Exception, method: str) -> RpcError:
    if isinstance(error, RpcError):
        return error
    if isinstance(error, ClawspanError):
        code = jsonrpc.INVALID_PARAMS if type(error) is InvalidArgument else jsonrpc.INTERNAL_ERROR
        return RpcError(code, error.message, {"reason": error.reason})
    log.error("%s failed", method, exc_info=error)
    return RpcError(jsonrpc.INTERNAL_ERROR, f"{method} failed. `clawspan logs` has the details.")
