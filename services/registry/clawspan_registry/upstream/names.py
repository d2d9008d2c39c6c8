"""`server__tool` names that every model provider accepts, the same as OpenClaw's."""

import re
from collections.abc import Iterable, Sequence

from clawspan_common.collation import collation_key

SEPARATOR = "__"
MAX_SERVER_PART = 30
MAX_NAME = 64

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def server_parts(servers: Iterable[str]) -> dict[str, str]:
    """The safe form of each name. Pass all saved servers in file order, which settles clashes."""
    taken = Names(MAX_SERVER_PART)
    return {server: taken.claim(_clean(server, "mcp")) for server in servers}


def qualified_names(
    server_part: str,
    names: Sequence[str],
    utilities: Sequence[str] = (),
    all_parts: Iterable[str] = (),
) -> list[str]:
    """The names for a server's own `names` and then its `utilities`, each in the order given.

    With `all_parts`, the tool `b__c` of `a` keeps clear of the names of a server `a__b`.
    """
    taken = Names(MAX_NAME)
    prefix = server_part + SEPARATOR
    safe = [prefix + _clean(name, "tool") for name in (*names, *utilities)]
    inner = [part + SEPARATOR for part in all_parts if part.lower().startswith(prefix.lower())]
    if rivals := tuple(map(str.lower, inner)):
        for n in range(len(safe)):
            while safe[n].lower().startswith(rivals):
                safe[n] = f"{prefix}tool-{safe[n].removeprefix(prefix)}"
    order: Iterable[int] = range(len(safe))
    if len({name[:MAX_NAME].lower() for name in safe}) < len(safe):
        own = sorted(range(len(names)), key=lambda n: collation_key(names[n]))
        order = (*own, *range(len(names), len(safe)))
    for n in order:
        safe[n] = taken.claim(safe[n])
    return safe


def _clean(name: str, fallback: str) -> str:
    cleaned = _UNSAFE.sub("-", name.strip()) or fallback
    return cleaned if cleaned[0].isalpha() else f"{fallback}-{cleaned}"


class Names:
    """Hands out names of bounded length that differ even when case is ignored."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        #: Each name in use, with the last number that was put after it.
        self._taken: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        name = wanted = wanted[: self._limit]
        while name.lower() in self._taken:
            self._taken[wanted.lower()] += 1
            suffix = f"-{self._taken[wanted.lower()]}"
            name = wanted[: self._limit - len(suffix)] + suffix
        self._taken[name.lower()] = 1
        return name
