"""Translates an entry of Claude, Gemini, Codex, Cursor or VS Code into one of ours."""

import re
from collections.abc import Mapping
from typing import Any

from clawspan_common.errors import InvalidArgument
from clawspan_common.openclaw import references
from clawspan_registry.definitions import legacy
from clawspan_registry.definitions.definition import STREAMABLE_HTTP, Entry
from clawspan_registry.definitions.schema import SERVER

#: Keys that only change their names, some to a place inside an object.
MOVED = {
    "httpUrl": ("url",),
    "serverUrl": ("url",),
    "http_headers": ("headers",),
    "includeTools": ("toolFilter", "include"),
    "excludeTools": ("toolFilter", "exclude"),
    "enabled_tools": ("toolFilter", "include"),
    "disabled_tools": ("toolFilter", "exclude"),
    "startup_timeout_ms": ("connectionTimeoutMs",),
    "default_tools_approval_mode": ("codex", "defaultToolsApprovalMode"),
}
IN_SECONDS = {"startup_timeout_sec": "connectionTimeoutMs", "tool_timeout_sec": "requestTimeoutMs"}
ADDRESSES = ("command", "url", "httpUrl", "serverUrl")
KEPT = {*(SERVER.keys or ()), *legacy.REFUSED, "type", "trust", "description"}
#: Claude and Gemini count `timeout` in milliseconds and others in seconds. Nobody means 60 ms.
LEAST_MILLISECONDS = 1000

_PLACEHOLDER = re.compile(r"(?<!\$)\$\{([^{}]+)\}")
_BARE_VARIABLE = re.compile(r"^(Bearer )?\$([A-Z_][A-Z0-9_]*)$")


class Translation:
    """`notes` say what could not be carried over as it was."""

    def __init__(self, *, codex: bool, workspace: str, variables: Mapping[str, str]) -> None:
        self._codex, self._workspace, self._variables = codex, workspace, variables
        self.notes: list[str] = []

    def of(self, foreign: Any) -> Entry:
        if not isinstance(foreign, dict) or not any(map(foreign.get, ADDRESSES)):
            raise InvalidArgument("It has neither a command nor a url.")
        source = references.map_strings(foreign, self._text)
        entry: Entry = {}
        for key, value in source.items():
            if value not in (None, [], {}):
                self._take(entry, key, value)
        if [] in (source.get("includeTools"), source.get("enabled_tools")):
            entry["enabled"] = False
            self.notes.append("Its list of tools is empty, so it is saved as disabled.")
        entry = legacy.current_form(entry)
        if entry.pop("type", None):
            self.notes.append("Its type is none of stdio, sse and http, and is left out.")
        url = entry.get("url")
        if isinstance(url, str) and (
            self._codex or "httpUrl" in source or re.search(r"/mcp/?(\?|$)", url)
        ):
            entry.setdefault("transport", STREAMABLE_HTTP)
        return {key: value for key, value in entry.items() if (key, value) != ("enabled", True)}

    def _take(self, entry: Entry, key: str, value: Any) -> None:
        is_number = type(value) in (int, float)
        if key in MOVED:
            for parent in reversed(MOVED[key][1:]):
                value = {parent: value}
            _merge(entry, MOVED[key][0], value)
        elif key in IN_SECONDS:
            entry[IN_SECONDS[key]] = legacy.milliseconds(value) if is_number else value
        elif key == "timeout" and is_number and value >= LEAST_MILLISECONDS:
            entry["requestTimeoutMs"] = value
        elif key == "bearer_token_env_var":
            _merge(entry, "headers", {"Authorization": f"Bearer {self._variable(value)}"})
        elif key == "env_http_headers" and isinstance(value, dict):
            _merge(
                entry, "headers", {header: self._variable(name) for header, name in value.items()}
            )
        elif key == "env_vars" and isinstance(value, list):
            names = [item.get("name") if isinstance(item, dict) else item for item in value]
            _merge(entry, "env", {str(name): self._variable(name) for name in names})
        elif key in ("oauth", "auth") and isinstance(value, dict):
            self._take_oauth(entry, value)
        elif key == "type" and re.fullmatch(r"(?i)streamable_?http", str(value)):
            entry["transport"] = STREAMABLE_HTTP
        elif key in KEPT:
            _merge(entry, key, value)
        else:
            self.notes.append(f"{key} has no counterpart here, and is left out.")

    def _take_oauth(self, entry: Entry, settings: dict[str, Any]) -> None:
        if settings.get("enabled") is False:
            return
        entry["auth"] = "oauth"
        own = (SERVER.keys or {})["oauth"].keys or {}
        scopes = settings.get("scopes")
        scope = " ".join(map(str, scopes)) if isinstance(scopes, list) else scopes
        kept = {"scope": scope, "redirectUrl": settings.get("redirectUri")} | settings
        if kept := {key: value for key, value in kept.items() if key in own and value}:
            entry["oauth"] = kept
        client = " with --client-id" * ("clientId" in settings or "CLIENT_ID" in settings)
        self.notes.append(f"Logins are not carried over. Run `clawspan login`{client}.")

    def _text(self, text: str) -> str:
        if self._codex:
            return references.REFERENCE.sub(lambda match: f"${match[0]}", text)
        return _PLACEHOLDER.sub(self._placeholder, _BARE_VARIABLE.sub(r"\1${\2}", text))

    def _placeholder(self, match: re.Match[str]) -> str:
        name, has_default, default = match[1].removeprefix("env:").partition(":-")
        editor = {
            "workspaceFolder": self._workspace,
            "workspaceFolderBasename": self._workspace.rpartition("/")[2],
            "userHome": "${HOME}",
            "pathSeparator": "/",
            "/": "/",
        }
        if name in editor:
            return editor[name]
        if name.startswith("input:"):
            secret = re.sub(r"[^A-Za-z0-9_.-]", "-", name.removeprefix("input:"))
            self.notes.append(
                f"It asked for an input. Give that with `clawspan secret set {secret}`."
            )
            return f"${{{references.SECRET}{secret}}}"
        if has_default and not self._variables.get(name):
            self.notes.append(f"{name} is not set, so its default is saved in its place.")
            return default
        return self._variable(name)

    def _variable(self, name: object) -> str:
        if not references.REFERENCE.fullmatch(reference := f"${{{name}}}"):
            self.notes.append("It has a ${…} that stays text: only upper-case names are variables.")
        return reference


def _merge(entry: Entry, key: str, value: Any) -> None:
    both = isinstance(entry.get(key), dict) and isinstance(value, dict)
    entry[key] = entry[key] | value if both else value
