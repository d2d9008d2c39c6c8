"""Our errors as a gRPC status with an `ErrorInfo`, and back."""

from typing import Any, NoReturn
from urllib.parse import quote

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from clawspan_common.errors import BY_STATUS, ClawspanError, DeadlineExceeded, Unavailable, rebuilt
from clawspan_common.rpc.endpoints import Endpoint

DOMAIN = "clawspan"
#: A status travels in headers, which gRPC starts to refuse at 8 KiB. The message is in them twice,
#: once percent-encoded, and the details get the rest.
MAX_STATUS_BYTES = 7500
MAX_MESSAGE_BYTES = 1400


def _cut(text: str) -> str:
    data = text.encode(errors="replace")
    return data[:MAX_MESSAGE_BYTES].decode(errors="ignore") + "…" * (len(data) > MAX_MESSAGE_BYTES)


def _fitting(details: dict[str, str], message: str) -> dict[str, str]:
    """Programs read details, so one that is too large is left out, not cut."""
    room, kept = MAX_STATUS_BYTES - len(message.encode()) - len(quote(message, " ")), {}
    for name, value in sorted(details.items(), key=lambda item: len(item[1])):
        data = value.encode(errors="replace")
        if (room := room - len(name) - len(data) - 8) >= 0:
            kept[name] = data.decode()
    return kept


async def abort(context: grpc.aio.ServicerContext[Any, Any], error: ClawspanError) -> NoReturn:
    code, message = grpc.StatusCode[error.status], _cut(error.message)
    details = _fitting(error.details, message)
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(reason=error.reason, domain=DOMAIN, metadata=details)
    )
    await context.abort(code, message, (("grpc-status-details-bin", status.SerializeToString()),))
    raise AssertionError("abort() does not return")


def error_of(failure: Any, endpoint: Endpoint) -> ClawspanError:
    """The error behind a failed call, blocking or asyncio."""
    status = rpc_status.from_call(failure) if failure.trailing_metadata() else None
    info = error_details_pb2.ErrorInfo()
    if status and any(detail.Unpack(info) for detail in status.details) and info.domain == DOMAIN:
        return rebuilt(failure.code().name, status.message, info.reason, info.metadata)
    kind = BY_STATUS.get(failure.code().name, ClawspanError)
    where = f"The {endpoint.service} service at {endpoint.address}"
    if kind is DeadlineExceeded:
        return kind(f"{where} did not answer in time. Try again.")
    # A stream that its server dropped ends with one of these.
    if failure.code().name in ("UNAVAILABLE", "CANCELLED", "INTERNAL", "UNKNOWN"):
        tls = "" if endpoint.local else ", and that the CLAWSPAN_TLS_* settings suit it"
        cause = str(failure.details()).rpartition("last error: ")[2]
        return Unavailable(
            f"{where} is not reachable ({cause}). Check that it runs there{tls}.",
            reason="SERVICE_UNREACHABLE",
        )
    return kind(f"{where} refused the call: {failure.details()}")
