"""Lists across servers, and which server a resource belongs to."""

import asyncio
from contextlib import suppress
from functools import partial

from msgspec import Raw

from clawspan_common.errors import ClawspanError
from clawspan_registry.hub.offer import Offer
from clawspan_registry.hub.toolbox import Server, Toolbox
from clawspan_registry.upstream.catalog import RESOURCES, TEMPLATES, Listing, read_listing
from clawspan_registry.upstream.connection import offers

#: A list goes out without the servers that are still starting once none has come up for this
#: long, since clients give up after 10 s. They are told of the change when those are ready.
PATIENCE_SECONDS = 8.0


async def gather_offers(toolbox: Toolbox) -> dict[Server, Offer]:
    """Of each server that works. With `hub NAME`, that server's failure is the request's."""
    servers = list(toolbox.servers.values())
    if toolbox.options.server:
        if why := toolbox.why_left_out(toolbox.options.server):
            raise why
        return {server: await server.offer() for server in servers}
    unsettled = [s for s in servers if not (s.runtime.settled or s.runtime.overdue)]
    tasks = {asyncio.create_task(_describe(server)): server for server in unsettled}
    waiting = set(tasks)
    try:
        while waiting:
            done, waiting = await asyncio.wait(
                waiting, timeout=PATIENCE_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if not done:
                break
    finally:
        for task in waiting:
            task.cancel()
    for task in waiting:
        tasks[task].runtime.overdue = True
    for server in servers:
        server.runtime.audience.missed = not server.runtime.catalog
    return {s: s.offer_of(s.runtime.catalog) for s in servers if s.runtime.catalog}


async def list_items(toolbox: Toolbox, listing: Listing) -> list[Raw]:
    found = await gather_offers(toolbox)
    if listing.capability != "resources":
        return [item for offer in found.values() for item in offer.listed(listing)]
    merged: dict[str, Raw] = {}
    permitted = [(s, offer) for s, offer in found.items() if s.rules.permits(listing.method)]
    for items in await asyncio.gather(*(_resources(*pair, listing) for pair in permitted)):
        merged |= {uri: item for uri, item in items.items() if uri not in merged}
    return list(merged.values())


async def owners_of(toolbox: Toolbox, uri: str) -> list[Server]:
    """The servers to ask for a resource, in turn. URIs are not renamed, as results hold them."""
    able = {
        server: offer.catalog
        for server, offer in (await gather_offers(toolbox)).items()
        if offers(offer.catalog.capabilities, "resources")
        and server.rules.permits("resources/read")
    }
    for server, catalog in able.items():
        if any(item.key == uri for item in (*catalog.of(RESOURCES), *catalog.of(TEMPLATES))):
            return [server]
    stems = [
        (len(stem), server)
        for server, catalog in able.items()
        for template in catalog.of(TEMPLATES)
        if uri.startswith(stem := template.key.partition("{")[0])
    ]
    if stems:
        return list(dict.fromkeys(server for _, server in sorted(stems, key=lambda s: -s[0])))
    # It can only have come from a result, most likely the latest.
    used = [server for server in able if server.runtime.last_used or len(able) == 1]
    return sorted(used, key=lambda server: -server.runtime.last_used)


async def _describe(server: Server) -> None:
    with suppress(ClawspanError):  # The runtime has told the client why.
        await server.runtime.described()


async def _resources(server: Server, offer: Offer, listing: Listing) -> dict[str, Raw]:
    """A server that is in use is asked, since few report each new resource."""
    items = offer.catalog.of(listing)
    if server.runtime.in_use and offers(offer.catalog.capabilities, "resources"):
        with suppress(ClawspanError, TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                items = await server.runtime.run(partial(read_listing, listing=listing))
    return {item.key: item.as_json(listing.identity, item.key) for item in items}
