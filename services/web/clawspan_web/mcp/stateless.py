"""The HTTP rules of the era without a handshake, in which headers repeat parts of the body."""

import base64
from collections.abc import Callable, Iterable

import msgspec

from clawspan_common.mcp import jsonrpc, revisions
from clawspan_common.mcp.jsonrpc import Json, Message, RpcError

HEADER_MISMATCH = -32020
MISSING_CLIENT_CAPABILITY = -32021

#: The errors that this era sends with a status other than 200, whoever raised them.
ERROR_STATUSES = {
    HEADER_MISMATCH: 400,
    jsonrpc.METHOD_NOT_FOUND: 404,
    jsonrpc.UNSUPPORTED_PROTOCOL_VERSION: 400,
    MISSING_CLIENT_CAPABILITY: 400,
}
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


def require_served(revision: str) -> None:
    if revision not in revisions.STATELESS_REVISIONS:
        served = [*revisions.STATELESS_REVISIONS, *reversed(revisions.HANDSHAKE_REVISIONS)]
        data = {"supported": served, "requested": revision}
        raise RpcError(jsonrpc.UNSUPPORTED_PROTOCOL_VERSION, "Unsupported protocol version", data)


def capabilities_of(request: Message, header: Callable[[bytes], str]) -> bytes:
    """What the client can do, in one spelling. Raises if the headers disagree with the body."""
    meta = request.meta()
    able: Json | None = meta.get(revisions.CAPABILITIES_KEY)
    if revisions.VERSION_KEY not in meta or not isinstance(able, dict):
        keys = f"{revisions.VERSION_KEY} and {revisions.CAPABILITIES_KEY}"
        raise RpcError(jsonrpc.INVALID_PARAMS, f"Put {keys} in params._meta.")
    expected = {"MCP-Protocol-Version": meta[revisions.VERSION_KEY]}
    expected["Mcp-Method"] = request.method
    named = request.fields().get(_NAMED_BY[request.method]) if request.method in _NAMED_BY else None
    if named and (name := request.part_as(named, object)):
        expected["Mcp-Name"] = name
    for field, value in expected.items():
        if _unwrap(header(field.lower().encode())) != value:
            raise RpcError(HEADER_MISMATCH, f"The {field} header does not match the body.")
    return msgspec.json.encode(able, order="sorted")


def forwarded(request: Message, alias: str, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    """The request under the id `alias`, with the headers that only the hub can check."""
    mirrored: dict[str, str] = {}
    for raw_name, value in headers:
        if (name := raw_name.decode("latin-1")).startswith("mcp-param-"):
            if name in mirrored:
                raise RpcError(HEADER_MISMATCH, f"Send the {name} header only once.")
            mirrored[name] = value.decode("latin-1")
    frame = {"jsonrpc": "2.0", "id": alias, "method": request.method, "params": request.params}
    return jsonrpc.encode(frame | {"clawspan/headers": mirrored})


def _unwrap(value: str) -> str | None:
    """Text that a header cannot hold comes as `=?base64?…?=`."""
    if not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    try:
        return base64.b64decode(value[len("=?base64?") : -2], validate=True).decode()
    except ValueError:
        return None
