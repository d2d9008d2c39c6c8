"""JSON-RPC frames. Payloads stay raw bytes until somebody needs what is in them."""

from typing import Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Raw, UnsetType

from clawspan_common.surrogates import without_half_pairs

Json = dict[str, Any]
#: An object whose values are still raw. Routing needs no more, so a frame is read only once.
Fields = dict[str, Raw]
RequestId = int | str
Shape = TypeVar("Shape")

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
NO_RESOURCE = -32002
UNSUPPORTED_PROTOCOL_VERSION = -32022

encode = msgspec.json.Encoder().encode


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data


class Failure(msgspec.Struct, omit_defaults=True):
    code: int
    message: str
    data: Any = None


_Meta: Any = Json | None


class Message(msgspec.Struct):
    """A request has `method` and `id`, a notification only `method`, a response no `method`."""

    jsonrpc: Literal["2.0"]
    id: RequestId | UnsetType | None = UNSET
    method: str = ""
    #: MCP allows only objects. Anything else stays raw, so that its refusal can name the request.
    params: Fields | Raw | None = {}
    result: Fields | Raw | UnsetType | None = UNSET
    error: Failure | None = None
    #: The web service adds a stateless call's `Mcp-Param-*` headers.
    headers: dict[str, str] | None = msgspec.field(name="clawspan/headers", default=None)

    def require_content(self) -> None:
        if not (self.method or self.error) and self.result is UNSET:
            raise RpcError(INVALID_REQUEST, "A message needs a method, result or error.")

    def fields(self) -> Fields:
        """The params."""
        return self.params if isinstance(self.params, dict) else self.params_as(Fields)

    def meta(self) -> Json:
        return self.part_as(self.fields().get("_meta", b"null"), _Meta) or {}

    def params_as(self, shape: type[Shape]) -> Shape:
        return self.part_as(encode(self.params), shape)

    def part_as(self, part: Raw | bytes, shape: type[Shape]) -> Shape:
        """Decode a piece of the params without another pass over all of them."""
        try:
            return msgspec.json.decode(part, type=shape)
        except (ValueError, RecursionError) as error:
            raise RpcError(INVALID_PARAMS, f"Invalid params for {self.method}: {error}") from None


class Cancelled(msgspec.Struct, rename="camel"):
    request_id: RequestId


class _Usual(Message):
    params: Fields | None = {}
    result: Fields | UnsetType | None = UNSET


class _Odd(Message):
    params: Raw = Raw(b"{}")
    result: Raw | UnsetType = UNSET


_decode_usual, _decode_odd = msgspec.json.Decoder(_Usual).decode, msgspec.json.Decoder(_Odd).decode


def _decode(frame: bytes) -> Message:
    try:
        return _decode_usual(frame)
    except ValueError:
        return _decode_odd(frame)


def one_line(document: bytes) -> bytes:
    """A tab means what a line break does in JSON: space between tokens, an error in a string."""
    if b"\n" in document or b"\r" in document:
        return document.replace(b"\n", b"\t").replace(b"\r", b"\t")
    return document


def parse(frame: bytes) -> Message:
    """What it returns holds no line break, so any part of it can go into a one-line frame."""
    frame = one_line(frame)
    try:
        try:
            return _decode(frame)
        except msgspec.DecodeError:
            return _decode(without_half_pairs(frame))
    except msgspec.ValidationError as error:
        raise RpcError(INVALID_REQUEST, f"Not a JSON-RPC 2.0 message: {error}") from None
    except (ValueError, RecursionError) as error:
        raise RpcError(PARSE_ERROR, f"Not valid JSON: {error}") from None


def request(request_id: RequestId, method: str, params: object) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})


def notification(method: str, params: object) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


def success(request_id: RequestId, result: object) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "result": result})


def failure(request_id: RequestId | None, error: RpcError) -> bytes:
    body = Failure(error.code, error.message, error.data)
    return encode({"jsonrpc": "2.0", "id": request_id, "error": body})
