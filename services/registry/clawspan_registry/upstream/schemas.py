"""Mends what is odd in a tool's definition, since strict clients refuse a whole list over it."""

from typing import Any
from urllib.parse import unquote

from clawspan_common.mcp.jsonrpc import Json

HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_KINDS = {
    "title": str,
    "description": str,
    "annotations": dict,
    "execution": dict,
    "icons": list,
    "outputSchema": dict,
    "_meta": dict,
}


def mended(tool: Json) -> Json:
    """`tool` as far as it is sound. It equals `tool` if nothing was odd."""
    sound: Json = {
        key: value for key, value in tool.items() if isinstance(value, _KINDS.get(key, object))
    }
    sound["inputSchema"] = _object_schema(tool.get("inputSchema"))
    if (output := sound.get("outputSchema")) is not None and (
        _object_schema(output) != output or not _references_resolve(output, output)
    ):
        del sound["outputSchema"]  # Clients check results against it, so a guess would do harm.
    if annotations := sound.get("annotations"):
        kinds = {"title": str, **dict.fromkeys(HINTS, bool)}
        sound["annotations"] = {
            key: value
            for key, value in annotations.items()
            if isinstance(value, kinds.get(key, object))
        }
    return sound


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
