"""Protocol 4 without I/O: its frames, the `connect` request, and what a refusal means."""

import re
import sys
from enum import Enum, auto
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from clawspan_bridge.gateway.device import Device
from clawspan_common import VERSION
from clawspan_common.errors import (
    ClawspanError,
    FailedPrecondition,
    InvalidArgument,
    PermissionDenied,
    Unavailable,
)
from clawspan_common.mcp.jsonrpc import Json
from clawspan_common.surrogates import without_half_pairs

PROTOCOL = 4
SCOPES = ("operator.read", "operator.write", "operator.approvals")
ADMIN_SCOPES = (*SCOPES, "operator.admin")
#: What JSON of an unforeseen form raises in the code that reads it.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Refusal(msgspec.Struct, rename="camel"):
    code: str = ""
    message: str = ""
    details: Any = None
    retryable: bool = False
    retry_after_ms: float = 0

    def detail(self, name: str) -> str:
        return str(self.details.get(name) or "") if isinstance(self.details, dict) else ""


class Frame(msgspec.Struct):
    type: str
    id: str = ""
    ok: bool = False
    error: Refusal | None = None
    event: str = ""
    seq: int | None = None
    payload: Raw = Raw(b"null")


_decode = msgspec.json.Decoder(Frame).decode
_RESPONSE_HEAD = re.compile(rb'\{"type":"res","id":"(\d+)"')


def parse_frame(data: bytes) -> Frame:
    """The Gateway cuts previews between UTF-16 units, and half an emoji is not valid text."""
    return _decode(without_half_pairs(data) if b"\\ud" in data else data)


def stand_in(data: bytes) -> Frame:
    """For an unreadable frame: an answer fails its call, an event leaves a hole in `seq`."""
    head = _RESPONSE_HEAD.match(data)
    refusal = Refusal("UNREADABLE", "its answer is malformed, or nested too deeply")
    return Frame("res", head[1].decode() if head else "", error=refusal)


def connect_params(
    device: Device, token: str, password: str, scopes: tuple[str, ...], challenge: Json
) -> Json:
    client = {"id": "cli", "mode": "cli", "version": VERSION, "platform": sys.platform}
    params: Json = {
        "minProtocol": PROTOCOL,
        "maxProtocol": PROTOCOL,
        "role": "operator",
        "caps": ["approvals"],
        "scopes": scopes,
        "auth": {key: value for key, value in (("token", token), ("password", password)) if value},
        "client": client | {"displayName": "clawspan"},
    }
    return params | {"device": device.proof(params, challenge["nonce"], challenge["ts"])}


class State(Enum):
    CONNECTING = auto()
    CONNECTED = auto()
    UNREACHABLE = auto()
    PAIRING_NEEDED = auto()
    #: Trying again with the same credential would only get us locked out.
    REFUSED = auto()


class Setback(NamedTuple):
    """Why there is no connection."""

    state: State
    message: str
    #: The least time to wait before the next attempt, in seconds.
    pause: float = 0.0

    def error(self) -> ClawspanError:
        kind = Unavailable if self.state is State.UNREACHABLE else FailedPrecondition
        return kind(self.message, reason=f"GATEWAY_{self.state.name}")


def handshake_setback(refusal: Refusal, url: str) -> Setback:
    code, pause = refusal.detail("code"), refusal.retry_after_ms / 1000
    gateway = f"The Gateway at {url}"
    if code == "PAIRING_REQUIRED":
        command = f"openclaw devices approve {refusal.detail('requestId')}"
        return Setback(
            State.PAIRING_NEEDED,
            f"{gateway} needs pairing: run `{command}` on its host. clawspan then connects.",
        )
    if code == "AUTH_RATE_LIMITED":
        text = f"{gateway} has locked us out for {pause:.0f} s after too many wrong secrets."
        return Setback(State.REFUSED, f"{text} Check the token or password, then wait.", pause)
    if code.startswith("AUTH_"):
        cause = (
            "needs a token or password" if "MISSING" in code else "refused the token or password"
        )
        return Setback(
            State.REFUSED,
            f"{gateway} {cause} ({code}). Give the one in its gateway.auth, "
            "with --token-file or --password-file.",
        )
    if code == "PROTOCOL_MISMATCH":
        theirs = refusal.detail("expectedProtocol")
        text = f"{gateway} speaks protocol {theirs} and clawspan {PROTOCOL}. Upgrade the older one."
        return Setback(State.UNREACHABLE, text, 30)
    if refusal.code == "UNAVAILABLE":
        return Setback(State.UNREACHABLE, f"{gateway} is not ready: {refusal.message}.", pause)
    return Setback(State.UNREACHABLE, f"{gateway} turned us away: {refusal.message}.", 5)


def call_error(method: str, refusal: Refusal) -> ClawspanError:
    """`details["gateway_code"]` marks an error as the Gateway's own answer."""
    marks = {"retryable": refusal.retryable, "partial": refusal.detail("partialDelivery")}
    kinds = {"INVALID_REQUEST": InvalidArgument, "FORBIDDEN": PermissionDenied}
    return kinds.get(refusal.code, FailedPrecondition)(
        f"The Gateway refused {method}: {refusal.message}",
        reason=refusal.detail("reason") or refusal.detail("code") or "GATEWAY_ERROR",
        gateway_code=refusal.code,
        **{name: "true" for name, given in marks.items() if given},
    )
