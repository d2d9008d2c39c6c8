"""A definition in each client's own form, and what each client cannot express."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from clawspan_common.openclaw import references
from clawspan_registry.definitions.definition import SSE, STDIO, STREAMABLE_HTTP, Definition, Entry

TYPES = {STDIO: "stdio", SSE: "sse", STREAMABLE_HTTP: "http"}
_WHOLE_REFERENCE = re.compile(r"(Bearer )?\$\{([A-Z_][A-Z0-9_]*)\}")


class Form(NamedTuple):
    title: str
    write: Callable[[Definition], Entry]
    #: What a definition has that this client cannot honour; empty if nothing.
    lacks: Callable[[Definition], str]


def likely_transport(definition: Definition) -> str:
    """No client falls back as we do, so a bare URL is judged by its path."""
    if definition.transport_guessed and re.search(r"/mcp/?$", urlsplit(definition.url).path):
        return STREAMABLE_HTTP
    return definition.transport


def _filled(**values: Any) -> Entry:
    return {key: value for key, value in values.items() if value}


def _connection(definition: Definition) -> Entry:
    if definition.transport != STDIO:
        return _filled(url=definition.url, headers=definition.headers)
    command = definition.command.strip()
    return _filled(command=command, args=definition.args, env=definition.env, cwd=definition.cwd)


def _json_entry(definition: Definition) -> Entry:
    timeout = math.ceil(definition.entry.get("requestTimeoutMs", 0))
    kind = TYPES[likely_transport(definition)]
    return {"type": kind} | _connection(definition) | _filled(timeout=timeout)


def _gemini(definition: Definition) -> Entry:
    return _json_entry(definition) | _filled(
        includeTools=sorted(definition.include),
        excludeTools=sorted(definition.exclude),
        trust=definition.entry.get("trust") is True,
    )


def _codex_connection(definition: Definition) -> Entry:
    """Codex expands nothing, but has keys that name variables."""
    entry = _connection(definition)
    env, headers = entry.pop("env", {}), entry.pop("headers", {})
    forwarded = [name for name, value in env.items() if value == f"${{{name}}}"]
    literal, named, bearer = {}, {}, ""
    for name, value in headers.items():
        match = _WHOLE_REFERENCE.fullmatch(value)
        if match and not match[1]:
            named[name] = match[2]
        elif match and name.lower() == "authorization":
            bearer = match[2]
        else:
            literal[name] = value
    return entry | _filled(
        env={name: value for name, value in env.items() if name not in forwarded},
        env_vars=forwarded,
        bearer_token_env_var=bearer,
        env_http_headers=named,
        http_headers=literal,
    )


def _codex(definition: Definition) -> Entry:
    unescaped: Entry = references.expand(_codex_connection(definition), {}).value
    return unescaped | _filled(
        startup_timeout_sec=definition.entry.get("connectionTimeoutMs", 0) / 1000,
        tool_timeout_sec=definition.entry.get("requestTimeoutMs", 0) / 1000,
        enabled_tools=sorted(definition.include),
        disabled_tools=sorted(definition.exclude),
        supports_parallel_tool_calls=definition.parallel,
        default_tools_approval_mode=definition.approval_mode,
    )


def _has_literal(definition: Definition, sign: str) -> bool:
    """Whether `sign` is there outside any reference, where the client would take it for one."""

    def literal(text: str) -> str:
        return references.REFERENCE.sub(lambda match: match[0] if match[1] else "", text)

    return any(sign in literal(text) for text in references.strings(_connection(definition)))


def _lacking_everywhere(definition: Definition) -> str:
    if any("*" in name or "${" in name for name in (*definition.include, *definition.exclude)):
        return "a pattern in its tool filter"
    if definition.transport == STDIO:
        return ""
    if not definition.ssl_verify or definition.client_cert or definition.client_key:
        return "TLS settings"
    return "a user in its URL" if re.match(r"[^/]*//[^/?#]*@", definition.url) else ""


def _claude_lacks(definition: Definition) -> str:
    if definition.include or definition.exclude:
        return "a tool filter"
    if definition.transport == STDIO and definition.cwd:
        return "a working folder"
    return "a literal ${" if _has_literal(definition, "${") else _lacking_everywhere(definition)


def _gemini_lacks(definition: Definition) -> str:
    return "a literal $" if _has_literal(definition, "$") else _lacking_everywhere(definition)


def _codex_lacks(definition: Definition) -> str:
    if likely_transport(definition) == SSE:
        return "the SSE transport"
    if references.referenced(_codex_connection(definition)):
        return "a reference"
    return _lacking_everywhere(definition)


FORMS = {
    "claude": Form("Claude Code", _json_entry, _claude_lacks),
    "gemini": Form("Gemini CLI", _gemini, _gemini_lacks),
    "codex": Form("Codex", _codex, _codex_lacks),
}
