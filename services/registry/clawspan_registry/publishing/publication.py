"""One run of `publish` for one Gateway."""

import asyncio
import json
import os
import shlex
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from clawspan.v1 import bridge_gateways_pb2 as gateways_pb
from clawspan.v1 import registry_publish_pb2 as pb
from clawspan_common.errors import Conflict, Unavailable
from clawspan_common.openclaw.references import map_strings
from clawspan_common.redaction import MASK
from clawspan_common.rpc.access import Caller
from clawspan_common.rpc.endpoints import is_loopback
from clawspan_common.rpc.service import Context
from clawspan_common.settings import setting
from clawspan_common.store.interface import Lease
from clawspan_registry.definitions import hub_entries, masking
from clawspan_registry.definitions.definition import OURS, Definition, Entry
from clawspan_registry.definitions.file_store import FileStore
from clawspan_registry.definitions.snapshot import Snapshot, references_of
from clawspan_registry.inspecting.logins import Logins
from clawspan_registry.publishing import delivery, in_place
from clawspan_registry.publishing.ledger import Ledger, publisher_id
from clawspan_registry.publishing.plan import Plan, make_plan
from clawspan_registry.publishing.tokens import GatewayTokens

if TYPE_CHECKING:
    from clawspan.v1.bridge_gateways_pb2_grpc import GatewayServiceAsyncStub

#: The Gateway that the caller's own config describes.
DEFAULT = "default"
#: Longer than any run, which the bridge's timeouts bound.
LEASE_SECONDS = 180.0
#: Somebody else may edit the Gateway's config between our read and our patch.
ATTEMPTS = 3
#: A Gateway takes half a second to notice an edit of its file.
WATCHER_SECONDS = 1.5


class Publication:
    """`report` fills up as `run` goes."""

    def __init__(
        self,
        context: Context,
        caller: Caller,
        request: pb.PublishRequest,
        snapshot: Snapshot,
        gateway: gateways_pb.Gateway,
    ) -> None:
        self._context, self._caller, self._request = context, caller, request
        self._snapshot, self._gateway = snapshot, gateway
        self._space = context.store.space("registry")
        self._bridge: GatewayServiceAsyncStub = context.peers.client(
            gateways_pb, token=caller.token
        )
        self._selection = gateways_pb.GatewaySelection()
        self._selection.CopyFrom(request.selection)
        if not request.selection.address.url:
            self._selection.names[:] = [gateway.name]
        self._on_loopback = is_loopback(delivery.host_of(gateway.url))
        self.report = pb.Publication(gateway=gateway.name)

    async def run(self) -> None:
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                await self._attempt()
                return
            except Conflict as error:
                if error.reason != "STALE_HASH" or not attempts_left:
                    raise
                self.report = pb.Publication(gateway=self._gateway.name)

    async def _attempt(self, *, waited: bool = False) -> None:
        try:
            answer = await self._bridge.GetGatewayConfig(
                gateways_pb.GetGatewayConfigRequest(selection=self._selection)
            )
        except Unavailable:
            if not self._is_callers_own():
                raise
            self.report.notes.append("It is not running, and will read the file when it starts.")
            return await self._publish_in_place()
        payload = json.loads(answer.payload_json)
        theirs = _servers_in(payload, "config")
        path = os.path.realpath(payload.get("path") or "/nowhere")
        is_here = self._on_loopback and not self._snapshot.host.remote and os.path.isfile(path)  # noqa: PTH113
        if path == os.path.realpath(self._snapshot.location):
            # A tunnel may lead to another host with the same path, but hardly the same servers.
            same_servers = self._on_loopback and theirs.keys() == self._snapshot.entries.keys()
            if same_servers or self._is_callers_own():
                return await self._publish_in_place()
            if self._on_loopback and not waited:  # It may not have seen the last edit yet.
                await asyncio.sleep(WATCHER_SECONDS)
                return await self._attempt(waited=True)
            is_here = False
        key = f"published/{self._snapshot.location}/{self._gateway.name}"
        if not (lease := await self._space.leases.acquire(key, LEASE_SECONDS)):
            raise Conflict("Another `publish` to it is under way. Try again when that has ended.")
        try:
            await self._publish_by_patch(payload, is_here, lease)
        finally:
            await self._space.leases.release(lease)

    def _is_callers_own(self) -> bool:
        section = self._snapshot.config.get("gateway")
        is_remote = isinstance(section, dict) and section.get("mode") == "remote"
        redirected = is_remote or "OPENCLAW_GATEWAY_URL" in self._snapshot.host.variables
        own = self._gateway.name == DEFAULT and bool(self._snapshot.config)
        return own and self._on_loopback and not redirected

    async def _publish_in_place(self) -> None:
        snapshot = self._snapshot
        fronts = in_place.changed_fronts(snapshot)
        left = await self._logged_in_by_openclaw_alone(fronts)
        fronts = {name: front for name, front in fronts.items() if name not in left}
        for name, front in fronts.items():
            entry = snapshot.entries[name]
            forms = (in_place.present_front(snapshot, name), front)
            self._add_change(
                name, *(f | hub_entries.mirrored(entry) if f else entry for f in forms)
            )
        self.report.notes.append(
            f"It reads {snapshot.location} itself, so only servers that need the hub change."
        )
        if fronts and not self._request.dry_run:
            await FileStore(snapshot.host).write(
                lambda now: (now.section, in_place.changed_fronts(now, left))
            )

    async def _logged_in_by_openclaw_alone(self, changing: Iterable[str]) -> list[str]:
        """These work now, and would stop working behind the hub."""
        snapshot = self._snapshot
        direct = [
            snapshot.servers[name]
            for name in changing
            if snapshot.servers[name].uses_oauth and not in_place.present_front(snapshot, name)
        ]
        statuses = await Logins(self._context.peers, snapshot, self._caller).statuses(direct)
        names = [n for n, s in statuses.items() if s.openclaw_login and s.state != "authorized"]
        self.report.notes.extend(
            f'"{name}" is left alone, since only OpenClaw is logged in to it. To share that login, '
            f"run `clawspan login {shlex.quote(name)} --from-openclaw` and publish again."
            for name in names
        )
        return names

    async def _publish_by_patch(self, payload: dict[str, Any], is_here: bool, lease: Lease) -> None:
        theirs, base_hash = _servers_in(payload, "config"), payload.get("hash", "")
        records = self._space.records
        publisher = await publisher_id(records, self._snapshot.location)
        ledger = await Ledger.load(records, lease.name)
        tokens = GatewayTokens(self._context.peers, self._caller, publisher, self._gateway.name)
        if ledger.tokens:  # An entry whose token was revoked is published again.
            alive = await tokens.names()
            ledger.digests |= {
                server: "" for server, name in ledger.tokens.items() if name not in alive
            }
        ledger.hub_address = self._request.hub_address.strip() or ledger.hub_address
        plan = self._plan(theirs, publisher, ledger, is_here)
        for name, entry in plan.changes.items():
            self._add_change(name, _unexpanded(payload, name), entry and delivery.with_token(entry))
        if any(delivery.needs_token(plan, name) for name in plan.changes):
            self._caller.require_unlimited()  # As making the token will, so that a dry run says so.
        if self._request.dry_run or not plan.changes:
            return

        async def send(patch: str, lists: list[str]) -> object:
            return await self._bridge.PatchGatewayConfig(
                gateways_pb.PatchGatewayConfigRequest(
                    selection=self._selection,
                    patch_json=patch,
                    base_hash=base_hash,
                    replace_paths=lists,
                )
            )

        had_tokens = bool(ledger.tokens)
        await delivery.deliver(plan, theirs, ledger, tokens, send)
        await ledger.save(records, lease.name, lease)
        if had_tokens or ledger.tokens:
            await tokens.revoke(await tokens.names() - set(ledger.tokens.values()))

    def _plan(self, theirs: dict[str, Any], publisher: str, ledger: Ledger, is_here: bool) -> Plan:
        address = ledger.hub_address
        if not (address or is_here):
            address = setting("PUBLIC_URL") or self._request.registry_address
            if is_loopback(delivery.host_of(address)) and not self._on_loopback:
                address = ""

        def front(definition: Definition) -> Entry | None:
            if address:
                return delivery.remote_front(address, definition.name)
            return in_place.local_front(definition, self._snapshot) if is_here else None

        plan = make_plan(self._snapshot, theirs, publisher, ledger.digests, front)
        self.report.notes.extend(plan.notes)
        if address and plan.behind_hub:
            self.report.notes.append(delivery.what_its_host_needs(address))
        direct = (
            name for name, entry in plan.changes.items() if entry and name not in plan.behind_hub
        )
        if used := sorted(
            {v for name in direct for v in references_of(self._snapshot.servers[name])}
        ):
            self.report.notes.append(f"The Gateway needs these variables set: {', '.join(used)}.")
        return plan

    def _add_change(self, name: str, before: Entry | None, after: Entry | None) -> None:
        def shown(entry: Entry | None) -> str:
            text = (
                json.dumps(masking.masked({k: v for k, v in entry.items() if k != OURS}))
                if entry
                else ""
            )
            return text.replace(masking.OPENCLAW_MASK, "***")

        self.report.changes.add(name=name, before_json=shown(before), after_json=shown(after))


def _servers_in(payload: dict[str, Any], view: str) -> dict[str, Any]:
    servers: dict[str, Any] = (payload.get(view) or {}).get("mcp", {}).get("servers", {})
    return servers


def _unexpanded(payload: dict[str, Any], name: str) -> Entry | None:
    """`config` has the values of the Gateway's variables in it, and `parsed` lacks its includes."""
    hidden = map_strings(_servers_in(payload, "config").get(name), lambda _: MASK)
    entry: Entry | None = _servers_in(payload, "parsed").get(name, hidden)
    return entry
