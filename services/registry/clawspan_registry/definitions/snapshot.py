"""The saved servers at one moment, and the host on which they would run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from clawspan.v1.origin_pb2 import Origin
from clawspan_common import redaction
from clawspan_common.errors import FailedPrecondition, NotFound, PermissionDenied
from clawspan_common.issues import invalid
from clawspan_common.openclaw import references
from clawspan_common.rpc.access import Caller
from clawspan_registry.definitions import legacy, schema
from clawspan_registry.definitions.definition import STDIO, Definition

#: The `mcp` section of a config.
Section = dict[str, Any]
#: Makes the next section from a snapshot, which it leaves as it is. It may run more than once.
Change = Callable[["Snapshot"], Section]


@dataclass(frozen=True)
class Host:
    #: The folder and environment that children and relative paths start from.
    origin: Origin = field(repr=False)
    #: What `${VAR}` sees.
    variables: Mapping[str, str] = field(repr=False)
    #: Whether the caller is elsewhere, so that this is the registry's own host.
    remote: bool = False
    stdio_allowed: bool = True


@dataclass(frozen=True)
class Snapshot:
    """Nothing in it may be changed, since it is cached."""

    #: A file's path, or words that name the deployment's store.
    location: str
    revision: str
    #: As saved, but with the original in place of each hub entry that `publish` made.
    section: Section = field(repr=False)
    host: Host
    #: The whole of `openclaw.json`, for its tool policy. Empty in a deployment.
    config: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def entries(self) -> dict[str, Any]:
        return dict(self.section.get("servers", {}))

    @cached_property
    def servers(self) -> dict[str, Definition]:
        """In the order saved, broken ones included."""
        return {name: self.parse(name, entry) for name, entry in self.entries.items()}

    def parse(self, name: str, entry: Any) -> Definition:
        entry = legacy.current_form(entry)
        issues = tuple(schema.entry_issues(name, entry, self.host.variables))
        enabled = not isinstance(entry, dict) or entry.get("enabled") is not False
        return Definition(name, {} if issues else entry, issues, enabled)

    def visible_to(self, caller: Caller) -> list[Definition]:
        return [found for name, found in self.servers.items() if caller.may_use_server(name)]

    def find(self, name: str, caller: Caller) -> str:
        """The saved name that `name` means. Raises `NotFound`, with a suggestion."""
        names = [saved for saved in self.entries if caller.may_use_server(saved)]
        for spelling in (name, name.strip()):
            if spelling in names:
                return spelling
        from difflib import get_close_matches

        folded = {saved.lower(): saved for saved in names}
        close = get_close_matches(name.lower()[:200], folded, n=1)
        advice = f'Did you mean "{folded[close[0]]}"?' if close else "`clawspan list` names them."
        raise NotFound(
            f'No MCP server named "{name}" in {self.location}. {advice}', reason="UNKNOWN_SERVER"
        )

    def require_usable(self, definition: Definition) -> None:
        if definition.issues:
            raise invalid(f'The entry of "{definition.name}" is broken', definition.issues)
        if not definition.transport:
            raise FailedPrecondition(
                f'"{definition.name}" has neither a command nor a url. Give it one with '
                "`clawspan set`.",
                reason="NO_TRANSPORT",
            )
        if definition.transport == STDIO and not self.host.stdio_allowed:
            raise PermissionDenied(
                f'"{definition.name}" would run a program on the registry\'s host, which its '
                "operator has not allowed. Start the registry with CLAWSPAN_ALLOW_STDIO=true.",
                reason="STDIO_NOT_ALLOWED",
            )

    def expanded(self, definition: Definition, secrets: Mapping[str, str]) -> Definition:
        """Ready to connect to, given the values of `secret_names(definition)`. Else it raises."""
        self.require_usable(definition)
        named = {references.SECRET + name: value for name, value in secrets.items()}
        values = {**self.host.variables, **named}
        entry, unset = references.expand(_connection_part(definition), values)
        if unset:
            raise FailedPrecondition(
                f'"{definition.name}" was not contacted: {self.explain_unset(unset[0])}',
                reason="UNSET_VARIABLE",
            )
        used = references.referenced(_connection_part(definition))
        hidden = tuple(values[name] for name in used if redaction.is_secret_name(name))
        return replace(definition, entry=definition.entry | entry, hidden=hidden)

    def explain_unset(self, name: str) -> str:
        if name.startswith(references.SECRET):
            secret = name.removeprefix(references.SECRET)
            return f"${{{name}}} has no value. Give it one with `clawspan secret set {secret}`."
        if self.host.remote:
            return (
                f"${{{name}}} is not set on the registry's host, or not listed in its "
                "CLAWSPAN_EXPAND_VARS."
            )
        return f"${{{name}}} is not set. Export it, or put it in OpenClaw's .env file."


def _connection_part(definition: Definition) -> dict[str, Any]:
    """The keys that its transport reads. A reference in any other is nobody's concern."""
    stdio = ("command", "args", "env", "cwd")
    http = ("url", "headers", "clientCert", "clientKey", "oauth")
    keys = (*(stdio if definition.transport == STDIO else http), "toolFilter")
    return {key: definition.entry[key] for key in keys if key in definition.entry}


def references_of(definition: Definition) -> list[str]:
    """Variables by their names, and named secrets as `secret:NAME`."""
    return references.referenced(_connection_part(definition))


def secret_names(definition: Definition) -> list[str]:
    prefix = references.SECRET
    return [name[len(prefix) :] for name in references_of(definition) if name.startswith(prefix)]
