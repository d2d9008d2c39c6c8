"""Whether Ajv could compile a schema. The TypeScript SDK fails a whole list of tools if not."""

import re
from typing import Any

from clawspan_common.mcp.jsonrpc import Json

_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_NUMBERS = """maximum minimum exclusiveMaximum exclusiveMinimum multipleOf maxLength minLength
maxItems minItems maxProperties minProperties"""
_KINDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(_NUMBERS.split(), (int, float)),
    **dict.fromkeys(("$id", "$ref", "format", "pattern"), (str,)),
    **dict.fromkeys(("nullable", "uniqueItems"), (bool,)),
    **dict.fromkeys(("enum", "required", "allOf", "anyOf", "oneOf"), (list,)),
    **dict.fromkeys(("properties", "patternProperties", "$defs", "definitions"), (dict,)),
    "dependencies": (dict,),
    "id": (),  # Draft 4's name for `$id`.
}
_ONE = "additionalItems additionalProperties contains else if items not propertyNames then"
_HOLDS_ONE = frozenset(_ONE.split())
_HOLDS_LIST = ("allOf", "anyOf", "oneOf", "items")
_HOLDS_NAMED = ("properties", "patternProperties", "$defs", "definitions")

#: JavaScript's Unicode mode refuses much that other dialects take: `\_`, `(?i)`, `[\w-.]`, `a++`.
_SET = r"\\[dDsSwW] | \\[pP]\{(?:[A-Z][a-z]?|\w+=\w+)\}"
_ESCAPE = r"\\(?:[bfnrtv0^$\\.*+?()\[\]{}|/] | x[0-9A-Fa-f]{2} | u[0-9A-Fa-f]{4} | u\{\w+\})"
_MEMBER = rf"(?:{_ESCAPE} | \\- | [^\\\]])"
_CLASS = rf"\[\^?+ (?: (?:{_SET})(?!-[^\]]) | {_MEMBER}(?:-{_MEMBER}|(?!-[^\]])) )*+ \]"
_ATOM = rf"{_SET} | {_ESCAPE} | \\[1-9B] | {_CLASS} | [^\\^$*+?(\[\]{{}}|]"
_REPEAT = r"(?:[*+?] | \{\d+(?:,\d*)?\}) \??"
_PATTERN = re.compile(
    rf"(?x) (?: [$^|] | \((?:\?(?:<?[=!]|:|<\w+>))? | (?:{_ATOM})(?:{_REPEAT})? )*+"
)


def compiles(schema: object) -> bool:
    """It looks for what other drafts, OpenAPI and other languages bring, not for every slip."""
    if not isinstance(schema, dict):
        return isinstance(schema, bool)
    if any(key in _KINDS and type(value) not in _KINDS[key] for key, value in schema.items()):
        return False
    types = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type", "null")]
    patterns = [schema.get("pattern", ""), *schema.get("patternProperties", ())]
    return (
        all(name in _TYPES for name in types)
        and ("nullable" not in schema or "type" in schema)
        and schema.get("enum") != []
        and all(map(_PATTERN.fullmatch, patterns))
        and all(map(compiles, _parts(schema)))
    )


def _parts(schema: Json) -> list[Any]:
    parts = []
    for key, value in schema.items():
        if key in _HOLDS_NAMED:
            parts += value.values()
        elif key in _HOLDS_LIST and isinstance(value, list):
            parts += value
        elif key in _HOLDS_ONE:
            parts.append(value)
    return parts
