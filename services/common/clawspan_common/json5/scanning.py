"""Finds where things are in JSON5 text that is known to parse."""

import re
from typing import NamedTuple

from clawspan_common.json5.reading import parse

_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_COMMENT = r"//[^\n\r\u2028\u2029]*+|/\*.*?\*/"
_TRIVIA = re.compile(rf"(?:[\s\ufeff]++|{_COMMENT})*+", re.DOTALL)
_ATOM = re.compile(rf"{_STRING}|[^\s\ufeff,:/{{}}\[\]]+", re.DOTALL)
_TO_BRACKET = re.compile(rf"""(?:[^"'/{{}}\[\]]++|{_STRING}|{_COMMENT})*+.""", re.DOTALL)
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|({_COMMENT})", re.DOTALL)


class Member(NamedTuple):
    """A key with its value. The numbers are offsets into the text."""

    key: str
    start: int
    value_start: int
    end: int
    #: Where the comma after it is, if it has one.
    comma: int | None


def skip_trivia(text: str, at: int) -> int:
    """Past white space and comments."""
    return _end(_TRIVIA, text, at)


def value_end(text: str, at: int) -> int:
    if text[at] not in "{[":
        return _end(_ATOM, text, at)
    depth = 0
    while True:
        at = _end(_TO_BRACKET, text, at)
        depth += 1 if text[at - 1] in "{[" else -1
        if not depth:
            return at


def members(text: str) -> list[Member]:
    """Of the object or list that `text` is, brackets included. A list's keys are its indexes."""
    found: list[Member] = []
    at = skip_trivia(text, 1)
    while text[at] not in "}]":
        key, value_start = str(len(found)), at
        if text[0] == "{":
            key_end = _end(_ATOM, text, at)
            (key,) = parse(f"{{{text[at:key_end]}:0}}", "A key")
            value_start = skip_trivia(text, skip_trivia(text, key_end) + 1)
        end = value_end(text, value_start)
        after = skip_trivia(text, end)
        comma = after if text[after] == "," else None
        found.append(Member(key, at, value_start, end, comma))
        at = after if comma is None else skip_trivia(text, after + 1)
    return found


def comments(text: str) -> list[str]:
    return [comment for comment in _STRING_OR_COMMENT.findall(text) if comment]


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    assert match, "the text has been parsed"
    return match.end()
