"""The clients of one running server, and which of them each of its messages is for."""

from collections.abc import Callable, Iterable

from clawspan_common.mcp import jsonrpc, revisions
from clawspan_common.mcp.jsonrpc import Json, Message, RpcError
from clawspan_registry.hub.client import LOG_LEVELS, Client
from clawspan_registry.upstream.channel import Host, Listener
from clawspan_registry.upstream.connection import Connection

#: All that a server may ask of a client or tell it. The rest could pass for the hub's own words,
#: such as a chat message or a verdict on a permission.
QUESTIONS = ("sampling/createMessage", "elicitation/create", "roots/list")
REMARKS = ("notifications/message", "notifications/elicitation/complete")


class Audience(Host):
    def __init__(
        self,
        shared: bool,
        list_changed: Callable[[str], None],
        lost: Callable[[], None],
        unanswered: Callable[[], None],
    ) -> None:
        self._shared = shared
        self._list_changed, self._lost, self._unanswered = list_changed, lost, unanswered
        #: Each with the resources that it has subscribed to.
        self.clients: dict[Client, frozenset[str]] = {}
        #: Whether a client has been given a list without this server.
        self.missed = False

    def subscriptions(self) -> frozenset[str]:
        return frozenset().union(*self.clients.values())

    async def tell(self, connection: Connection) -> None:
        """Ask the server for as much as any client wants."""
        if levels := [client.log_level for client in self.clients if client.log_level]:
            await connection.set_log_level(min(levels, key=LOG_LEVELS.index))
        await connection.subscribe(self.subscriptions())

    def announce(self, methods: Iterable[str]) -> None:
        for method in sorted(methods):
            for client in self.clients:
                client.announce(method)

    def warn(self, text: str, *, verbose: bool = False) -> None:
        for client in self.clients:
            client.warn(text, verbose=verbose)

    def notified(self, message: Message, callers: list[Listener]) -> None:
        if message.method in revisions.LIST_CHANGES:
            self._list_changed(message.method)
        elif message.method == revisions.RESOURCE_UPDATED:
            uri = str(message.params_as(Json).get("uri", ""))
            for client in self.clients if uri else ():
                client.announce(message.method, uri)
        elif message.method in REMARKS and (addressee := self._addressee(callers)):
            addressee.notify(message.method, message.params_as(Json))

    async def asked(self, method: str, params: object, callers: list[Listener]) -> object:
        if method not in QUESTIONS:
            return await super().asked(method, params, callers)
        try:
            if addressee := self._addressee(callers):
                return await addressee.ask(method, params)
            raise RpcError(jsonrpc.INVALID_REQUEST, "It is not clear which client is meant.")
        except RpcError:
            self._unanswered()
            raise

    def lost(self) -> None:
        self._lost()

    def _addressee(self, callers: list[Listener]) -> Listener | None:
        """Nobody rather than the wrong one: a shared server may speak of another's call."""
        if callers:
            return callers[-1] if all(c.session is callers[0].session for c in callers) else None
        return None if self._shared else next(iter(self.clients), None)
