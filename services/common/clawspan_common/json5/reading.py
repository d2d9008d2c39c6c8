"""Parses JSON5, and says where it is broken without quoting it, since it may hold secrets."""

import re
from typing import Any

import pyjson5

from clawspan_common.files import BOM
from clawspan_common.issues import ROOT, Issue, invalid

MAX_DEPTH = 100
#: Its group is half of a surrogate pair, which JavaScript writes for an emoji that it has cut.
_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]|(u[dD][89a-fA-F]\w\w))")


def parse(text: str, source: str) -> Any:
    """`source` names the text in an error, whose details have its `line` and `column`."""
    # pyjson5 refuses such a half. JavaScript passes it on as U+FFFD.
    text = _ESCAPE.sub(lambda match: r"\ufffd" if match[1] else match[0], text.removeprefix(BOM))
    try:
        return pyjson5.decode(text, maxdepth=MAX_DEPTH)
    except pyjson5.Json5DecoderException as error:
        ended = isinstance(error, pyjson5.Json5EOF)
        near = re.search(r"near (\d+)", error.message or "")
        before = text[: max(0, int(near[1]) - 1)] if near and not ended else text.rstrip()
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        what = "the text ends too early" if ended else "unexpected character"
        if isinstance(error, pyjson5.Json5NestingTooDeep):
            what = f"nested more than {MAX_DEPTH} deep"
        issue = Issue(ROOT, f"{what} at line {line}, column {column}")
        raise invalid(
            f"{source} is not valid JSON5", [issue], line=str(line), column=str(column)
        ) from None


def parse_object(text: str, source: str) -> dict[str, Any]:
    """A document that must be an object. Blank text is an empty one."""
    document = parse(text, source) if text.removeprefix(BOM).strip() else {}
    if not isinstance(document, dict):
        raise invalid(f"{source} is not usable", [Issue(ROOT, "it must hold an object, {…}")])
    return document
