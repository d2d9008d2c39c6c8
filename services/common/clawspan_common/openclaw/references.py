"""`${VAR}` and `${secret:NAME}` in a config's strings. `$${…}` is the literal `${…}`."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

SECRET = "secret:"
#: Its groups are the escaping `$`, if any, and the name.
REFERENCE = re.compile(r"(\$?)\$\{([A-Z_][A-Z0-9_]*|secret:[^\s{}]+)\}")


class Expanded(NamedTuple):
    value: Any
    #: The names without a value, or with an empty one. Their references stay in `value`.
    unset: list[str]


def expand(value: Any, variables: Mapping[str, str]) -> Expanded:
    """Expand every string in `value`, once. A named secret is the variable `secret:NAME`."""
    unset: dict[str, None] = {}

    def replace(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if not variables.get(name):
            unset[name] = None
        return variables.get(name) or match[0]

    return Expanded(map_strings(value, lambda text: REFERENCE.sub(replace, text)), list(unset))


def referenced(value: Any) -> list[str]:
    """The names that `value` refers to, in order and once each."""
    found = (match for text in strings(value) for match in REFERENCE.findall(text))
    return list({name: None for escaped, name in found if not escaped})


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)
