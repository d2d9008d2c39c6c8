"""Other MCP clients' config files: where they are, reading their servers, and merging ours in."""

import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from clawspan_common import files
from clawspan_common.errors import FailedPrecondition, InvalidArgument, NotFound
from clawspan_common.json5.editing import rewrite
from clawspan_common.json5.reading import parse_object
from clawspan_common.settings import with_home

Servers = dict[str, Any]
CLIENTS = ("claude", "gemini", "codex", "claude-desktop", "cursor", "vscode")
CODEX_BLOCK = "mcp_servers"

_CODEX_TABLE = re.compile(rf"(?m)^[{files.BOM} \t]*\[{CODEX_BLOCK}[].]")


class Found(NamedTuple):
    servers: Servers
    codex: bool
    #: What `${workspaceFolder}` means in that file.
    workspace: Path


def usual_file(client: str) -> Path:
    home = Path.home()
    apps = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    if sys.platform == "darwin":
        apps = home / "Library" / "Application Support"
    return {
        "claude": Path(os.environ.get("CLAUDE_CONFIG_DIR") or home, ".claude.json"),
        "gemini": Path(os.environ.get("GEMINI_CLI_HOME") or home, ".gemini", "settings.json"),
        "codex": Path(os.environ.get("CODEX_HOME") or home / ".codex", "config.toml"),
        "claude-desktop": apps / "Claude" / "claude_desktop_config.json",
        "cursor": home / ".cursor" / "mcp.json",
        "vscode": apps / "Code" / "User" / "mcp.json",
    }[client]


def read_servers(source: str) -> Found:
    """`source` is a client's name, a path, or `-` for standard input."""
    path = (
        usual_file(source) if source in CLIENTS else Path("/dev/stdin" if source == "-" else source)
    )
    name = "The input" if source == "-" else str(path)
    text = files.read_text(with_home(path))
    if text is None:
        raise NotFound(f"There is no file {path}. Give a file, or one of {', '.join(CLIENTS)}.")
    if path.suffix.lower() == ".toml" or _CODEX_TABLE.search(text):
        from clawspan_cli.servers.codex_file import parse_toml

        document = parse_toml(text, name)
    else:
        document = parse_object(text, name)
    blocks = [
        _at(document, *keys)
        for keys in (
            *[("mcpServers",), ("servers",), ("mcp", "servers"), (CODEX_BLOCK,)],
            ("projects", str(Path.cwd()), "mcpServers"),  # Claude Code's servers for this folder.
        )
    ]
    servers = {name: entry for block in blocks for name, entry in block.items()}
    if not servers:
        raise NotFound(f"{name} has no servers under mcpServers, servers or {CODEX_BLOCK}.")
    for off in _switched_off(document, list(servers)):
        if isinstance(servers[off], dict):
            servers[off]["enabled"] = False
    folder = path.absolute().parent
    in_project = folder.name in (".vscode", ".cursor") and source not in CLIENTS
    return Found(servers, CODEX_BLOCK in document, folder.parent if in_project else Path.cwd())


def _switched_off(document: dict[str, Any], names: list[str]) -> list[str]:
    """Gemini and Claude Code say so in lists apart from the entries."""

    def listed(*keys: str) -> list[Any]:
        value = _at(document, *keys[:-1]).get(keys[-1])
        return value if isinstance(value, list) else []

    allowed = listed("mcp", "allowed") or names
    barred = listed("mcp", "excluded") + listed("projects", str(Path.cwd()), "disabledMcpServers")
    return [name for name in names if name in barred or name not in allowed]


def standalone(client: str, servers: Servers) -> dict[str, Any]:
    """A whole config that holds these servers alone."""
    if client == "codex":
        return {CODEX_BLOCK: servers}
    return ({"mcp": {"allowed": list(servers)}} if client == "gemini" else {}) | {
        "mcpServers": servers
    }


def merge_into(path: Path, client: str, servers: Servers) -> Path | None:
    """Entries of the same names are replaced, and all else stays. Returns the backup, if any."""
    before = files.read_text(path)
    if client == "codex":
        from clawspan_cli.servers.codex_file import merged_toml

        text = merged_toml(before or "", servers, str(path))
    else:
        text = _merged_json(before or "", servers, str(path))
    if text == before:
        return None
    backup = None
    if before is not None:
        backup = path.with_name(f"{path.name}.before-clawspan")
        files.replace_text(backup, before)
    if files.read_text(path) != before:
        raise FailedPrecondition(f"Its client has just changed {path}. Try again.")
    files.replace_text(path, text)
    return backup


def _merged_json(text: str, servers: Servers, name: str) -> str:
    document = parse_object(text, name)
    if not isinstance(document.get("mcpServers", {}), dict):
        raise InvalidArgument(f"mcpServers in {name} is not an object. Mend that first.")
    document["mcpServers"] = document.get("mcpServers", {}) | servers
    # Gemini starts only the servers in this list, if the user keeps one.
    if isinstance(allowed := _at(document, "mcp").get("allowed"), list):
        allowed += [name for name in servers if name not in allowed]
    return rewrite(text, document)


def _at(node: Any, *keys: str) -> Servers:
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}
