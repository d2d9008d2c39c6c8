"""The edits that the commands and the Control UI ask for."""

from collections.abc import Callable

from clawspan.v1 import registry_pb2 as pb
from clawspan.v1.origin_pb2 import Origin
from clawspan_common.audit import Audit
from clawspan_common.errors import AlreadyExists, Conflict, FailedPrecondition, PermissionDenied
from clawspan_common.json5.editing import same
from clawspan_common.json5.reading import parse
from clawspan_common.rpc.access import Caller
from clawspan_common.rpc.service import Context
from clawspan_registry.definitions import legacy
from clawspan_registry.definitions.definition import Entry
from clawspan_registry.definitions.snapshot import Section, Snapshot
from clawspan_registry.editing import entries, key_paths
from clawspan_registry.editing.editor import Editor

#: For the probe before a save, unless the entry has a timeout of its own.
TRIAL_CONNECT_SECONDS = 5.0


class Operations:
    def __init__(self, context: Context, audit: Audit, origin: Origin, caller: Caller) -> None:
        self._context, self._caller = context, caller
        self._editor = Editor(context, audit, origin, caller)

    async def set(self, request: pb.SetServerRequest) -> tuple[pb.Saved, pb.ServerProbe | None]:
        name, given = entries.server_name(request.name), entries.parse_object(request.entry_json)
        if not self._caller.may_use_server(name):
            raise PermissionDenied(
                f"The token {self._caller.name!r} is limited to other servers.",
                reason="TOKEN_LIMITED",
            )

        def entry(before: Snapshot) -> Entry:
            if request.create_only and name in before.entries:
                raise AlreadyExists(
                    f'"{name}" exists already. Change it with `clawspan configure` or `set`.'
                )
            return entries.prepared(name, given, before)

        probe = await self._try(name, entry, "with --no-probe") if request.probe else None
        if probe and "url" in given and probe.transport != "sse":
            given.setdefault("transport", probe.transport)  # OpenClaw itself never falls back.

        def change(before: Snapshot) -> Section:
            return entries.with_servers(before.section, before.entries | {name: entry(before)})

        return await self._editor.commit("server.set", name, change), probe

    async def update(
        self, request: pb.UpdateServerRequest
    ) -> tuple[pb.Saved, pb.ServerProbe | None, bool]:
        """The last of the three says whether nothing was left of the entry."""
        patch = entries.parse_object(request.patch_json or "{}")
        name = (await self._editor.definitions.load()).find(request.name, self._caller)
        emptied = False

        def entry(before: Snapshot) -> Entry:
            saved = legacy.current_form(before.entries[before.find(name, self._caller)])
            if not isinstance(saved, dict):
                raise FailedPrecondition(
                    f'The entry of "{name}" is not an object. Replace it with `clawspan set`.'
                )
            cleared = entries.patched(saved, dict.fromkeys(request.clear))
            return entries.prepared(name, entries.patched(cleared, patch), before)

        def change(before: Snapshot) -> Section:
            nonlocal emptied
            servers = before.entries | {name: entry(before)}
            if emptied := not servers[name] and "enabled" in patch:
                del servers[name]
            return entries.with_servers(before.section, servers)

        probe = await self._try(name, entry, "without --probe") if request.probe else None
        return await self._editor.commit("server.configure", name, change), probe, emptied

    async def remove(self, name: str) -> pb.Saved:
        def change(before: Snapshot) -> Section:
            servers = before.entries
            del servers[before.find(name, self._caller)]
            return entries.with_servers(before.section, servers)

        return await self._editor.commit("server.unset", name.strip(), change)

    async def set_key(self, request: pb.SetConfigRequest) -> pb.Saved:
        keys, value = key_paths.parse_path(request.path), parse(request.value_json, "The value")

        def change(before: Snapshot) -> Section:
            if request.revision not in ("", before.revision):
                raise Conflict(
                    "Somebody else has changed the servers since you read them, so nothing was "
                    "saved. Read them again, and repeat your change.",
                    reason="STALE_REVISION",
                )
            return entries.prepared_section(
                key_paths.with_value(before.section, keys, value), before
            )

        return await self._editor.commit("config.set", request.path, change)

    async def unset_key(self, path: str) -> pb.Saved:
        keys = key_paths.parse_path(path)

        def change(before: Snapshot) -> Section:
            return entries.prepared_section(key_paths.without_value(before.section, keys), before)

        return await self._editor.commit("config.unset", path, change)

    async def repair(self, name: str) -> list[str]:
        snapshot = await self._editor.definitions.load()
        visible = [definition.name for definition in snapshot.visible_to(self._caller)]
        names = [snapshot.find(name, self._caller)] if name else visible

        def outdated(before: Snapshot) -> dict[str, Entry]:
            saved = before.entries
            current = {n: legacy.current_form(saved[n]) for n in names if n in saved}
            return {n: entry for n, entry in current.items() if not same(entry, saved[n])}

        def change(before: Snapshot) -> Section:
            return entries.with_servers(before.section, before.entries | outdated(before))

        repairs = [f'Brought the keys of "{name}" up to date.' for name in outdated(snapshot)]
        if repairs:
            await self._editor.commit("server.repair", name, change)
        if with_logins := [snapshot.servers[n] for n in names if snapshot.servers[n].uses_oauth]:
            from clawspan_registry.inspecting.logins import Logins

            logins = Logins(self._context.peers, snapshot, self._caller)
            repairs += [
                f"{f.server}: {f.message}" for f in await logins.import_retired(with_logins)
            ]
        return repairs

    async def _try(
        self, name: str, entry: Callable[[Snapshot], Entry], untried: str
    ) -> pb.ServerProbe | None:
        """Probe an entry before it is saved. This can take long, so no lock is held."""
        snapshot = await self._editor.definitions.load()
        definition = snapshot.parse(name, entry(snapshot))
        if not definition.enabled or "auth" in definition.entry:
            return None
        from clawspan_registry.inspecting.checks import Checks
        from clawspan_registry.inspecting.probing import Prober

        limit = None if "connectionTimeoutMs" in definition.entry else TRIAL_CONNECT_SECONDS
        probe = await Prober(self._context, snapshot, self._caller).one(definition, limit)
        if probe.error:
            where = " It was tried from the registry's host." * snapshot.host.remote
            cause = f"{probe.error}\nA slow server needs --connect-timeout; {untried}"
            for finding in Checks(snapshot, None).reachability(definition, None):
                if finding.code == "no-command":  # Doctor knows the usual slips.
                    cause = f"{finding.message}\n{untried.capitalize()}"
            raise FailedPrecondition(
                f"Nothing was saved, since the probe failed: {cause} it is saved untried.{where}",
                reason="PROBE_FAILED",
            )
        return probe
