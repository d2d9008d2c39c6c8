"""From a saved definition to all that it takes to reach its server."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from clawspan.v1.origin_pb2 import Origin
from clawspan_common import redaction
from clawspan_common.rpc.access import Caller
from clawspan_common.rpc.service import Context
from clawspan_registry.definitions.definition import STDIO, Definition
from clawspan_registry.definitions.snapshot import Snapshot, secret_names
from clawspan_registry.logins.bearer import Bearer
from clawspan_registry.logins.target import fetch_secrets, login_target
from clawspan_registry.upstream import environment

#: Keys of an entry that change what is offered of a server, but not the connection to it.
_PRESENTATION = ("toolFilter", "codex", "enabled")
#: A shorter value, such as the `true` of `USE_TOKEN`, is more likely a word than a quoted secret.
MIN_QUOTED_LENGTH = 8


@dataclass(frozen=True, repr=False)
class Launch:
    #: With its references expanded.
    definition: Definition
    #: The folder and environment of whoever the server runs for.
    origin: Origin
    connect_timeout: float
    bearer: Bearer | None = None
    #: Every value that must stay out of messages.
    secrets: set[str] = field(default_factory=set)

    @property
    def folder(self) -> Path:
        return Path(self.origin.cwd, self.definition.cwd)

    @property
    def is_stdio(self) -> bool:
        return self.definition.transport == STDIO

    @property
    def request_timeout(self) -> float:
        return self.definition.request_timeout_ms / 1000

    def child_env(self) -> dict[str, str]:
        own = {k: v for k, v in self.definition.env.items() if not environment.is_blocked(k)}
        return environment.inherited(self.origin.env) | environment.passed_on(self.origin.env) | own

    def warnings(self) -> list[str]:
        blocked = filter(environment.is_blocked, self.definition.env if self.is_stdio else ())
        advice = f"To pass it on purpose, export it and name it in {environment.PASS_ENV}."
        return [f"env.{key} is blocked, so it was left out. {advice}" for key in blocked]

    def hide(self, text: str) -> str:
        """For a server's own words, of which nothing but our secrets may change."""
        for secret in sorted(self.secrets, key=len, reverse=True):
            if len(secret) >= MIN_QUOTED_LENGTH:
                text = text.replace(secret, redaction.MASK)
        return text

    def scrub(self, text: str) -> str:
        """For whatever a server says that goes into a message of ours."""
        return redaction.redact_text(text, self.secrets)


async def prepare(
    definition: Definition,
    snapshot: Snapshot,
    context: Context,
    caller: Caller,
    connect_timeout: float | None = None,
    agent: str = "",
) -> Launch:
    """Raises, before anything is sent to the server, if a reference has no value."""
    snapshot.require_usable(definition)
    secrets = await fetch_secrets(context.peers, secret_names(definition))
    expanded, origin = snapshot.expanded(definition, secrets), snapshot.host.origin
    passed = environment.passed_on(origin.env)
    bearer = None
    if expanded.uses_oauth:
        bearer = Bearer(context.peers, login_target(expanded, snapshot, caller, agent), origin)
    return Launch(
        expanded,
        origin,
        connect_timeout or expanded.connect_timeout_ms / 1000,
        bearer,
        {*secrets.values(), *_secrets_in(expanded, passed)},
    )


def outline(definition: Definition, snapshot: Snapshot) -> Definition:
    """Expanded but for its named secrets, which are fetched only to connect."""
    return snapshot.expanded(definition, {name: f"<{name}>" for name in secret_names(definition)})


def identity(definition: Definition, snapshot: Snapshot, *, with_host: bool = True) -> str:
    """Equal for two definitions that reach the same server in the same way.

    Without the host, a child's inherited folder and environment do not count.
    """
    expanded, origin = outline(definition, snapshot), snapshot.host.origin
    entry = {key: value for key, value in expanded.entry.items() if key not in _PRESENTATION}
    facts: list[object] = [snapshot.location, definition.name, entry]
    if expanded.transport == STDIO:
        facts.append(environment.passed_on(origin.env))
        if with_host:
            facts += [str(Path(origin.cwd, expanded.cwd)), origin.env.get("PATH")]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def _secrets_in(definition: Definition, passed: Mapping[str, str]) -> list[str]:
    named = {**passed, **definition.env, **definition.headers}
    values = [value for name, value in named.items() if redaction.holds_secret(name, value)]
    shown = redaction.redact_args(definition.args)
    values += [arg for arg, masked in zip(definition.args, shown, strict=True) if arg != masked]
    # A server may quote the token of `Bearer TOKEN` or `--key=TOKEN` alone.
    tails = [value.rpartition(mark)[2] for value in values for mark in " ="]
    return [*definition.hidden, *values, *tails]
