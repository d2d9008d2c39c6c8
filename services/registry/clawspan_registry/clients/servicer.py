"""`ClientConfigService`."""

import json
from typing import Any

from clawspan.v1 import registry_clients_pb2 as pb
from clawspan_common.audit import Audit
from clawspan_common.errors import InvalidArgument
from clawspan_common.json5.reading import parse_object
from clawspan_common.rpc.access import Caller, Scope, requires
from clawspan_common.rpc.service import Context
from clawspan_registry.clients.exporting import Export
from clawspan_registry.clients.importing import Translation
from clawspan_registry.definitions import hub_entries, legacy, masking
from clawspan_registry.definitions.definition import Entry
from clawspan_registry.definitions.snapshot import Section, Snapshot
from clawspan_registry.definitions.store import open_definitions
from clawspan_registry.editing import entries
from clawspan_registry.editing.editor import Editor


class ClientConfigServicer:
    def __init__(self, context: Context, audit: Audit) -> None:
        self._context, self._audit = context, audit

    @requires(Scope.READ)
    async def ExportServers(
        self, request: pb.ExportServersRequest, caller: Caller
    ) -> pb.ExportServersResponse:
        if request.reveal and not request.via_hub:
            caller.require(Scope.ADMIN)
        snapshot = await open_definitions(self._context, request.origin, caller).load()
        export = Export(snapshot, request)
        servers = export.entries(snapshot.visible_to(caller))
        return pb.ExportServersResponse(servers_json=json.dumps(servers), notes=export.notes)

    @requires(Scope.ADMIN)
    async def ImportServers(
        self, request: pb.ImportServersRequest, caller: Caller
    ) -> pb.ImportServersResponse:
        caller.require_unlimited()
        foreign = parse_object(request.servers_json, "The list of servers")
        editor = Editor(self._context, self._audit, request.origin, caller)
        answer = pb.ImportServersResponse()

        def change(before: Snapshot) -> Section:
            servers = before.entries
            answer.Clear()
            answer.location = before.location
            for name, entry in foreign.items():
                if saved := _import(answer.servers.add(name=name.strip()), entry, before, request):
                    servers[name.strip()] = saved
            return entries.with_servers(before.section, servers)

        if request.dry_run:
            change(await editor.definitions.load())
        else:
            saved = await editor.commit("server.import", "", change)
            answer.warnings.extend(saved.warnings)
        return answer


def _import(
    report: pb.ImportedServer, foreign: Any, before: Snapshot, request: pb.ImportServersRequest
) -> Entry | None:
    """Fills in `report`, and returns the entry if there is one to save."""
    translation = Translation(
        codex=request.codex, workspace=request.workspace, variables=before.host.variables
    )
    try:
        name = entries.server_name(report.name)
        entry = entries.prepared(name, translation.of(foreign), before)
    except InvalidArgument as error:
        report.outcome = "failed"
        report.notes.append(error.message.removeprefix(f"{entries.REFUSED}: "))
        return None
    saved = before.section.get("servers", {})
    if hub_entries.points_at_hub(before.parse(name, entry)):
        report.outcome = "skipped"
        report.notes.append("It leads to clawspan's own hub.")
    elif name in saved and legacy.current_form(saved[name]) == entry:
        report.outcome = "unchanged"
    elif name in saved and not request.replace:
        report.outcome = "skipped"
        report.notes.append("A different server is saved under this name. --replace overwrites it.")
    else:
        report.outcome = "replaced" if name in saved else "added"
        report.entry_json = json.dumps(masking.masked(entry), ensure_ascii=False)
        report.notes.extend(dict.fromkeys(translation.notes))
        return entry
    return None
