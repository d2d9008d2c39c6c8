"""`--search`: two tools, to find and to call, in place of a large catalog."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Annotated

import msgspec
from msgspec import Raw

from clawspan_registry.hub.utilities import own_tool
from clawspan_registry.upstream.catalog import Item

FIND, CALL = "find_tools", "call_tool"
DEFAULT_LIMIT, MAX_LIMIT = 8, 50
MAX_TERMS = 32
#: A word in a tool's name says more about it than one in its description.
NAME_WEIGHT = 3
_WORD = re.compile(r"[^\W_]+")


class Find(msgspec.Struct):
    query: str
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_LIMIT)] = DEFAULT_LIMIT


class Call(msgspec.Struct):
    name: str
    arguments: dict[str, Raw] = {}


class _Described(msgspec.Struct):
    title: str = ""
    description: str = ""


def search_tools(servers: Iterable[str]) -> list[Raw]:
    find = own_tool(
        FIND,
        "Search for tools by keywords, and get their names and argument schemas for "
        f"{CALL}. They come from these servers: {', '.join(servers) or 'none yet'}.",
        {
            "query": {"type": "string", "description": "Keywords, or a server's or tool's name."},
            "limit": {"type": "integer", "minimum": 1, "maximum": MAX_LIMIT},
        },
        "query",
    )
    call = own_tool(
        CALL,
        f"Call a tool that {FIND} has found.",
        {"name": {"type": "string"}, "arguments": {"type": "object"}},
        "name",
        read_only=False,
    )
    return [tool.as_json("name", tool.key) for tool in (find, call)]


def ranked(tools: Mapping[str, Item], query: str) -> list[str]:
    """The names of the tools that match, best first. Rare words count most."""
    terms = list(dict.fromkeys(map(_stem, _WORD.findall(query.lower()))))[:MAX_TERMS]
    if not terms:
        return list(tools)
    texts = {name: (name.lower(), _text(tool)) for name, tool in tools.items()}
    scores = {name: math.inf for name in tools if name.lower() == query.strip().lower()}
    for term in terms:
        hits = {
            name: NAME_WEIGHT * (term in folded) + (term in text)
            for name, (folded, text) in texts.items()
            if term in folded or term in text
        }
        for name, weight in hits.items():
            scores[name] = scores.get(name, 0) + weight * math.log(1 + len(tools) / len(hits))
    return sorted(scores, key=lambda name: (-scores[name], len(name)))


def _stem(word: str) -> str:
    """Terms match inside words, so "file" finds the plural too."""
    return re.sub(r"(?<=...)(ies|es|s|y)$", "", word)


def _text(tool: Item) -> str:
    said = msgspec.json.decode(tool.rest, type=_Described)
    return f"{said.title} {said.description}".lower()
