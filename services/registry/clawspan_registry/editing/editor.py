"""Sees a change through: the write, the logins that it ends, and the audit trail."""

from clawspan.v1.origin_pb2 import Origin
from clawspan.v1.registry_pb2 import Saved
from clawspan_common.audit import Audit
from clawspan_common.errors import ClawspanError, PermissionDenied
from clawspan_common.openclaw import references
from clawspan_common.rpc.access import Caller
from clawspan_common.rpc.service import Context
from clawspan_registry.definitions import legacy
from clawspan_registry.definitions.definition import Definition
from clawspan_registry.definitions.snapshot import Change, Section, Snapshot
from clawspan_registry.definitions.store import open_definitions
from clawspan_registry.editing import entries


class Editor:
    """One caller's hold on their definitions."""

    def __init__(self, context: Context, audit: Audit, origin: Origin, caller: Caller) -> None:
        self._context, self._audit, self._caller = context, audit, caller
        self.definitions = open_definitions(context, origin, caller)

    async def commit(self, action: str, target: str, change: Change) -> Saved:
        """The audit trail gets `action` on `target`, and names each other server that changed."""

        def permitted(before: Snapshot) -> Section:
            section = change(before)
            entries.check_size(section, before)
            if not all(map(self._caller.may_use_server, _changed(before.section, section))):
                raise PermissionDenied(
                    f"The token {self._caller.name!r} is limited to other servers.",
                    reason="TOKEN_LIMITED",
                )
            return section

        with self._audit.action(self._caller, action, target):
            before, after = await self.definitions.update(permitted)
        warnings = []
        old, new = before.entries, after.entries
        for name in _changed(before.section, after.section):
            if name != target:
                self._audit.record(
                    self._caller, f"server.{'set' if name in new else 'unset'}", name
                )
            now = after.parse(name, new[name]) if name in new else None
            if now and now.enabled and not (now.transport or now.issues):
                warnings.append(f'"{name}" cannot be used until it has a command or a url.')
            was = _login_part(name, old.get(name), before)
            if _ends_login(was, now and _login_part(name, new[name], after), after):
                warnings += await self._forget_login(was, before)
        if after.config and any(map(legacy.refused_keys, new.values())):
            warnings.append(
                "Other entries have keys that OpenClaw now refuses. `clawspan doctor --fix` "
                "brings them up to date."
            )
        return Saved(location=after.location, revision=after.revision, warnings=warnings)

    async def _forget_login(self, definition: Definition, snapshot: Snapshot) -> list[str]:
        from clawspan_registry.inspecting.logins import Logins

        try:
            return await Logins(self._context.peers, snapshot, self._caller).forget(definition)
        except ClawspanError as error:
            if definition.uses_oauth:
                return [f'The login to "{definition.name}" is still stored. {error.message}']
        return []


def _changed(old: Section, new: Section) -> list[str]:
    was, now = old.get("servers", {}), new.get("servers", {})
    return [
        name for name in was | now if name not in was or name not in now or was[name] != now[name]
    ]


def _login_part(name: str, entry: object, snapshot: Snapshot) -> Definition:
    """Only the keys that decide on a login, so that a fault in another does not hide it."""
    keys = entry.items() if isinstance(entry, dict) else ()
    return snapshot.parse(name, {key: v for key, v in keys if key in ("command", "url", "auth")})


def _ends_login(was: Definition, now: Definition | None, snapshot: Snapshot) -> bool:
    """A login may outlive an `auth` that was removed by hand, so any removal of a URL counts."""
    if now is None:
        return bool(was.url)
    old_url, new_url = references.expand([was.url, now.url], snapshot.host.variables).value
    return was.uses_oauth and not (now.uses_oauth and new_url == old_url)
