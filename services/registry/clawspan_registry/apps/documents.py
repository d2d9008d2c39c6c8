"""Fetches an App's HTML from its server, and refuses what is not an App."""

import base64
from typing import NamedTuple

import msgspec

from clawspan_common.errors import FailedPrecondition, LimitExceeded
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Json, RpcError
from clawspan_common.mcp.revisions import APP_MIME_TYPE
from clawspan_registry.hub.forwarding import forward
from clawspan_registry.hub.toolbox import Server
from clawspan_registry.upstream.catalog import RESOURCES
from clawspan_registry.upstream.channel import decoded

MAX_HTML_BYTES = 2 << 20


class Document(NamedTuple):
    html: bytes
    #: The resource's `_meta.ui`, as JSON.
    ui: bytes


class _Content(msgspec.Struct, rename="camel"):
    uri: str = ""
    mime_type: str = ""
    text: str | None = None
    blob: str = ""
    meta: Json = msgspec.field(name="_meta", default_factory=dict)


class _Contents(msgspec.Struct):
    contents: list[_Content]


async def fetch_document(server: Server, uri: str) -> Document:
    try:
        result = await forward(server, "resources/read", {"uri": uri}, None)
    except RpcError as error:
        raise FailedPrecondition(f"{server.name} refuses {uri}: {error.message}") from None
    contents = decoded(result, _Contents, "resources/read").contents
    content = next((c for c in contents if c.mime_type == APP_MIME_TYPE and c.uri == uri), None)
    if not content:
        raise FailedPrecondition(f"{uri} of {server.name} is not of type {APP_MIME_TYPE}.")
    try:
        html = base64.b64decode(content.blob) if content.text is None else content.text.encode()
    except ValueError:
        raise FailedPrecondition(f"The blob of {uri} is not base64.") from None
    if len(html) > MAX_HTML_BYTES:
        raise LimitExceeded(f"{uri} of {server.name} is over {MAX_HTML_BYTES >> 20} MiB.")
    listed = (r for r in (await server.offer()).catalog.of(RESOURCES) if r.key == uri)
    metas = (content.meta, *(resource.fields().get("_meta") for resource in listed))
    settings = (meta.get("ui") for meta in metas if isinstance(meta, dict))
    return Document(html, jsonrpc.encode(next((ui for ui in settings if isinstance(ui, dict)), {})))
