"""Publishing to a Gateway that reads the very file that holds the definitions.

It has them already, but for those that need the hub. We edit the file ourselves, which the Gateway
notices, since its own `config.patch` would drop the user's comments.
"""

from collections.abc import Container

from clawspan_common.hub_route import local_route
from clawspan_registry.definitions import hub_entries
from clawspan_registry.definitions.definition import Definition, Entry
from clawspan_registry.definitions.snapshot import Snapshot, references_of, secret_names
from clawspan_registry.logins.target import is_per_requester


def local_front(definition: Definition, snapshot: Snapshot) -> Entry:
    """The hub entry for a Gateway on this machine."""
    route = local_route(snapshot.host.origin, own_config=bool(snapshot.config))
    return hub_entries.forwarding(
        hub_entries.hub_entry(route, definition.name), references_of(definition)
    )


def present_front(snapshot: Snapshot, name: str) -> Entry | None:
    return hub_entries.front_of(snapshot.config["mcp"]["servers"][name])


def changed_fronts(snapshot: Snapshot, left: Container[str] = ()) -> dict[str, Entry | None]:
    wanted = {
        name: local_front(definition, snapshot) if _needs_front(definition) else None
        for name, definition in snapshot.servers.items()
        if not definition.issues and name not in left
    }
    return {name: front for name, front in wanted.items() if front != present_front(snapshot, name)}


def _needs_front(definition: Definition) -> bool:
    """An auth profile is this OpenClaw's own, so it needs no help with that."""
    if is_per_requester(definition):
        return False
    ours = definition.uses_oauth and "authProfileId" not in definition.oauth
    return ours or bool(secret_names(definition))
