"""The servers of one client, kept in step with their definitions."""

import hashlib
import math
from collections.abc import Mapping
from functools import partial

from clawspan.v1.registry_session_pb2 import HubSession
from clawspan_common.errors import ClawspanError, FailedPrecondition, NotFound
from clawspan_common.mcp import jsonrpc, revisions
from clawspan_common.mcp.jsonrpc import Json
from clawspan_common.rpc.access import Caller
from clawspan_registry.agents import agent_entries
from clawspan_registry.definitions.definition import Definition
from clawspan_registry.definitions.hub_entries import points_at_hub
from clawspan_registry.definitions.snapshot import Snapshot
from clawspan_registry.definitions.store import DefinitionStore, open_definitions
from clawspan_registry.hub.client import Client
from clawspan_registry.hub.offer import Offer, Rules
from clawspan_registry.hub.policy import Policy, policy_of
from clawspan_registry.hub.pool import Pool
from clawspan_registry.hub.runtime import Plan, Runtime
from clawspan_registry.logins.target import is_per_requester, profile_folder
from clawspan_registry.upstream import launch, settings
from clawspan_registry.upstream.catalog import Catalog
from clawspan_registry.upstream.filters import ToolFilter
from clawspan_registry.upstream.names import SEPARATOR, server_parts


class Server:
    """A runtime, and the rules under which one client sees it."""

    def __init__(self, runtime: Runtime, rules: Rules) -> None:
        self.name, self.runtime, self.rules = runtime.plan.name, runtime, rules
        self._offer: Offer | None = None

    def offer_of(self, catalog: Catalog) -> Offer:
        if not self._offer or self._offer.catalog is not catalog:
            self._offer = Offer(catalog, self.rules)
        return self._offer

    async def offer(self) -> Offer:
        return self.offer_of(await self.runtime.described())


class Toolbox:
    def __init__(
        self,
        pool: Pool,
        definitions: DefinitionStore,
        options: HubSession,
        caller: Caller,
        client: Client,
        abilities: Json,
    ) -> None:
        """`abilities` are the client's capabilities."""
        self.pool, self.options, self.caller, self.client = pool, options, caller, client
        self._definitions = definitions
        self._abilities = {k: abilities[k] for k in revisions.CLIENT_FEATURES if k in abilities}
        self.servers: dict[str, Server] = {}
        #: Why a server that was chosen is not among them, by the safe form of its name.
        self._left_out: dict[str, ClawspanError] = {}
        self.apps_enabled = False
        self.closed = False
        #: When a typed RPC last used it.
        self.asked_at = 0.0
        self.host_env: Mapping[str, str] = {}
        self._by_prefix: dict[str, Server] = {}
        self._basis: tuple[Snapshot, int] | None = None
        self._idle_limit = math.inf
        self._complaint = ""
        pool.watch(self._tick)

    @property
    def loaded(self) -> bool:
        return self._basis is not None

    async def refresh(self) -> None:
        """Take up edits. While the definitions cannot be read, the last good ones hold."""
        try:
            snapshot, self._complaint = await self._definitions.load(), ""
        except ClawspanError as error:
            if not self._basis:
                raise
            if self._complaint != error.message:
                self._complaint = error.message
                self.client.warn(f"{error.message} The servers stay as they were.")
            return
        before, self._basis = self._basis, (snapshot, self.pool.generation)
        self.apps_enabled = settings.apps_enabled(snapshot)
        unchanged = before and before[0] is snapshot and before[1] == self.pool.generation
        if not unchanged and not self.closed and self._arrange(snapshot) and before:
            self.client.servers_changed()

    async def catch_up(self) -> None:
        """Like `refresh`, and takes up a `reload` too without waiting for the next tick."""
        await self.pool.check_reload()
        await self.refresh()

    def why_left_out(self, name: str) -> ClawspanError | None:
        """What is wrong with the definition of the server that a tool's name belongs to."""
        for part, error in self._left_out.items():
            if self.options.server or name.startswith(part + SEPARATOR):
                return type(error)(error.message, reason=error.reason)
        return None

    def server_of(self, name: str) -> Server | None:
        """The server that a tool's or prompt's name belongs to."""
        if self.options.server:
            return next(iter(self.servers.values()), None)
        end = len(name)
        while (at := name.rfind(SEPARATOR, 0, min(end, 32))) > 0:
            if server := self._by_prefix.get(name[:at]):
                return server
            end = at + 1
        return None

    def close(self) -> None:
        self.closed = True
        self.pool.unwatch(self._tick)
        for server in self.servers.values():
            self.pool.release(server.runtime, self.client)
        self.servers, self._by_prefix = {}, {}

    async def _tick(self, now: float) -> None:
        if self._basis:
            await self.refresh()
        for server in self.servers.values():
            server.runtime.sweep(now, self._idle_limit)

    def _arrange(self, snapshot: Snapshot) -> bool:
        """Returns whether any server has come, gone or changed."""
        self.host_env = snapshot.host.origin.env
        self._idle_limit = settings.idle_seconds(snapshot)
        policy = policy_of(snapshot.config, self.options.agent)
        parts, prefixed = server_parts(snapshot.servers), not self.options.server
        nested = tuple(part for part in parts.values() if SEPARATOR in part)
        before, self.servers = self.servers, {}
        known, self._left_out = self._left_out, {}
        for name, definition in snapshot.servers.items():
            try:
                if self._wants(definition, policy, parts[name]):
                    tool_filter = ToolFilter.of(launch.outline(definition, snapshot))
                    rules = Rules(parts[name], nested, prefixed, tool_filter, policy)
                    plan = self._plan(definition, snapshot)
                    self.servers[name] = self._place(before.get(name), plan, rules)
            except ClawspanError as error:
                self._left_out[parts[name]] = error
                if parts[name] not in known:
                    self.client.warn(error.message)
        for name, server in before.items():
            if name not in self.servers or self.servers[name].runtime is not server.runtime:
                self.pool.release(server.runtime, self.client)
        self._by_prefix = {server.rules.server_part: server for server in self.servers.values()}
        return self.servers != before

    def _wants(self, definition: Definition, policy: Policy, part: str) -> bool:
        chosen = chosen_names(self.options)
        return (
            (not chosen or definition.name.strip() in chosen)
            and self.caller.may_use_server(definition.name)
            and definition.enabled
            and definition.serves_agent(self.options.agent)
            and policy.admits_server(part)
            and not points_at_hub(definition)
        )

    def _place(self, present: Server | None, plan: Plan, rules: Rules) -> Server:
        if not present or present.runtime.plan.key != plan.key:
            return Server(self.pool.acquire(plan, self.client), rules)
        return present if present.rules == rules else Server(present.runtime, rules)

    def _plan(self, definition: Definition, snapshot: Snapshot) -> Plan:
        abilities = self._abilities | (revisions.APPS_ABILITY if self.apps_enabled else {})
        if definition.shared:
            abilities.pop("roots", None)  # One client's folders are not another's.
        identity = launch.identity(definition, snapshot, with_host=not definition.shared)
        agent, holder = self.options.agent, self.caller.name if is_per_requester(definition) else ""
        login = holder or profile_folder(definition, snapshot, agent)
        facts = [identity, abilities, self.pool.generation, login]
        return Plan(
            definition.name,
            partial(
                launch.prepare, definition, snapshot, self.pool.context, self.caller, agent=agent
            ),
            abilities,
            hashlib.sha256(jsonrpc.encode(facts)).hexdigest(),
            definition.parallel,
            definition.shared,
        )


def chosen_names(options: HubSession) -> list[str]:
    return [name.strip() for name in ([options.server] if options.server else options.only)]


async def checked_definitions(
    pool: Pool, options: HubSession, caller: Caller, *, lenient: bool = False
) -> DefinitionStore:
    """Unless `lenient`, raises if a server that `options` names cannot be served."""
    definitions = open_definitions(pool.context, options.origin, caller)
    await pool.check_reload()
    if lenient:
        return definitions
    snapshot = await definitions.load()
    _require_known_agent(snapshot, options.agent)
    policy = policy_of(snapshot.config, options.agent)
    for name in chosen_names(options):
        definition = snapshot.servers[snapshot.find(name, caller)]
        why = ""
        if not definition.enabled:
            why = f"is disabled. Enable it with `clawspan configure {name} --enable`"
        elif points_at_hub(definition):
            why = "points back at the hub. Name the server behind it"
        elif not definition.serves_agent(options.agent):
            why = f"is not for the agent {options.agent}. See its `codex.agents`"
        elif not policy.admits_server(server_parts(snapshot.servers)[definition.name]):
            why = "is ruled out by OpenClaw's tool policy. See `tools.profile` and `tools.deny`"
        if why:
            raise FailedPrecondition(f'The server "{name}" {why}.', reason="SERVER_NOT_OFFERED")
    return definitions


def _require_known_agent(snapshot: Snapshot, agent: str) -> None:
    """A mistyped one would get the global policy, which allows more than the one meant."""
    agents = agent_entries(snapshot.config)
    limited = (d for d in snapshot.servers.values() if "agents" in d.entry.get("codex", {}))
    known = agent.lower() in agents or any(each.serves_agent(agent) for each in limited)
    if agent and agents and not known:
        raise NotFound(f'OpenClaw has no agent "{agent}". It has {", ".join(agents)}.')
