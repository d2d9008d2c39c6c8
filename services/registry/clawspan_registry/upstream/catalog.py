"""What a server offers, read through all pages of its listings."""

import asyncio
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from clawspan_common.errors import ClawspanError, FailedPrecondition, LimitExceeded
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Json, RpcError
from clawspan_registry.upstream import schemas
from clawspan_registry.upstream.channel import decoded
from clawspan_registry.upstream.connection import Connection, offers

MAX_PAGES = 1024
MAX_ITEMS = 16_384
MAX_LISTING_BYTES = 32 << 20

#: The tools that stand for a capability, for clients that know nothing but tools.
UTILITIES = {
    "resources": ("resources_list", "resources_read"),
    "prompts": ("prompts_list", "prompts_get"),
}


class Listing(NamedTuple):
    method: str
    #: The key of the items in a result, and the key that identifies an item.
    items: str
    identity: str
    capability: str


TOOLS = Listing("tools/list", "tools", "name", "tools")
PROMPTS = Listing("prompts/list", "prompts", "name", "prompts")
RESOURCES = Listing("resources/list", "resources", "uri", "resources")
TEMPLATES = Listing("resources/templates/list", "resourceTemplates", "uriTemplate", "resources")
LISTINGS = {listing.method: listing for listing in (TOOLS, PROMPTS, RESOURCES, TEMPLATES)}


class Item(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A tool, prompt, resource or template."""

    #: Its name or URI.
    key: str
    #: Its other fields, as a JSON object.
    rest: Raw
    annotated: bool = False
    for_model: bool = True
    for_app: bool = True
    app_uri: str = ""

    def as_json(self, identity: str, key: str) -> Raw:
        rest = bytes(self.rest)[1:]
        comma = b"," if len(rest) > 1 else b""
        return Raw(b'{"%b":%b%b%b' % (identity.encode(), jsonrpc.encode(key), comma, rest))

    def fields(self) -> Json:
        return msgspec.json.decode(self.rest, type=Json)


class Catalog(msgspec.Struct, frozen=True):
    capabilities: Json
    instructions: str
    #: By the method that lists them.
    items: dict[str, list[Item]]
    warnings: list[str]

    def of(self, listing: Listing) -> list[Item]:
        return self.items.get(listing.method, [])

    def changes_since(self, before: "Catalog | None") -> set[str]:
        """The notifications that a client who knew `before` is due."""
        return {
            f"notifications/{listing.capability}/list_changed"
            for listing in LISTINGS.values()
            if self.of(listing) != (before.of(listing) if before else [])
        }

    def utilities(self) -> list[str]:
        offered = (names for key, names in UTILITIES.items() if offers(self.capabilities, key))
        return [name for names in offered for name in names]


async def read_catalog(connection: Connection, *extras: Listing) -> Catalog:
    """The tools, and those `extras` that the server offers. Only the tools must not fail."""

    async def optional(listing: Listing) -> list[Item]:
        try:
            return await read_listing(connection, listing)
        except ClawspanError as error:
            connection.channel.warn(error.message)
            return []

    wanted = [listing for listing in extras if connection.offers(listing.capability)]
    tools, *others = await asyncio.gather(read_listing(connection, TOOLS), *map(optional, wanted))
    items = {TOOLS.method: tools} | {a.method: b for a, b in zip(wanted, others, strict=True)}
    if connection.stateless:
        connection.schemas = {tool.key: tool.fields()["inputSchema"] for tool in tools}
    warnings = list(connection.channel.warnings)
    return Catalog(connection.capabilities, connection.instructions, items, warnings)


async def read_listing(connection: Connection, listing: Listing) -> list[Item]:
    items: dict[str, Item] = {}
    try:
        found = await _read_pages(connection, listing)
    except RpcError as error:
        if error.code == jsonrpc.METHOD_NOT_FOUND or not connection.offers(listing.capability):
            return []
        said = connection.launch.scrub(error.message)[:400]
        raise FailedPrecondition(f"The server refused {listing.method}: {said}") from None
    for raw in found:
        item, oddity = _item(raw, listing)
        if item and items.setdefault(item.key, item) is not item:
            oddity = f"{item.key[:80]!r} is listed twice"
        if oddity:
            connection.channel.warn(f"In {listing.method}, {oddity}.")
    return list(items.values())


async def _read_pages(connection: Connection, listing: Listing) -> list[Raw]:
    found: list[Raw] = []
    cursors: list[object] = []
    size = 0
    while True:
        page = await connection.request(listing.method, {"cursor": cursors[-1]} if cursors else {})
        found += decoded(page.get(listing.items, b"[]"), _Page, listing.method) or []
        size += sum(len(key) + len(value) for key, value in page.items())
        if len(found) > MAX_ITEMS or size > MAX_LISTING_BYTES or len(cursors) >= MAX_PAGES:
            raise LimitExceeded(
                f"Its {listing.method} has over {MAX_ITEMS} items, {MAX_PAGES} pages or "
                f"{MAX_LISTING_BYTES >> 20} MiB. Have the server offer less."
            )
        cursor = decoded(page.get("nextCursor", b"null"), object, listing.method)
        if cursor in cursors:
            connection.channel.warn(f"The pages of {listing.method} run in a loop.")
        if cursor is None or cursor in cursors:
            return found
        cursors.append(cursor)


_Page: Any = list[Raw] | None


def _item(raw: Raw, listing: Listing) -> tuple[Item | None, str]:
    """The item, and what was odd about it."""
    try:
        fields = msgspec.json.decode(raw, type=Json)
        key = fields.pop(listing.identity, None)
        if not isinstance(key, str) or not key.strip():
            return None, f"an item has no {listing.identity}, so it is left out"
        if listing is TOOLS:
            return _tool(key, fields)
    except (ValueError, RecursionError):
        return None, "an item cannot be read, so it is left out"
    if listing.identity != "name" and not isinstance(fields.get("name"), str):
        fields["name"] = key
    present = {name: value for name, value in fields.items() if value is not None}
    return Item(key, Raw(jsonrpc.encode(schemas.sound_fields(present)))), ""


def _tool(name: str, fields: Json) -> tuple[Item, str]:
    sound = schemas.mended(fields)
    meta = sound.get("_meta", {})
    ui = meta["ui"] if isinstance(meta.get("ui"), dict) else {}
    audience = ui["visibility"] if isinstance(ui.get("visibility"), list) else ["model", "app"]
    uri = ui.get("resourceUri") or meta.get("ui/resourceUri")
    item = Item(
        name,
        Raw(jsonrpc.encode(sound)),
        annotated=any(hint in sound.get("annotations", ()) for hint in schemas.HINTS),
        for_model="model" in audience,
        for_app="app" in audience,
        app_uri=uri if isinstance(uri, str) and uri.startswith("ui://") else "",
    )
    odd = [key for key in sorted({*fields, *sound}) if fields.get(key) != sound.get(key)]
    return item, f"the tool {name[:80]!r} has an odd {' and '.join(odd)}" if odd else ""
