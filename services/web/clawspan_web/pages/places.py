"""From the dotted path of a fault to its line in the editor."""

from collections.abc import Iterator

from clawspan_common.json5 import scanning


def line_of(text: str, path: str) -> int:
    """The line of as much of `path` as is in `text`, the `mcp` section in JSON5 that parses."""
    if not path.startswith("mcp."):
        return 0
    start = scanning.skip_trivia(text, 0)
    _, offset = _find(text, start, path.removeprefix("mcp"), start)
    return text.count("\n", 0, offset) + 1


def _find(text: str, value: int, rest: str, reached: int) -> tuple[int, int]:
    """How much of `rest` is left over, and where that is. Keys may hold dots, so each is tried."""
    best = len(rest), reached
    for key, start, child in _children(text, value):
        if f"{rest}.".startswith(f".{key}."):
            found = _find(text, child, rest[len(key) + 1 :], start)
            best = found if found[0] <= best[0] else best  # Of two like keys, the last counts.
    return best


def _children(text: str, at: int) -> Iterator[tuple[str, int, int]]:
    """Each key or index, with where it and its value start."""
    if text[at] == "{":
        for member in scanning.members(text[at : scanning.value_end(text, at)]):
            yield member.key, at + member.start, at + member.value_start
    elif text[at] == "[":
        index, at = 0, scanning.skip_trivia(text, at + 1)
        while text[at] != "]":
            yield str(index), at, at
            at = scanning.skip_trivia(text, scanning.value_end(text, at))
            index, at = index + 1, scanning.skip_trivia(text, at + (text[at] == ","))
