import json
import random

import pyjson5
import pytest

from clawspan_common.errors import InvalidArgument
from clawspan_common.json5.editing import rewrite
from clawspan_common.json5.reading import parse

KEYS = ("a", "b", "null", "$x", "é", "a b", 'q"', "it's", "{", "//", "😀", "")
ATOMS = ("1", "-.5", "0x1F", "true", "null", "'}'", '"/* no */"', r"'it\'s'", r'"a\\"', "'a\\\nb'")
SEEDS = range(400)


class Author:
    """Writes JSON5 in every style at once. Each of its comments is numbered."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.newline = self.random.choice(("\n", "\r\n"))
        self.comments = []

    def gap(self):
        kind = self.random.randrange(9)
        if kind < 2:
            self.comments.append(f"c{len(self.comments)}; '\"{{,")
            return f"// {self.comments[-1]}{self.newline}" if kind else f"/* {self.comments[-1]} */"
        return self.random.choice(("", "", " ", "\t", "\u00a0", f"{self.newline}  ", self.newline))

    def key(self, key):
        return (
            key
            if key.replace("$", "_").isidentifier() and self.random.random() < 0.5
            else json.dumps(key)
        )

    def enclosed(self, items, brackets):
        trailing = "," * (bool(items) and self.random.random() < 0.3)
        return brackets[0] + ",".join(items) + trailing + self.gap() + brackets[1]

    def object(self, depth):
        keys = self.random.choices(KEYS, k=self.random.randrange(5))
        gap = self.gap
        members = [f"{gap()}{self.key(k)}{gap()}:{gap()}{self.value(depth)}{gap()}" for k in keys]
        return self.enclosed(members, "{}")

    def value(self, depth):
        kind = self.random.randrange(4) if depth else 3
        if kind < 2:
            return self.object(depth - 1)
        if kind == 2:
            count, gap = self.random.randrange(4), self.gap
            return self.enclosed(
                [gap() + self.value(depth - 1) + gap() for _ in range(count)], "[]"
            )
        return self.random.choice(ATOMS).replace("\n", self.newline)

    def document(self):
        return self.random.choice(("", "\ufeff")) + self.gap() + self.object(3) + self.gap()

    def changed(self, value):
        if isinstance(value, list) and self.random.random() < 0.8:
            items = [self.changed(item) for item in value if self.random.random() < 0.7]
            for _ in range(self.random.randrange(3)):
                items.insert(self.random.randint(0, len(items)), "new")
            return items
        if not isinstance(value, dict):
            return self.random.choice((value, value, True, {"new": [1, "é\n\u2028"]}))
        kept = {k: self.changed(v) for k, v in value.items() if self.random.random() < 0.7}
        return kept | {key: {"n": 1} for key in self.random.sample(KEYS, self.random.randrange(3))}


def test_any_change_to_any_text_reads_back_as_wanted():
    for seed in SEEDS:
        author = Author(seed)
        text = author.document()
        wanted = author.changed(parse(text, "text"))
        result = rewrite(text, wanted)
        assert pyjson5.decode(result) == wanted, seed
        assert result.startswith("\ufeff") == text.startswith("\ufeff"), seed
        assert "\r\n" not in text or "\n" not in result.replace("\r\n", ""), seed


def test_no_change_keeps_every_byte():
    for seed in SEEDS:
        text = Author(seed).document()
        assert rewrite(text, parse(text, "text")) == text, seed


def test_adding_a_key_keeps_every_comment_and_removing_it_restores_the_text():
    for seed in SEEDS:
        author = Author(seed)
        text = author.document()
        if not (value := parse(text, "text")):
            continue
        added = rewrite(text, value | {"added": {"args": ["x"]}})
        assert all(comment in added for comment in author.comments), seed
        assert "".join(rewrite(added, value).split()) == "".join(text.split()), seed


@pytest.mark.parametrize("indent", [None, 2, 4, "\t"])
def test_plain_json_stays_plain_json_in_its_own_layout(indent):
    before = {"a": {"x": 1, "y": 2}, "b": {"z": 3}}
    for after in ({"a": {"x": 1}, "b": {"z": 3, "w": {"v": [1]}}}, {"a": {"x": 1, "y": True}}):
        result = rewrite(json.dumps(before, indent=indent), after)
        assert result == json.dumps(after, indent=indent)


def test_the_comments_beside_a_removed_key_stay():
    text = "{\n  // above\n  a: 1, // beside\n  b: {\n    // c: 2,\n  },\n  d: 4\n}"
    assert rewrite(text, {"d": 4}) == "{\n  // above\n   // beside\n  // c: 2,\n  d: 4\n}"


@pytest.mark.parametrize(
    ("args", "lines"),
    [
        (["a", "c"], ["'a', // why", '"c",', "// 'off',"]),
        (["a", "b", "c"], ["'a', // why", "'b',", "// 'off',", '"c",']),
        (["c", "a", "b"], ['"c",', "'a', // why", "'b',", "// 'off',"]),
        (["a"], ["'a', // why", "// 'off',"]),
    ],
)
def test_the_comments_in_a_changed_list_stay(args, lines):
    def text(*lines):
        return "{\n  args: [\n" + "".join(f"    {line}\n" for line in lines) + "  ]\n}"

    assert rewrite(text("'a', // why", "'b',", "// 'off',"), {"args": args}) == text(*lines)


@pytest.mark.parametrize(
    ("text", "place"),
    [('{a: 1,\n b "hunter2"}', "line 2, column 4"), ("[" * 5000, "nested more than 100 deep")],
)
def test_broken_text_is_placed_and_not_quoted(text, place):
    with pytest.raises(InvalidArgument, match=place) as caught:
        parse(text, "text")
    assert "hunter2" not in caught.value.message


def test_half_of_an_emoji_is_read_and_keeps_its_bytes():
    text = r'{"\ude00": "cut \ud83d", "whole": "\ud83d\ude00 \\ud83d"}'
    value = parse(text, "text")
    assert value == {"\ufffd": "cut \ufffd", "whole": "\U0001f600 \\ud83d"}
    assert rewrite(text, value | {"a": 1}) == text[:-1] + ', "a": 1}'
