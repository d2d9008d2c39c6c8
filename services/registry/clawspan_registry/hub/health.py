"""When a failing server is left alone for a while."""

import math

from clawspan_common.errors import Unavailable
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import RpcError
from clawspan_registry.upstream.transport import SESSION_EXPIRED

MAX_FAILURES = 3
PAUSE_SECONDS = 60.0
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 5.0, 300.0

#: Errors that blame the request or ask something of the user, from a server that works.
_SOUND_CODES = (jsonrpc.INVALID_PARAMS, jsonrpc.METHOD_NOT_FOUND, jsonrpc.NO_RESOURCE, -32042)
#: The next request may well work, after a login, a new handshake or with other arguments.
_PASSING_REASONS = (SESSION_EXPIRED, "LOGIN_REQUIRED", "INVALID_ARGUMENT")
#: Our own store or oauth service is away, which says nothing about the server.
OUR_REASONS = (
    "STORE_UNAVAILABLE",
    "DISK_FULL",
    "NOT_REPLICATED",
    "SERVICE_UNREACHABLE",
    "DRAINING",
    "CANNOT_VERIFY",
)


class Breaker:
    """Pauses a server after several failed requests in a row."""

    def __init__(self) -> None:
        self._failures = 0
        self._last: Exception | None = None
        self._until = 0.0

    def check(self, now: float) -> None:
        if now < self._until:
            raise Unavailable(
                f"The server is paused for {math.ceil(self._until - now)} s more, after "
                f"{MAX_FAILURES} failures in a row. `clawspan doctor --probe` may say why.",
                reason="SERVER_PAUSED",
            )

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self, error: Exception, now: float) -> bool:
        """Whether this begins a pause. One crash that fails many requests counts once."""
        excused = getattr(error, "reason", "") in (*_PASSING_REASONS, *OUR_REASONS)
        if isinstance(error, RpcError) and error.code in _SOUND_CODES:
            self._failures = 0
        elif error is not self._last and not excused:
            self._failures, self._last = self._failures + 1, error
        if self._failures < MAX_FAILURES:
            return False
        self._failures, self._until = 0, now + PAUSE_SECONDS
        return True


def retry_delay(failed_starts: int) -> float:
    """How long after a failed start the hub tries again by itself."""
    return min(FIRST_RETRY_SECONDS * 2.0 ** min(failed_starts - 1, 16), LAST_RETRY_SECONDS)
