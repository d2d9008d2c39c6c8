"""OpenClaw's secret references, as a Gateway's token or password may be written."""

import json
import os
import sqlite3
import stat
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any

from clawspan_common.mcp.jsonrpc import Json

DEFAULT_TIMEOUT_MS = 5000
MAX_BYTES = 1 << 20


class Unresolved(Exception):
    """Its text says why, and never holds what a provider returned."""


def resolve(reference: Json, secrets: Json, variables: dict[str, str], state_dir: Path) -> str:
    """The value of `{source, provider, id}`, given the config's `secrets` section. Blocks."""
    source, key = reference.get("source"), str(reference.get("id"))
    default = secrets.get("defaults", {}).get(source, "default")
    alias = reference.get("provider", default)
    provider = secrets.get("providers", {}).get(alias, {})
    if provider.get("source") != source:
        if source not in ("env", "store") or alias != default:
            raise Unresolved(f"secrets.providers has no {source} provider {alias!r}")
        provider = {}
    try:
        if source == "env":
            value = variables.get(key) if key in provider.get("allowlist", [key]) else None
        elif source == "file":
            value = _from_file(provider, key, variables)
        elif source == "exec":
            value = _from_command(provider, alias, key, variables)
        else:
            value = _from_store(state_dir, key)
    except OSError as error:
        raise Unresolved(f"{error.filename}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, sqlite3.Error):
        value = None
    if not isinstance(value, str) or not value.strip():
        raise Unresolved(f"the {source} provider {alias!r} has no value for {key}")
    return value.strip()


def user_path(text: str, variables: dict[str, str]) -> Path:
    """`~` is the caller's home, which need not be the daemon's."""
    home = variables.get("OPENCLAW_HOME") or variables.get("HOME", "")
    return Path(home + text[1:] if text == "~" or text.startswith("~/") else text)


def _require_own_file(path: Path, forbidden_modes: int, mend: str) -> None:
    found = path.lstat()
    own = stat.S_ISREG(found.st_mode) and found.st_uid == os.getuid()
    if not own or found.st_mode & forbidden_modes:
        raise Unresolved(f"{path} must be a file of your own, not a link, and {mend}")


def _from_file(provider: Json, pointer: str, variables: dict[str, str]) -> Any:
    path = user_path(provider["path"], variables)
    _require_own_file(path, 0o077, "private (chmod 600)")
    if path.stat().st_size > provider.get("maxBytes", MAX_BYTES):
        raise Unresolved(f"{path} is larger than the provider's maxBytes")
    text = path.read_text("utf-8-sig")
    if provider.get("mode") == "singleValue":
        return text
    value = json.loads(text)
    for step in pointer.split("/")[1:]:
        name = step.replace("~1", "/").replace("~0", "~")
        value = value[int(name) if isinstance(value, list) else name]
    return value


def _from_command(provider: Json, alias: str, key: str, variables: dict[str, str]) -> Any:
    if "command" not in provider:
        raise Unresolved(f"only OpenClaw can run the plugin provider {alias!r}")
    command = user_path(provider["command"], variables)
    trusted = [user_path(folder, variables) for folder in provider.get("trustedDirs", [])]
    inside = not trusted or any(command.resolve().is_relative_to(f.resolve()) for f in trusted)
    if not command.is_absolute() or not inside:
        raise Unresolved(f"{command} must be an absolute path inside the provider's trustedDirs")
    _require_own_file(command, 0o022, "writable by nobody else")
    passed = {name: variables[name] for name in provider.get("passEnv", []) if name in variables}
    try:
        output = subprocess.run(
            [command, *provider.get("args", [])],
            input=json.dumps({"protocolVersion": 1, "provider": alias, "ids": [key]}),
            env=passed | provider.get("env", {}),
            cwd=command.parent,
            timeout=provider.get("timeoutMs", DEFAULT_TIMEOUT_MS) / 1000,
            capture_output=True,
            check=True,
            text=True,
        ).stdout
    except subprocess.SubprocessError:
        raise Unresolved(f"{command} failed or took too long") from None
    if provider.get("jsonOnly", True) or output.lstrip().startswith("{"):
        return json.loads(output)["values"][key]
    return output


def _from_store(state_dir: Path, name: str) -> Any:
    uri = f"{(state_dir / 'state' / 'openclaw.sqlite').as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True)) as database:
        return database.execute(
            "SELECT value FROM secret_store_entries WHERE scope_kind = 'team' AND scope_id = '' "
            "AND name = ? AND deleted_at_ms IS NULL",
            (name,),
        ).fetchone()[0]
