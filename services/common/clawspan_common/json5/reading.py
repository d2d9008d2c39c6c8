"""Parses JSON5, and says where it is broken without quoting it, since it may hold secrets."""

import re
from typing import Any

import pyjson5

from clawspan_common.files import BOM
from clawspan_common.issues import ROOT, Issue, invalid
from clawspan_common.surrogates import without_half_pairs

MAX_DEPTH = 100


def parse(text: str, source: str) -> Any:
    """`source` names the text in an error, whose details have its `line` and `column`."""
    data = without_half_pairs(text.removeprefix(BOM).encode(errors="surrogatepass"))
    text = data.decode(errors="surrogatepass")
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
