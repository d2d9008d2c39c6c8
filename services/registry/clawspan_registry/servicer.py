"""`RegistryService`. What writes or connects is imported when a call first needs it."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import TYPE_CHECKING

from clawspan.v1 import registry_pb2 as pb
from clawspan.v1.origin_pb2 import Origin
from clawspan_common.audit import Audit
from clawspan_common.errors import FailedPrecondition
from clawspan_common.rpc.access import Caller, Scope, requires
from clawspan_common.rpc.service import Context
from clawspan_registry.definitions import masking
from clawspan_registry.definitions.definition import Definition
from clawspan_registry.definitions.snapshot import Snapshot
from clawspan_registry.definitions.store import open_definitions
from clawspan_registry.editing import key_paths
from clawspan_registry.hub.reload import request_reload
from clawspan_registry.inspecting import status

if TYPE_CHECKING:
    from clawspan_registry.editing.operations import Operations


class RegistryServicer:
    def __init__(self, context: Context, audit: Audit) -> None:
        self._context, self._audit = context, audit

    @requires(Scope.READ)
    async def ListServers(
        self, request: pb.ListServersRequest, caller: Caller
    ) -> pb.ListServersResponse:
        snapshot = await self._load(request.origin, caller)
        saved = snapshot.entries
        names = [snapshot.find(request.name, caller)] if request.name else saved
        servers = {name: saved[name] for name in names if caller.may_use_server(name)}
        if request.reveal:
            caller.require(Scope.ADMIN)
        else:
            servers = {name: masking.masked(entry) for name, entry in servers.items()}
        return pb.ListServersResponse(location=snapshot.location, servers_json=json.dumps(servers))

    @requires(Scope.READ)
    async def GetStatus(self, request: pb.GetStatusRequest, caller: Caller) -> pb.GetStatusResponse:
        snapshot = await self._load(request.origin, caller)
        chosen = _chosen(snapshot, "", caller)
        logins = await status.auth_statuses(chosen, snapshot, self._context.peers, caller)
        servers = [status.server_status(each, snapshot, logins.get(each.name)) for each in chosen]
        return pb.GetStatusResponse(location=snapshot.location, servers=servers)

    @requires(Scope.READ)
    async def CheckServers(
        self, request: pb.CheckServersRequest, caller: Caller
    ) -> pb.CheckServersResponse:
        from clawspan_registry.inspecting import doctor

        snapshot = await self._load(request.origin, caller)
        chosen = _chosen(snapshot, request.name, caller)
        found = await doctor.examine(chosen, snapshot, self._context, caller)
        if request.probe:
            caller.require(Scope.CALL)
            await doctor.add_probes(found, snapshot, self._context, caller)
        return pb.CheckServersResponse(
            location=snapshot.location,
            servers=[pb.ServerFindings(name=name, findings=each) for name, each in found.items()],
            findings=() if request.name else doctor.section_findings(snapshot),
            host=_host(caller),
        )

    @requires(Scope.CALL)
    async def ProbeServers(
        self, request: pb.ProbeServersRequest, caller: Caller
    ) -> AsyncIterator[pb.ProbeServersResponse]:
        from clawspan_registry.inspecting.probing import Prober

        snapshot = await self._load(request.origin, caller)
        enabled = [each for each in _chosen(snapshot, request.name, caller) if each.enabled]
        if request.name and not enabled:
            advice = f"Switch it on with `clawspan configure {shlex.quote(request.name)} --enable`."
            raise FailedPrecondition(
                f'"{request.name}" is disabled. {advice}',
                reason="SERVER_DISABLED",
            )
        yield pb.ProbeServersResponse(names=[each.name for each in enabled])
        async with aclosing(Prober(self._context, snapshot, caller).each(enabled)) as results:
            async for result in results:
                yield pb.ProbeServersResponse(result=result)

    @requires(Scope.ADMIN)
    async def SetServer(self, request: pb.SetServerRequest, caller: Caller) -> pb.SetServerResponse:
        saved, probe = await self._edit(request.origin, caller).set(request)
        return pb.SetServerResponse(saved=saved, probe=probe, host=_host(caller))

    @requires(Scope.ADMIN)
    async def UpdateServer(
        self, request: pb.UpdateServerRequest, caller: Caller
    ) -> pb.UpdateServerResponse:
        saved, probe, removed = await self._edit(request.origin, caller).update(request)
        return pb.UpdateServerResponse(
            saved=saved, probe=probe, host=_host(caller), removed=removed
        )

    @requires(Scope.ADMIN)
    async def RemoveServer(
        self, request: pb.RemoveServerRequest, caller: Caller
    ) -> pb.RemoveServerResponse:
        return pb.RemoveServerResponse(
            saved=await self._edit(request.origin, caller).remove(request.name)
        )

    @requires(Scope.READ)
    async def GetConfig(self, request: pb.GetConfigRequest, caller: Caller) -> pb.GetConfigResponse:
        keys = key_paths.parse_path(request.path)
        if keys[:1] in ([], ["servers"]):
            caller.require_unlimited()
        if request.reveal:
            caller.require(Scope.ADMIN)
        snapshot = await self._load(request.origin, caller)
        section = snapshot.section if request.reveal else masking.masked_section(snapshot.section)
        return pb.GetConfigResponse(
            location=snapshot.location,
            value_json=json.dumps(key_paths.value_at(section, keys), indent=2, ensure_ascii=False),
            revision=snapshot.revision,
        )

    @requires(Scope.ADMIN)
    async def SetConfig(self, request: pb.SetConfigRequest, caller: Caller) -> pb.SetConfigResponse:
        caller.require_unlimited()
        return pb.SetConfigResponse(saved=await self._edit(request.origin, caller).set_key(request))

    @requires(Scope.ADMIN)
    async def UnsetConfig(
        self, request: pb.UnsetConfigRequest, caller: Caller
    ) -> pb.UnsetConfigResponse:
        caller.require_unlimited()
        return pb.UnsetConfigResponse(
            saved=await self._edit(request.origin, caller).unset_key(request.path)
        )

    @requires(Scope.ADMIN)
    async def RepairServers(
        self, request: pb.RepairServersRequest, caller: Caller
    ) -> pb.RepairServersResponse:
        return pb.RepairServersResponse(
            repairs=await self._edit(request.origin, caller).repair(request.name)
        )

    @requires(Scope.ADMIN)
    async def Reload(self, request: pb.ReloadRequest, caller: Caller) -> pb.ReloadResponse:
        caller.require_unlimited()
        with self._audit.action(caller, "hub.reload", ""):
            await request_reload(self._context.store)
        return pb.ReloadResponse()

    async def _load(self, origin: Origin, caller: Caller) -> Snapshot:
        return await open_definitions(self._context, origin, caller).load()

    def _edit(self, origin: Origin, caller: Caller) -> Operations:
        from clawspan_registry.editing.operations import Operations

        return Operations(self._context, self._audit, origin, caller)


def _chosen(snapshot: Snapshot, name: str, caller: Caller) -> list[Definition]:
    if name:
        return [snapshot.servers[snapshot.find(name, caller)]]
    return status.by_name(snapshot.visible_to(caller))


def _host(caller: Caller) -> str:
    return "" if caller.local else os.uname().nodename
