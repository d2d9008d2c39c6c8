"""The connector's plain functions, mostly by seeded property tests."""

import random
import re

import pytest

from clawspan_common.collation import collation_key
from clawspan_common.errors import LimitExceeded
from clawspan_registry.upstream import events
from clawspan_registry.upstream.filters import matches
from clawspan_registry.upstream.names import qualified_names, server_parts
from clawspan_registry.upstream.schemas import mended


def word(rng, letters, longest):
    return "".join(rng.choices(letters, k=rng.randint(0, longest)))


def test_a_wildcard_matches_as_its_regular_expression_does():
    rng = random.Random(1)
    for _ in range(5000):
        pattern, name = word(rng, "ab.?**", 6), word(rng, "abA.?", 6)
        expression = ".*".join(map(re.escape, pattern.split("*")))
        assert matches(pattern, name) == bool(re.fullmatch(expression, name)), (pattern, name)


def test_names_are_those_that_openclaw_gives():
    parts = server_parts(["my server", "My.server", "1st", "x" * 40, "x" * 41])
    assert list(parts.values()) == [
        "my-server",
        "My-server-2",
        "mcp-1st",
        "x" * 30,
        "x" * 28 + "-2",
    ]
    names = qualified_names("s", ["a/b", "a.b", "9", "prompts_get"], ["prompts_get"])
    assert names == ["s__a-b-2", "s__a-b", "s__tool-9", "s__prompts_get", "s__prompts_get-2"]
    assert sorted(["C", "b", "Find", "find", "á"], key=collation_key) == [
        "á",
        "b",
        "C",
        "find",
        "Find",
    ]


def test_names_are_safe_unique_and_independent_of_the_order_of_a_listing():
    rng = random.Random(2)
    for _ in range(300):
        parts = server_parts({word(rng, ["a", "A", "_", "__", ".", "x" * 14], 4) for _ in range(8)})
        every = []
        for part in parts.values():
            tools = list({word(rng, ["a", "A", "__", "é", "-2", "y" * 30], 4) for _ in range(8)})
            names = qualified_names(part, tools, (), parts.values())
            assert qualified_names(part, tools[::-1], (), parts.values()) == names[::-1]
            every += names
        assert len({name.lower() for name in every}) == len(every)
        assert all(re.fullmatch(r"[A-Za-z][\w-]{0,63}", name, re.ASCII) for name in every)


def test_events_parse_alike_whatever_the_line_ends_and_chunks():
    rng = random.Random(3)
    lines = [b"\xef\xbb\xbfevent: endpoint", b"data: /a", b"", b": hi", b"id: 7", b"retry: 20"]
    lines += [b"data:{", b"data:  }", b"", b"data", b"", b"data: unfinished"]
    for _ in range(300):
        stream, parser, found = (
            rng.choice([b"\n", b"\r", b"\r\n"]).join(lines),
            events.EventParser(),
            [],
        )
        while stream:
            size = rng.randint(1, 9)
            found += parser.feed(stream[:size])
            stream = stream[size:]
        assert found == [(b"endpoint", b"/a"), (b"message", b"{\n }")]
        assert (parser.last_id, parser.retry) == (b"7", 0.02)


def test_only_an_event_counts_towards_the_size_limit(monkeypatch):
    monkeypatch.setattr(events, "MAX_FRAME_BYTES", 50)
    parser = events.EventParser()
    assert parser.feed(b": keep-alive\n" * 50) == []
    with pytest.raises(LimitExceeded):
        parser.feed(b"data: 0123456789\n" * 5)


def test_a_sound_tool_is_left_as_it_is():
    schema = {"type": "object", "properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {}}}
    tool = {"inputSchema": schema, "outputSchema": schema, "annotations": {"x": 1}, "novel": None}
    assert mended(tool) == tool


@pytest.mark.parametrize(
    "odd",
    [
        {},
        {"inputSchema": {}},
        {"inputSchema": "none", "description": None, "annotations": []},
        {"inputSchema": {"type": "array", "properties": [], "required": True}},
        {"outputSchema": {"type": "array"}},
        {"outputSchema": {"type": "object", "properties": {"a": {"$ref": "#/$defs/gone"}}}},
    ],
)
def test_what_strict_clients_refuse_is_taken_out(odd):
    assert mended(odd) == {"inputSchema": {"type": "object"}}


def returning(schema):
    output = {"type": "object", "properties": {"id": {"anyOf": [schema]}}}
    return {"inputSchema": {"type": "object"}, "outputSchema": output}


@pytest.mark.parametrize(
    "schema",
    [
        {"nullable": True},
        {"type": "int"},
        {"type": "array", "items": None},
        {"type": "number", "exclusiveMinimum": True},
        {"type": "string", "required": True},
        {"enum": []},
        {"id": "old"},
        *({"pattern": text} for text in (r"(?P<a>x)", r"(?i)a", r"a\-b", r"[\w-.]", "{id}")),
    ],
    ids=str,
)
def test_an_output_schema_that_a_client_cannot_compile_is_taken_out(schema):
    assert "outputSchema" not in mended(returning(schema))


@pytest.mark.parametrize(
    "schema",
    [
        {"type": ["string", "null"], "nullable": True, "default": {"type": "int"}},
        {"type": "array", "items": [True, {}], "minItems": 1},
        {"pattern": r"^(?!\.)(?<user>[\w'+\-.]*)@(?:[a-z0-9-]+\.){1,3}\p{L}+?$"},
    ],
    ids=str,
)
def test_an_output_schema_that_compiles_is_kept(schema):
    assert mended(returning(schema)) == returning(schema)
