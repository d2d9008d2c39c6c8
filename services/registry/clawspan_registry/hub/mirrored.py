"""`Mcp-Param-*`: the arguments that a stateless HTTP client repeats in headers, for proxies."""

import msgspec

from clawspan_common.mcp.jsonrpc import Json, RpcError
from clawspan_registry.upstream.catalog import Item


def require_agreement(tool: Item, params: Json, headers: dict[str, str] | None) -> None:
    """A proxy may have acted on the headers, so a call that differs from them must not run."""
    if headers is None or b"x-mcp-header" not in bytes(tool.rest):
        return
    from mcp.shared.inbound import validate_mcp_param_headers  # Only such a tool costs the import.

    arguments = msgspec.json.decode(msgspec.json.encode(params.get("arguments")))
    if refusal := validate_mcp_param_headers(tool.fields().get("inputSchema"), arguments, headers):
        raise RpcError(refusal.code, f"The {refusal.message}.")
