"""Changes JSON5 text by splicing, so that whatever has not changed keeps its bytes.

What it adds is plain JSON, with a trailing comma only where there was one, so JSON stays JSON.
"""

import json
import re
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, NamedTuple

from clawspan_common.errors import DataLoss
from clawspan_common.files import BOM
from clawspan_common.json5.reading import parse
from clawspan_common.json5.scanning import Member, comments, members, skip_trivia, value_end

Splice = tuple[int, int, str]


class Style(NamedTuple):
    newline: str
    #: One level of indentation; empty where everything is on one line.
    step: str
    #: That of the line on which the value starts.
    indent: str = ""


def rewrite(text: str, value: Any) -> str:
    """`text`, which must parse or be blank, changed as little as it takes to mean `value`."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if not text.removeprefix(BOM).strip():
        text += "{}" + newline
    start = skip_trivia(text, 0)
    end = value_end(text, start)
    indented = re.search(r"\n([ \t]+)[^\s*]", text[start:end])
    style = Style(newline, indented[1] if indented else "  ")
    changed = _value(text[start:end], parse(text, "The text"), value, style)
    result = text[:start] + changed + text[end:]
    if not same(parse(result, "The edited text"), value):
        raise DataLoss("The edit came out wrong, so nothing was written. Please report this.")
    return result


def same(a: Any, b: Any) -> bool:
    """Like `==`, except that `true` is not 1 and NaN is NaN. The order of keys does not count."""
    return a is b or json.dumps(a, sort_keys=True) == json.dumps(b, sort_keys=True)


def _value(text: str, old: Any, new: Any, style: Style) -> str:
    if isinstance(old, list) and isinstance(new, list) and comments(text):
        return _list(text, old, new, style)
    if not (isinstance(old, dict) and isinstance(new, dict)):
        inline = isinstance(old, list) and "\n" not in text
        return (
            text if same(old, new) else _render(new, style._replace(step="") if inline else style)
        )
    if "\n" not in text and old:
        style = style._replace(step="")
    found = members(text)
    last = {member.key: member for member in found}  # Of a repeated key, the last one counts.
    splices = []
    for key, (_, start, value_start, end, _) in last.items():
        if key in new and not same(old[key], new[key]):
            inner = style._replace(indent=_indent_at(text, start, style.indent))
            splices.append(
                (value_start, end, _value(text[value_start:end], old[key], new[key], inner))
            )
    text = _spliced(text, splices)
    if added := {key: value for key, value in new.items() if key not in old}:
        text = _with(text, members(text) if splices else found, added, style)
    if removed := {key: value for key, value in old.items() if key not in new}:
        text = _without(text, members(text) if splices or added else found, removed, style)
    return text


def _list(text: str, old: list[Any], new: list[Any], style: Style) -> str:
    """Item by item, for its comments' sake. It grows or shrinks before the end that is alike."""
    if "\n" not in text:
        style = style._replace(step="")
    alike = len(list(takewhile(bool, map(same, reversed(old), reversed(new)))))
    paired = min(len(old), len(new)) - alike
    splices = []
    for item, was, now in zip(members(text)[:paired], old, new, strict=False):
        inner = style._replace(indent=_indent_at(text, item.start, style.indent))
        splices.append((item.start, item.end, _value(text[item.start : item.end], was, now, inner)))
    text = _spliced(text, splices)
    found, added = members(text), new[paired : len(new) - alike]
    if removed := {str(at): old[at] for at in range(paired, len(old) - alike)}:
        return _without(text, found, removed, style)
    if not (added and alike):
        return _with(text, found, added, style) if added else text
    at = found[paired].start
    gap = style.newline + _indent_at(text, at, style.indent) if style.step else " "
    lines = (f"{_render(value, style._replace(step=''))},{gap}" for value in added)
    return text[:at] + "".join(lines) + text[at:]


def _with(text: str, found: list[Member], added: dict[str, Any] | list[Any], style: Style) -> str:
    if not text[1:-1].strip():
        return _render(added, style)
    tail = len(text[:-1].rstrip())
    closes_own_line = re.search(r"[\n\r\u2028\u2029]", text[tail:])
    if closes_own_line:
        indent = style.indent + (style.step or "  ")
        indent = _indent_at(text, found[-1].start, indent) if found else indent
        style, lead = Style(style.newline, style.step or "  ", indent), style.newline + indent
        tail += closes_own_line.start()
    else:
        style, lead = style._replace(step=""), " "
    if isinstance(added, list):
        lines = [lead + _render(value, style) for value in added]
    else:
        lines = [f"{lead}{_render(k, style)}: {_render(v, style)}" for k, v in added.items()]
    if found and found[-1].comma is None:
        return _spliced(text, [(found[-1].end, found[-1].end, ","), (tail, tail, ",".join(lines))])
    return _spliced(text, [(tail, tail, ",".join(lines) + "," * bool(found))])


def _without(text: str, found: list[Member], removed: dict[str, Any], style: Style) -> str:
    splices = [_removal(text, m, removed[m.key], style) for m in found if m.key in removed]
    kept = [member for member in found if member.key not in removed]
    if kept and found[-1].comma is None and (comma := kept[-1].comma) is not None:
        splices.append((comma, comma + 1, ""))
    text = _spliced(text, splices)
    return text if text[1:-1].strip() else text[0] + text[-1]


def _removal(text: str, member: Member, value: Any, style: Style) -> Splice:
    """Comments beside a member stay. So do those in an object that holds nothing else."""
    end = member.end if member.comma is None else member.comma + 1
    if saved := comments(text[member.start if _is_hollow(value) else member.end : end]):
        lead = style.newline + _indent_at(text, member.start, style.indent)
        line_goes_on = not re.match(r"[ \t]*[\r\n]", text[end : end + 200])
        return member.start, end, lead.join(saved) + lead * line_goes_on
    start = member.start
    while text[start - 1] in " \t":
        start -= 1
    if text[start - 1] not in "\n\r\u2028\u2029":
        return start, end, ""
    if re.match(r"[ \t]*\r?\n", text[end : end + 200]) and text[start - 1] == "\n":
        return start - (2 if text[start - 2] == "\r" else 1), end, ""
    return member.start, end, ""


def _is_hollow(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_is_hollow, value.values()))


def _indent_at(text: str, at: int, otherwise: str) -> str:
    line_start = text.rfind("\n", 0, at) + 1
    line = text[line_start:at]
    return line[: len(line) - len(line.lstrip(" \t"))] if line_start else otherwise


def _render(value: Any, style: Style) -> str:
    text = json.dumps(value, indent=style.step or None, ensure_ascii=False)
    text = text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    return text.replace("\n", style.newline + style.indent)


def _spliced(text: str, splices: Iterable[Splice]) -> str:
    parts, done = [], 0
    for start, end, replacement in sorted(splices, key=lambda splice: splice[0]):
        parts += [text[done:start], replacement]
        done = end
    return "".join(parts) + text[done:]
