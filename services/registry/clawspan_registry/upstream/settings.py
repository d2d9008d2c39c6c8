"""The keys of `mcp` beside `servers`. An invalid one counts as unset; `doctor` reports it."""

import math
from typing import Any

from clawspan_common.openclaw import references
from clawspan_registry.definitions.schema import settings_issues
from clawspan_registry.definitions.snapshot import Snapshot

DEFAULT_IDLE_MS = 600_000


def apps_settings(snapshot: Snapshot) -> dict[str, Any]:
    return dict(_setting(snapshot, "apps", {}))


def apps_enabled(snapshot: Snapshot) -> bool:
    return bool(apps_settings(snapshot).get("enabled"))


def idle_seconds(snapshot: Snapshot) -> float:
    return float(_setting(snapshot, "sessionIdleTtlMs", DEFAULT_IDLE_MS)) / 1000 or math.inf


def _setting(snapshot: Snapshot, key: str, default: object) -> Any:
    value, variables = snapshot.section.get(key), snapshot.host.variables
    if value is None or settings_issues({key: value}, variables):
        return default
    return references.expand(value, variables)[0]
