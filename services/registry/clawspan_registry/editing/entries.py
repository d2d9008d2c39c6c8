"""From what a user gave to an entry that may be saved."""

import json
from typing import Any
from urllib.parse import urlsplit

from clawspan_common.errors import InvalidArgument, LimitExceeded
from clawspan_common.issues import Issue, invalid
from clawspan_common.json5.editing import same
from clawspan_common.openclaw.includes import INCLUDE
from clawspan_registry.definitions import legacy, masking, schema
from clawspan_registry.definitions.definition import OURS, Entry
from clawspan_registry.definitions.hub_entries import ORIGINAL
from clawspan_registry.definitions.snapshot import Section, Snapshot

MAX_NAME_CHARS = 256
MAX_ENTRY_BYTES = 256 << 10
MAX_ENTRY_DEPTH = 32
MAX_SECTION_BYTES = 8 << 20
#: Other clients keep their servers under these keys.
CLIENT_BLOCKS = ("mcpServers", "mcp_servers", "servers")
REFUSED = "Nothing was saved"


def server_name(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_NAME_CHARS:
        raise InvalidArgument(f"A server needs a name, of at most {MAX_NAME_CHARS} characters.")
    return text.strip()


def parse_object(text: str) -> Entry:
    """Strict JSON, as `openclaw mcp set` takes it."""
    example = """For example: '{"command":"uvx","args":["context7-mcp"]}'."""
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise InvalidArgument(
            f"The definition is not valid JSON at line {error.lineno}, column {error.colno} "
            f"({error.msg}). {example}"
        ) from None
    except (RecursionError, ValueError):
        raise LimitExceeded(
            "The definition nests too deeply, or holds too long a number."
        ) from None
    if not isinstance(value, dict):
        raise InvalidArgument(f"The definition must be a JSON object. {example}")
    return value


def prepared(name: str, entry: Any, before: Snapshot) -> Entry:
    """With masks resolved and in the current form. Raises unless OpenClaw would accept it."""
    if issues := _shape_issues(name, entry):
        raise invalid(REFUSED, issues)
    result, issues = _restored(name, entry, before.entries.get(name))
    result = legacy.current_form(result)
    if issues := issues or schema.entry_issues(name, result, before.host.variables):
        raise invalid(REFUSED, issues)
    return dict(result)


def prepared_section(section: Any, before: Snapshot) -> Section:
    """Only what has changed is checked, so that one broken entry does not block the others."""
    known = schema.settings_issues(before.section, before.host.variables)
    issues = schema.settings_issues(section, before.host.variables)
    if issues := [issue for issue in issues if issue not in known]:
        raise invalid(REFUSED, issues)
    saved, servers = before.entries, {}
    for name, entry in section.get("servers", {}).items():
        if name in saved and (same(entry, saved[name]) or same(entry, masking.masked(saved[name]))):
            servers[name] = saved[name]
            continue
        try:
            servers[name if name in saved else server_name(name)] = prepared(name, entry, before)
        except InvalidArgument as error:
            listed = json.loads(error.details.get("issues", "[]"))
            issues += [Issue(**issue) for issue in listed] or [Issue("mcp.servers", error.message)]
    if issues:
        raise invalid(REFUSED, issues)
    return with_servers(section, servers)


def with_servers(section: Section, servers: dict[str, Any]) -> Section:
    """With the last server, `servers` goes too."""
    if not servers:
        return {key: value for key, value in section.items() if key != "servers"}
    return section | {"servers": servers}


def check_size(section: Section, before: Snapshot) -> None:
    """A section that is already too large may still shrink."""
    size = len(json.dumps(section))
    if size > MAX_SECTION_BYTES and size > len(json.dumps(before.section)):
        raise LimitExceeded(f"The saved servers would pass {MAX_SECTION_BYTES >> 20} MiB in all.")


def patched(target: Any, patch: Entry) -> Entry:
    """A JSON merge patch, which also removes an object that it has left empty."""
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        result[key] = patched(result.get(key), value) if isinstance(value, dict) else value
        if result[key] in (None, {}):
            del result[key]
    return result


def _shape_issues(name: str, entry: Any) -> list[Issue]:
    """What no file could hold, or what would be read back as something else."""
    path = f"mcp.servers.{name}"
    if not isinstance(entry, dict):
        return [Issue(path, "must be an object")]
    level: list[Any] = [entry]
    for _ in range(MAX_ENTRY_DEPTH):
        if any(isinstance(node, dict) and INCLUDE in node for node in level):
            return [Issue(path, f"has an {INCLUDE}, which can only be written by hand")]
        children = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for group in children for child in group if isinstance(child, dict | list)]
    if level:
        return [Issue(path, f"is nested more than {MAX_ENTRY_DEPTH} deep")]
    try:
        size = len(json.dumps(entry, ensure_ascii=False, allow_nan=False).encode())
    except ValueError:
        return [Issue(path, "holds a number that is not finite, or half of a Unicode pair")]
    if size > MAX_ENTRY_BYTES:
        return [Issue(path, f"is larger than {MAX_ENTRY_BYTES >> 10} KiB")]
    if isinstance(entry.get(OURS), dict) and ORIGINAL in entry[OURS]:
        return [Issue(f"{path}.{OURS}.{ORIGINAL}", "is written by `clawspan publish` alone")]
    if not ("command" in entry or "url" in entry) and _is_client_block(entry):
        advice = "Add its servers with `clawspan import FILE`, or pipe it to `clawspan import -`"
        return [Issue(path, f"is a client's whole config, not one server. {advice}")]
    return []


def _is_client_block(entry: Entry) -> bool:
    return any(isinstance(entry.get(key), dict) for key in (*CLIENT_BLOCKS, "mcp"))


def _restored(name: str, entry: Entry, saved: Any) -> tuple[Entry, list[Issue]]:
    path = f"mcp.servers.{name}"
    result, issues = masking.unmasked(entry, saved, path)
    if result.get("headers") != entry.get("headers") and _site(result) != _site(saved):
        moved = "would send a saved secret to another host; write the value in place of its mask"
        issues.append(Issue(f"{path}.headers", moved))
    return result, issues


def _site(entry: Entry) -> str:
    try:
        return urlsplit(str(entry.get("url", "")).strip()).netloc.rpartition("@")[2].lower()
    except ValueError:
        return ""
