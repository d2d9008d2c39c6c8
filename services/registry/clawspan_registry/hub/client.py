"""The hub's client, as a running server's messages reach it."""

from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Json, RpcError

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")


class Client:
    """This one hears nothing and answers nothing, which suits a typed RPC."""

    #: What it calls itself, for the audit trail.
    name = ""
    #: One of LOG_LEVELS, or empty if it has not chosen.
    log_level = ""

    @property
    def session(self) -> object:
        return self

    def announce(self, method: str, uri: str = "") -> None:
        """A list has changed, or the resource `uri`."""

    def servers_changed(self) -> None:
        """Servers have come, gone or been edited."""

    def notify(self, method: str, params: Json) -> None: ...

    async def ask(self, method: str, params: object) -> object:
        raise RpcError(jsonrpc.METHOD_NOT_FOUND, f"This client does not offer {method}.")

    def warn(self, text: str, *, verbose: bool = False) -> None:
        """For the person at the client; with `verbose`, only if they have asked for more."""
