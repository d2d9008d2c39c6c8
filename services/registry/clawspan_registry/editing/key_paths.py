"""Paths such as `mcp.servers["my.server"].args[0]`, and the values at them."""

import re
from typing import Any

from clawspan_common.errors import InvalidArgument, NotFound

Keys = list[str]
MAX_KEYS = 32

_KEY = re.compile(r"""\.?\[(?:"([^"]*)"|'([^']*)'|([^\]]+))\]|\.((?:\\.|[^.\[\]\\])+)""")


def parse_path(path: str) -> Keys:
    """The keys below `mcp`."""
    text, at, keys = "." + path.strip(), 0, []
    while match := _KEY.match(text, at):
        keys.append(re.sub(r"\\(.)", r"\1", match[4]) if match[4] else match[match.lastindex or 0])
        at = match.end()
    if at < len(text) or len(keys) > MAX_KEYS:
        raise InvalidArgument(
            'That is not a path like `mcp.apps.enabled` or `mcp.servers["my.server"].args[0]`.'
        )
    if keys[0] != "mcp":
        raise InvalidArgument(
            f"clawspan keeps to the keys under `mcp`. Use `openclaw config` for `{keys[0]}`."
        )
    return keys[1:]


def value_at(node: Any, keys: Keys) -> Any:
    for key in keys:
        slot = _slot(node, key)
        if slot is None:
            raise NotFound(f"{'.'.join(['mcp', *keys])} is not set.", reason="UNKNOWN_KEY")
        node = node[slot]
    return node


def with_value(node: Any, keys: Keys, value: Any) -> Any:
    """A copy. Objects are made on the way, and the index after a list's last item appends."""
    if not keys:
        return value
    key, slot = keys[0], _slot(node, keys[0])
    inner = with_value(None if slot is None else node[slot], keys[1:], value)
    if isinstance(node, dict):
        return node | {key: inner}
    if not isinstance(node, list):
        return [inner] if key == "0" else {key: inner}
    if slot is None and key != str(len(node)):
        raise InvalidArgument(f"`{key}` is no index of that list. Use one from 0 to {len(node)}.")
    return [*node[: int(key)], inner, *node[int(key) + 1 :]]


def without_value(node: Any, keys: Keys) -> Any:
    """A copy. Raises `NotFound` if there is nothing to remove."""
    value_at(node, keys)
    if not keys:
        return {}
    parent = value_at(node, keys[:-1]).copy()
    del parent[_slot(parent, keys[-1])]
    return with_value(node, keys[:-1], parent)


def _slot(node: Any, key: str) -> str | int | None:
    if isinstance(node, list):
        return int(key) if re.fullmatch(r"\d{1,9}", key) and int(key) < len(node) else None
    return key if isinstance(node, dict) and key in node else None
