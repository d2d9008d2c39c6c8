"""Keys that earlier OpenClaw releases and other clients use, and what each is called today."""

from typing import Any

RENAMED = {
    "workingDirectory": "cwd",
    "supports_parallel_tool_calls": "supportsParallelToolCalls",
    "ssl_verify": "sslVerify",
    "client_cert": "clientCert",
    "client_key": "clientKey",
}
IN_SECONDS = {
    "timeout": "requestTimeoutMs",
    "connectTimeout": "connectionTimeoutMs",
    "connect_timeout": "connectionTimeoutMs",
}
#: OpenClaw refuses a whole file for any of these.
REFUSED = RENAMED | IN_SECONDS | {"disabled": "enabled"}
TYPES = {"http": "streamable-http", "streamable-http": "streamable-http", "sse": "sse"}
OLD_APPROVAL, APPROVAL = "default_tools_approval_mode", "defaultToolsApprovalMode"


def current_form(entry: Any) -> Any:
    """Of two spellings the current one wins. Wrong values are left to the schema."""
    if not isinstance(entry, dict):
        return entry
    result: dict[str, Any] = {}
    for key, value in entry.items():
        if (current := _translated(key, value)) and (current[0] == key or current[0] not in entry):
            result.setdefault(*current)
    return result


def refused_keys(entry: Any) -> list[str]:
    if not isinstance(entry, dict):
        return []
    nested = isinstance(entry.get("codex"), dict) and OLD_APPROVAL in entry["codex"]
    return [key for key in entry if key in REFUSED] + [f"codex.{OLD_APPROVAL}"] * nested


def milliseconds(seconds: float) -> float:
    """Whole where it can be, and free of binary noise: 1.1 s is 1100."""
    value = round(seconds * 1000, 6)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _translated(key: str, value: Any) -> tuple[str, Any] | None:
    if key in IN_SECONDS and type(value) in (int, float):
        return IN_SECONDS[key], milliseconds(value)
    if key == "disabled" and isinstance(value, bool):
        return ("enabled", False) if value else None
    if key == "type" and isinstance(value, str):
        kind = value.strip().lower()
        if kind == "stdio":
            return None
        return ("transport", TYPES[kind]) if kind in TYPES else (key, value)
    if key == "codex" and isinstance(value, dict) and OLD_APPROVAL in value:
        rest = {name: item for name, item in value.items() if name != OLD_APPROVAL}
        return key, {APPROVAL: value[OLD_APPROVAL]} | rest
    return REFUSED.get(key, key), value
