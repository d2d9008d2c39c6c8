"""Frames, refusals, and one client's connection."""

import time
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from websockets.asyncio.server import ServerConnection, broadcast

Json = dict[str, Any]
Name = Annotated[str, msgspec.Meta(min_length=1)]
Count = Annotated[int, msgspec.Meta(ge=1)]
Offset = Annotated[int, msgspec.Meta(ge=0)]

READ, WRITE, ADMIN = "operator.read", "operator.write", "operator.admin"
APPROVALS, PAIRING = "operator.approvals", "operator.pairing"
MAX_PAYLOAD = 25 << 20
MAX_BUFFERED = 50 << 20


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Params(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    """As on the Gateway, an unknown key or a `null` is refused."""


class Refusal(Exception):
    """A request's error. `extra` holds its other fields, such as `details`."""

    def __init__(self, message: str, code: str = "INVALID_REQUEST", **extra: object) -> None:
        super().__init__(message)
        self.error = {"code": code, "message": message, **extra}


def parse(method: str, params: object, shape: type[Params]) -> Any:
    try:
        return msgspec.convert(params, shape)
    except msgspec.ValidationError as error:
        raise Refusal(f"invalid {method} params: {error}") from None


@dataclass(eq=False)
class Link:
    """A connection. Writes never wait, so events reach every client in the order they happen."""

    socket: ServerConnection
    name: str = ""
    device: str | None = None
    scopes: list[str] = field(default_factory=list)
    caps: list[str] = field(default_factory=list)
    follows_all: bool = False
    #: The sessions that it follows one by one, and whether with their approvals.
    follows: dict[str, bool] = field(default_factory=dict)
    #: The request being handled, for a method that answers a second time.
    request_id: str = ""
    seq: int = 0
    events_to_lose: int = 0
    silent: bool = False

    def may(self, scope: str) -> bool:
        return not {scope, ADMIN, WRITE if scope == READ else scope}.isdisjoint(self.scopes)

    def answer(self, request_id: str, outcome: object) -> None:
        ok = not isinstance(outcome, Refusal)
        body = {"error": outcome.error} if isinstance(outcome, Refusal) else {"payload": outcome}
        self.write({"type": "res", "id": request_id, "ok": ok, **body})

    def event(self, name: str, payload: object) -> None:
        self.seq += 1
        if self.events_to_lose:
            self.events_to_lose -= 1
        else:
            self.write({"type": "event", "event": name, "payload": payload, "seq": self.seq})

    def write(self, frame: Json) -> None:
        if self.silent or self.socket.transport.is_closing():
            return
        if self.socket.transport.get_write_buffer_size() > MAX_BUFFERED:
            self.drop()
        else:
            broadcast([self.socket], msgspec.json.encode(frame), text=True)

    def drop(self) -> None:
        """End the connection without a close frame."""
        self.socket.transport.abort()
