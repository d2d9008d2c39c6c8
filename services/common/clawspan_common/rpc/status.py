"""Our errors as a gRPC status with an `ErrorInfo`, and back."""

from typing import Any, NoReturn

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from clawspan_common.errors import BY_STATUS, ClawspanError, DeadlineExceeded, Unavailable
from clawspan_common.rpc.endpoints import Endpoint

DOMAIN = "clawspan"
#: A status travels in headers, which gRPC starts to refuse at 8 KiB. The message is in them twice,
#: once percent-encoded.
MAX_MESSAGE_BYTES = 1500


def _cut(text: str) -> str:
    data = text.encode(errors="replace")
    return data[:MAX_MESSAGE_BYTES].decode(errors="ignore") + "…" * (len(data) > MAX_MESSAGE_BYTES)


async def abort(context: grpc.aio.ServicerContext[Any, Any], error: ClawspanError) -> NoReturn:
    code, message = grpc.StatusCode[error.status], _cut(error.message)
    details = {name: _cut(value) for name, value in error.details.items()}
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(reason=error.reason, domain=DOMAIN, metadata=details)
    )
    await context.abort(code, message, [("grpc-status-details-bin", status.SerializeToString())])
    raise AssertionError("abort() does not return")


def error_of(failure: Any, endpoint: Endpoint) -> ClawspanError:
    """The error behind a failed call, blocking or asyncio."""
    kind = BY_STATUS.get(failure.code().name, ClawspanError)
    status = rpc_status.from_call(failure) if failure.trailing_metadata() else None
    info = error_details_pb2.ErrorInfo()
    if status and any(detail.Unpack(info) for detail in status.details) and info.domain == DOMAIN:
        error = kind(status.message, reason=info.reason)
        error.details.update(info.metadata)
        return error
    where = f"The {endpoint.service} service at {endpoint.address}"
    if kind is DeadlineExceeded:
        return kind(f"{where} did not answer in time. Try again.")
    # A stream that its server dropped ends with one of these.
    if failure.code().name in ("UNAVAILABLE", "CANCELLED", "INTERNAL", "UNKNOWN"):
        return Unavailable(
            f"{where} is not reachable ({failure.details()}). Check that it runs there.",
            reason="SERVICE_UNREACHABLE",
        )
    return kind(f"{where} refused the call: {failure.details()}")
