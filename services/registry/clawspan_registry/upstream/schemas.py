"""Mends what is odd in a listed item, since strict clients refuse a whole list over it."""

import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

from clawspan_common.mcp.jsonrpc import Json
from clawspan_registry.upstream.validators import compiles

HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
Check = Callable[[Any], object]
_INSTANT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


def _a(*kinds: type) -> Check:
    return lambda value: type(value) in kinds


def _list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


def _having(key: str) -> Check:
    return lambda value: isinstance(value, dict) and isinstance(value.get(key), str)


def _one_of(*words: str) -> Check:
    return words.__contains__


#: Each field's check, and those of the fields inside it or inside each of its elements.
_Rules = Mapping[str, tuple[Check, Mapping[str, Check]]]
_TEXT = _a(str)
_ICON = {"mimeType": _TEXT, "sizes": _list_of(_TEXT), "theme": _one_of("light", "dark")}
_COMMON: _Rules = {
    "title": (_TEXT, {}),
    "description": (_TEXT, {}),
    "icons": (_list_of(_having("src")), _ICON),
    "_meta": (_a(dict), {}),
}
_TOOL: _Rules = {
    **_COMMON,
    "annotations": (_a(dict), {"title": _TEXT, **dict.fromkeys(HINTS, _a(bool))}),
    "execution": (_a(dict), {"taskSupport": _one_of("required", "optional", "forbidden")}),
    "outputSchema": (_a(dict), {}),
}
_ANNOTATIONS: Mapping[str, Check] = {
    "audience": _list_of(_one_of("user", "assistant")),
    "priority": lambda value: type(value) in (int, float) and 0 <= value <= 1,
    "lastModified": lambda value: isinstance(value, str) and _INSTANT.fullmatch(value),
}
_OTHER: _Rules = {
    **_COMMON,
    "annotations": (_a(dict), _ANNOTATIONS),
    "arguments": (_list_of(_having("name")), {"description": _TEXT, "required": _a(bool)}),
    "mimeType": (_TEXT, {}),
    "size": (_a(int, float), {}),
}


def sound_fields(item: Json, rules: _Rules = _OTHER) -> Json:
    """By default, of a prompt, resource or template."""
    sound = dict(item)
    for key in rules.keys() & item.keys():
        value, (check, inner) = item[key], rules[key]
        if not check(value):
            del sound[key]
        elif inner and isinstance(value, list):
            sound[key] = [_passing(element, inner) for element in value]
        elif inner:
            sound[key] = _passing(value, inner)
    return sound


def mended(tool: Json) -> Json:
    """`tool` as far as it is sound. It equals `tool` if nothing was odd."""
    sound = sound_fields(tool, _TOOL)
    sound["inputSchema"] = _object_schema(tool.get("inputSchema"))
    if (output := sound.get("outputSchema")) is not None and not (
        _object_schema(output) == output
        and _references_resolve(output, output)
        and compiles(output)
    ):
        del sound["outputSchema"]  # Clients check results against it, so a guess would do harm.
    return sound


def _passing(fields: Json, checks: Mapping[str, Check]) -> Json:
    return {key: value for key, value in fields.items() if key not in checks or checks[key](value)}


def _object_schema(schema: object) -> Json:
    if not isinstance(schema, dict):
        return {"type": "object"}
    sound = schema | {"type": "object"}
    if isinstance(properties := schema.get("properties"), dict):
        sound["properties"] = {name: _subschema(value) for name, value in properties.items()}
    else:
        sound.pop("properties", None)
    required = schema.get("required")
    if not (isinstance(required, list) and all(isinstance(name, str) for name in required)):
        sound.pop("required", None)
    return sound


def _subschema(value: object) -> object:
    if isinstance(value, dict):
        return value
    return {"not": {}} if value is False else {}


def _references_resolve(node: object, root: Json) -> bool:
    if isinstance(node, list):
        return all(_references_resolve(item, root) for item in node)
    if not isinstance(node, dict):
        return True
    if isinstance(reference := node.get("$ref"), str) and not _resolves(reference, root):
        return False
    return all(_references_resolve(value, root) for value in node.values())


def _resolves(reference: str, root: Json) -> bool:
    start, *steps = reference.split("/")
    node: Any = root
    try:
        for step in steps:
            key = unquote(step).replace("~1", "/").replace("~0", "~")
            node = node[int(key) if isinstance(node, list) else key]
    except (LookupError, TypeError, ValueError):
        return False
    return start == "#"
