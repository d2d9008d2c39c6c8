"""A server's `toolFilter`, and the wildcard that it shares with OpenClaw's tool policy."""

from collections.abc import Iterable
from typing import NamedTuple

from clawspan_registry.definitions.definition import Definition


def matches(pattern: str, name: str) -> bool:
    """Whether `pattern` covers the whole name. `*` is the only wildcard; time is linear."""
    first, *others = pattern.split("*")
    if not others:
        return name == pattern
    *middle, last = others
    at, end = len(first), len(name) - len(last)
    if at > end or not name.startswith(first) or not name.endswith(last):
        return False
    for piece in middle:
        if (at := name.find(piece, at, end)) < 0:
            return False
        at += len(piece)
    return True


def any_matches(patterns: Iterable[str], name: str) -> bool:
    return any(matches(pattern.strip(), name) for pattern in patterns)


class ToolFilter(NamedTuple):
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    @classmethod
    def of(cls, definition: Definition) -> "ToolFilter":
        return cls(tuple(definition.include), tuple(definition.exclude))

    def allows(self, name: str) -> bool:
        included = not self.include or any_matches(self.include, name)
        return included and not any_matches(self.exclude, name)
