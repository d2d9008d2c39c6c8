"""Codex's `config.toml`, edited so that its comments and layout stay."""

import re
import tomllib
from typing import Any

import tomlkit
from tomlkit.items import Comment, Table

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
    added = {key: entry for key, entry in servers.items() if key not in saved}
    for key in servers.keys() & saved.keys():
        _update(document[CODEX_BLOCK][key], saved[key], servers[key])
    if isinstance(document.get(CODEX_BLOCK), tomlkit.items.InlineTable):
        document[CODEX_BLOCK].update({key: _inline(entry) for key, entry in added.items()})
        added = {}
    result = tomlkit.dumps(document)
    # At the end, since tomlkit would put a new table between another one and its comment.
    if added:
        result += ("\n" if result.endswith("\n") else "\n\n") * bool(result) + as_toml(added)
    if "\r\n" in text:
        result = re.sub(r"(?<!\r)\n", "\r\n", result)
    if servers and parse_toml(result, "The edited text") != before | {CODEX_BLOCK: saved | servers}:
        raise DataLoss(f"The edit of {name} came out wrong, so nothing was written. Merge by hand.")
    return BOM * text.startswith(BOM) + result


def _update(table: Any, old: dict[str, Any], new: dict[str, Any]) -> None:
    for key in old.keys() - new.keys():
        gone = table[key]
        del table[key]
        # tomlkit counts the comment above the next table as a part of this one.
        for _, item in (
            gone.value.body if isinstance(gone, Table) and isinstance(table, Table) else ()
        ):
            if isinstance(item, Comment):
                table.add(item)
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            _update(table[key], old[key], value)
        elif key not in old or old[key] != value:
            table[key] = _inline(value)


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(item) for key, item in value.items()})
    return table
