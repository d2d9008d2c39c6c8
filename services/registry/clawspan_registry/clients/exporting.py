"""Decides how a client gets each server: directly, through the hub, or not at all."""

import re
from collections.abc import Iterable

from clawspan.v1.registry_clients_pb2 import ExportServersRequest
from clawspan_common.errors import InvalidArgument
from clawspan_registry.agents import agent_entries
from clawspan_registry.clients.forms import FORMS, likely_transport
from clawspan_registry.definitions import hub_entries, masking
from clawspan_registry.definitions.definition import Definition, Entry
from clawspan_registry.definitions.snapshot import Snapshot, references_of
from clawspan_registry.hub.policy import Policy, policy_of
from clawspan_registry.upstream.names import SEPARATOR, server_parts

HUB_NAME = "clawspan"
NOT_IN_CODEX_NAMES = re.compile(r"[^A-Za-z0-9_:@/.-]")
#: What a client applies itself, although the hub is in between.
KEPT_IN_FRONT = (
    "requestTimeoutMs",
    "connectionTimeoutMs",
    "supportsParallelToolCalls",
    "codex",
    "trust",
)


class Export:
    """`notes` fill up as `entries` runs."""

    def __init__(self, snapshot: Snapshot, request: ExportServersRequest) -> None:
        if request.client not in FORMS:
            raise InvalidArgument(f"clawspan exports to {', '.join(FORMS)}.")
        self._snapshot, self._request, self._form = snapshot, request, FORMS[request.client]
        self._policy = policy_of(snapshot.config, request.agent)
        self._parts = server_parts(snapshot.entries)
        self.notes: list[str] = []
        agents = agent_entries(snapshot.config)
        if request.agent and agents and request.agent.lower() not in agents:
            self.notes.append(
                f'OpenClaw has no agent "{request.agent}", so no agent\'s own tool policy applies. '
                f"It has {', '.join(agents)}."
            )

    def entries(self, definitions: Iterable[Definition]) -> dict[str, Entry]:
        offered = list(filter(self._is_offered, definitions))
        if self._request.via_hub:
            return {HUB_NAME: self._form.write(self._behind_hub("", offered))}
        entries = {definition.name: self._entry(definition) for definition in offered}
        if self._request.client == "codex":
            for name in filter(NOT_IN_CODEX_NAMES.search, list(entries)):
                safe = self._parts[name]
                while safe in entries:
                    safe += "_"
                entries[safe] = entries.pop(name)
                self.notes.append(f'"{name}" is called "{safe}", since Codex refuses its name.')
        return entries

    def _is_offered(self, definition: Definition) -> bool:
        if not (definition.enabled and definition.serves_agent(self._request.agent)):
            return False
        why = ""
        if not definition.transport:
            why = "`clawspan doctor` says what is wrong with it"
        elif not self._policy.admits_server(self._parts[definition.name]):
            why = "OpenClaw's tool policy denies it"
        if why:
            self.notes.append(f'"{definition.name}" is left out: {why}.')
        return not why

    def _entry(self, definition: Definition) -> Entry:
        name = definition.name
        if why := self._why_hub(definition):
            self.notes.append(f'"{name}" goes through the hub, since {why}.')
            return self._form.write(self._behind_hub(name, [definition]))
        if definition.transport_guessed:
            self.notes.append(
                f'"{name}" names no transport, so {likely_transport(definition)} is assumed.'
            )
        shown = definition.entry if self._request.reveal else masking.masked(definition.entry)
        if shown != definition.entry:
            self.notes.append(
                f'"{name}" has its secrets masked. --reveal prints them, and --write saves them.'
            )
        return self._form.write(Definition(name, shown))

    def _why_hub(self, definition: Definition) -> str:
        if hub_entries.points_at_hub(definition):
            return ""
        if hub_entries.needs_our_secrets(definition):
            return "it needs a login or a named secret"
        if lacking := self._form.lacks(definition):
            return f"it has {lacking}, which {self._form.title} would not honour"
        if _hides_some_tools(self._policy, self._parts[definition.name]):
            return "OpenClaw's tool policy hides some of its tools"
        host = self._snapshot.host
        if any(
            name in host.variables and name not in host.origin.env
            for name in references_of(definition)
        ):
            return "it uses a variable from OpenClaw's .env file or config"
        return ""

    def _behind_hub(self, name: str, definitions: list[Definition]) -> Definition:
        entry = hub_entries.hub_entry(self._request.hub, name, self._request.agent)
        host = self._snapshot.host
        if not host.remote:
            used = (variable for each in definitions for variable in references_of(each))
            entry = hub_entries.forwarding(
                entry, (v for v in used if v in host.origin.env or v not in host.variables)
            )
        kept = definitions[0].entry if name else {}
        return Definition(name, entry | {key: kept[key] for key in KEPT_IN_FRONT if key in kept})


def _hides_some_tools(policy: Policy, server_part: str) -> bool:
    """Whether a `deny` can match one of its tools, or an `allow` does not take just any of them."""
    denied = Policy(allow=(policy.deny,))
    return denied.admits_server(server_part) or not policy.allows(f"{server_part}{SEPARATOR}?")
