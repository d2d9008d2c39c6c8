"""Codex's `config.toml`, edited so that its comments and layout stay."""

import re
import tomllib
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.items import AoT, Comment, Table, Whitespace

from clawspan_cli.servers.client_files import CODEX_BLOCK, Servers
from clawspan_common.errors import DataLoss, InvalidArgument
from clawspan_common.files import BOM


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix(BOM))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InvalidArgument(f"{name} is not valid TOML: {error}.") from None


def as_toml(servers: Servers) -> str:
    tables = {
        name: {key: _inline(value) for key, value in entry.items()}
        for name, entry in servers.items()
    }
    return tomlkit.dumps({CODEX_BLOCK: tables}) if servers else ""


def merged_toml(text: str, servers: Servers, name: str) -> str:
    before = parse_toml(text, name)
    saved = before.get(CODEX_BLOCK, {})
    if not isinstance(saved, dict) or not all(isinstance(entry, dict) for entry in saved.values()):
        raise InvalidArgument(f"{CODEX_BLOCK} in {name} is not a table of tables. Mend that first.")
    document: Any = tomlkit.parse(text.removeprefix(BOM))
    ending = _hand_comments_on(document)
    added = {key: entry for key, entry in servers.items() if key not in saved}
    for key in servers.keys() & saved.keys():
        _update(document, (CODEX_BLOCK, key), saved[key], servers[key])
    if isinstance(document.get(CODEX_BLOCK), tomlkit.items.InlineTable):
        document[CODEX_BLOCK].update({key: _inline(entry) for key, entry in added.items()})
        added = {}
    result = tomlkit.dumps(document)
    result += "\n" * bool(ending and not result.endswith("\n")) + ending
    # At the end, since tomlkit would put a new table between another one and its comment.
    if added:
        result += ("\n" if result.endswith("\n") else "\n\n") * bool(result) + as_toml(added)
    if "\r\n" in text:
        result = re.sub(r"(?<!\r)\n", "\r\n", result)
    if servers and parse_toml(result, "The edited text") != before | {CODEX_BLOCK: saved | servers}:
        raise DataLoss(f"The edit of {name} came out wrong, so nothing was written. Merge by hand.")
    return BOM * text.startswith(BOM) + result


def _hand_comments_on(document: Container) -> str:
    """tomlkit counts the comment above a table as a part of the one before, and would delete it
    with that. Each goes to the table below it, and what follows the last is returned."""
    loose = ""
    for table in _headed_tables(document):
        table.trivia.indent, loose = loose + table.trivia.indent, ""
        body = table.value.body
        while body and isinstance(body[-1][1], Comment | Whitespace):
            loose = body.pop()[1].as_string() + loose
    return loose


def _headed_tables(container: Container) -> Iterator[Table]:
    for key, item in container.body:
        if key and isinstance(item, Table | AoT) and not key.is_dotted():
            for table in item.body if isinstance(item, AoT) else [item]:
                if not table.is_super_table():
                    yield table
                yield from _headed_tables(table.value)


def _update(document: Any, path: tuple[str, ...], old: dict[str, Any], new: dict[str, Any]) -> None:
    def table() -> Any:
        """Afresh each time: tomlkit's view of a table in several parts is stale after a change."""
        return reduce(getitem, path, document)

    for key in [key for key in old if key not in new]:
        del table()[key]
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            _update(document, (*path, key), old[key], value)
        elif key not in old or old[key] != value:
            table()[key] = _inline(value)


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(item) for key, item in value.items()})
    return table
