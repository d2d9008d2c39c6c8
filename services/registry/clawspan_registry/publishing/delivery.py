"""Publishing to a Gateway with a config of its own, through `config.patch`."""

import json
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

from clawspan.v1.registry_clients_pb2 import HubRoute
from clawspan_common.errors import Conflict, InvalidArgument, PermissionDenied
from clawspan_common.hub_route import web_route
from clawspan_common.openclaw.references import map_strings
from clawspan_common.redaction import MASK
from clawspan_common.settings import PREFIX
from clawspan_registry.definitions import hub_entries
from clawspan_registry.definitions.definition import Entry
from clawspan_registry.publishing.ledger import Ledger
from clawspan_registry.publishing.plan import Plan, digest, list_paths, merge_patch
from clawspan_registry.publishing.tokens import GatewayTokens

#: Stands for an entry's token until the plan is carried out. It agrees with whatever is there.
TOKEN = "${token}"
#: Sends a merge patch, with the lists that it may shrink.
Send = Callable[[str, list[str]], Awaitable[object]]


def remote_route(address: str) -> HubRoute:
    """From the web service's origin, or the registry's `HOST:PORT`."""
    if "://" in address:
        return web_route(address)
    if not all(part.rpartition(":")[2].isdecimal() and ":" in part for part in address.split(",")):
        raise InvalidArgument(
            "The hub's address is a web origin, https://HOST, or the registry's HOST:PORT."
        )
    return HubRoute(command="clawspan", env={f"{PREFIX}REGISTRY": address, f"{PREFIX}TOKEN": TOKEN})


def host_of(address: str) -> str:
    return urlsplit(address if "://" in address else f"//{address.split(',')[0]}").hostname or ""


def remote_front(address: str, server: str) -> Entry:
    return hub_entries.hub_entry(remote_route(address), server, token=TOKEN)


def what_its_host_needs(address: str) -> str:
    if "://" in address:
        return f"Its host needs nothing installed, and must be able to reach {address}."
    return (
        f"Its host needs `clawspan` on the Gateway's PATH, and must be able to reach {address} "
        "and trust its certificate."
    )


def with_token(entry: Entry, token: str = MASK) -> Entry:
    return dict(map_strings(entry, lambda text: text.replace(TOKEN, token)))


def needs_token(plan: Plan, name: str) -> bool:
    return name in plan.behind_hub and TOKEN in json.dumps(plan.changes[name])


async def deliver(
    plan: Plan, theirs: dict[str, Any], ledger: Ledger, tokens: GatewayTokens, send: Send
) -> None:
    """Apply `plan` in one patch, and bring `ledger` up to date."""
    minted: dict[str, str] = {}
    patch = {}
    for name, entry in plan.changes.items():
        if entry and needs_token(plan, name):
            minted[name], token = await tokens.create(name)
            entry = with_token(entry, token)
        patch[name] = merge_patch(theirs.get(name), entry)
    lists = [path for name in patch for path in list_paths(theirs.get(name), f"mcp.servers.{name}")]
    try:
        await send(json.dumps({"mcp": {"servers": patch}}), lists)
    except (Conflict, InvalidArgument, PermissionDenied):
        # After any other failure the Gateway may hold them. The next run sweeps them up if not.
        await tokens.revoke(set(minted.values()))
        raise
    for name, entry in plan.changes.items():
        ledger.digests.pop(name, None)
        ledger.tokens.pop(name, None)
        if entry:
            ledger.digests[name] = digest(entry)
    ledger.tokens |= minted
