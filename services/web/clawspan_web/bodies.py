"""Reading a request's body within a limit, and the HTTP status of each error."""

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from clawspan_common.errors import ClawspanError, LimitExceeded
from clawspan_web.guard import header

_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "ABORTED": 409,
    "TOO_LARGE": 413,
    "FAILED_PRECONDITION": 422,
    "RESOURCE_EXHAUSTED": 429,
    "UNKNOWN": 502,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}


def http_status(error: ClawspanError) -> int:
    return _STATUSES.get(error.reason) or _STATUSES.get(error.status, 500)


async def read_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    chunks, size = [], 0
    announced = int(header(scope, b"content-length") or 0)  # The parser has checked its form.
    while max(size, announced) <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size <= limit and not message.get("more_body"):
            return b"".join(chunks)
    raise LimitExceeded(f"The request is over {limit >> 10:,} KiB. Send less.", reason="TOO_LARGE")
