"""What a Gateway's `mcp.servers` should become, and the `config.patch` that gets it there."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from clawspan_registry.definitions import hub_entries
from clawspan_registry.definitions.definition import OURS, Definition, Entry
from clawspan_registry.definitions.masking import OPENCLAW_MASK
from clawspan_registry.definitions.schema import OURS_VERSION
from clawspan_registry.definitions.snapshot import Snapshot, secret_names
from clawspan_registry.logins.target import is_per_requester

PUBLISHED_BY = "publishedBy"
#: Makes the hub entry for a definition, or returns None if the Gateway cannot reach the hub.
Front = Callable[[Definition], Entry | None]


@dataclass
class Plan:
    #: By server: its new entry, or None to remove it.
    changes: dict[str, Entry | None] = field(default_factory=dict)
    #: The servers that the Gateway reaches through the hub, changed or not.
    behind_hub: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def make_plan(
    snapshot: Snapshot,
    theirs: Mapping[str, Any],
    publisher: str,
    sent: Mapping[str, str],
    front: Front,
) -> Plan:
    """`sent` has the digest of each entry as last published, since secrets cannot be read back."""
    plan = Plan()
    ours = {name for name, entry in theirs.items() if _publisher_of(entry) == publisher}
    for name, definition in snapshot.servers.items():
        if name in theirs and name not in ours:
            plan.notes.append(
                f'"{name}" is left alone: the Gateway has an entry of its own by that name.'
            )
        elif entry := _entry(definition, front, plan):
            entry |= {OURS: {"version": OURS_VERSION, PUBLISHED_BY: publisher}}
            if sent.get(name) != digest(entry) or not _agrees(theirs.get(name), entry):
                plan.changes[name] = entry
    plan.changes |= dict.fromkeys(sorted(ours - snapshot.servers.keys()))
    return plan


def _entry(definition: Definition, front: Front, plan: Plan) -> Entry | None:
    """None leaves whatever the Gateway has."""
    name = definition.name
    if definition.issues:
        why = "its entry is broken. See `clawspan doctor`"
    elif is_per_requester(definition) and secret_names(definition):
        why = "it has both a login per requester and a named secret"
    elif is_per_requester(definition) or not hub_entries.needs_our_secrets(definition):
        # OpenClaw keeps a login for each chat sender. Behind one hub entry, all would share one.
        return {key: value for key, value in definition.entry.items() if value is not None}
    elif entry := front(definition):
        plan.behind_hub.append(name)
        return entry | hub_entries.mirrored(definition.entry)
    else:
        why = "it needs the hub. Say where this Gateway reaches that, with `clawspan publish --hub`"
    plan.notes.append(f'"{name}" is not published: {why}.')
    return None


def digest(entry: Entry) -> str:
    return hashlib.sha256(json.dumps(entry, sort_keys=True).encode()).hexdigest()


def _publisher_of(entry: Any) -> object:
    ours = entry.get(OURS) if isinstance(entry, dict) else None
    return ours.get(PUBLISHED_BY) if isinstance(ours, dict) else None


def _agrees(theirs: Any, ours: Any) -> bool:
    """As far as can be seen: the Gateway masks secrets, and expands references."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs.keys() == ours.keys() and all(_agrees(theirs[k], ours[k]) for k in ours)
    if isinstance(theirs, list) and isinstance(ours, list):
        return len(theirs) == len(ours) and all(map(_agrees, theirs, ours))
    return theirs in (ours, OPENCLAW_MASK) or (isinstance(ours, str) and "${" in ours)


def merge_patch(old: Any, new: Any) -> Any:
    """What turns `old` into `new`. Every value is sent, since a masked one may differ."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return dict.fromkeys(old) | {
        key: merge_patch(old.get(key), value) for key, value in new.items()
    }


def list_paths(value: Any, path: str) -> Iterator[str]:
    """A patch may shrink or remove only the lists that it names."""
    if isinstance(value, list):
        yield path
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from list_paths(item, f"{path}.{key}")
