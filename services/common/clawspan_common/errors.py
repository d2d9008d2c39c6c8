"""Every failure that a caller can act on, each paired with its gRPC status.

A message names the cause and the next step, and never holds a secret. `rpc.status` carries these
errors across gRPC, so a caller catches the same class in-process and remotely.
"""

from collections.abc import Mapping
from typing import ClassVar


class ClawspanError(Exception):
    """`reason` is a stable UPPER_SNAKE word for programs; `details` are its parameters."""

    status: ClassVar[str] = "INTERNAL"

    def __init__(self, message: str, *, reason: str = "", **details: str) -> None:
        super().__init__(message)
        self.message = message
        self.reason = reason or self.status
        self.details = details


class InvalidArgument(ClawspanError):
    """The request is wrong whatever the state of the system."""

    status = "INVALID_ARGUMENT"


class NotFound(ClawspanError):
    status = "NOT_FOUND"


class AlreadyExists(ClawspanError):
    status = "ALREADY_EXISTS"


class Conflict(ClawspanError):
    """Someone else changed it first: read again, then decide."""

    status = "ABORTED"


class FailedPrecondition(ClawspanError):
    """A person has to mend something before a retry can work."""

    status = "FAILED_PRECONDITION"


class Unauthenticated(ClawspanError):
    status = "UNAUTHENTICATED"


class PermissionDenied(ClawspanError):
    status = "PERMISSION_DENIED"


class LimitExceeded(ClawspanError):
    status = "RESOURCE_EXHAUSTED"


class Unavailable(ClawspanError):
    """A part is away; the same call may work later."""

    status = "UNAVAILABLE"


class DeadlineExceeded(ClawspanError):
    status = "DEADLINE_EXCEEDED"


class OutcomeUnknown(ClawspanError):
    """The action may or may not have happened, so it is not repeated."""

    status = "UNKNOWN"


class DataLoss(ClawspanError):
    status = "DATA_LOSS"


BY_STATUS: dict[str, type[ClawspanError]] = {
    kind.status: kind for kind in ClawspanError.__subclasses__()
}


def rebuilt(status: str, message: str, reason: str, details: Mapping[str, str]) -> ClawspanError:
    """An error that another process raised."""
    error = BY_STATUS.get(status, ClawspanError)(message, reason=reason)
    error.details.update(details)
    return error
