"""The saved servers as the page shows them. Reading them starts none."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from clawspan.v1 import registry_pb2
from clawspan.v1.registry_pb2 import (
    CheckServersRequest,
    Finding,
    GetConfigRequest,
    GetStatusRequest,
    ServerStatus,
)
from clawspan_common.errors import FailedPrecondition, InvalidArgument
from clawspan_web.rendering import element_id, indented, render_part
from clawspan_web.site import User

if TYPE_CHECKING:
    from clawspan.v1.registry_pb2_grpc import RegistryServiceAsyncStub

SECTION = "mcp"


class Server(NamedTuple):
    id: str
    status: ServerStatus
    findings: Sequence[Finding]
    include: list[str]
    exclude: list[str]
    #: OpenClaw's word for the state of the shared login; empty where there is none.
    login: str


class Section(NamedTuple):
    text: str
    revision: str


class Inventory(NamedTuple):
    location: str
    servers: list[Server]
    #: About the section as a whole.
    findings: Sequence[Finding]

    @property
    def counts(self) -> dict[str, int]:
        return {
            "Total": len(self.servers),
            "Enabled": sum(server.status.enabled for server in self.servers),
            "OAuth": sum(server.status.auth == "oauth" for server in self.servers),
            "Filtered": sum(bool(server.include or server.exclude) for server in self.servers),
        }


def registry_of(user: User) -> RegistryServiceAsyncStub:
    registry: RegistryServiceAsyncStub = user.client(registry_pb2)
    return registry


async def read_inventory(user: User, checking: str = "") -> Inventory:
    """With `checking`, only that server has its findings."""
    registry, origin = registry_of(user), user.site.origin()
    try:
        status, checked = await asyncio.gather(
            registry.GetStatus(GetStatusRequest(origin=origin)),
            registry.CheckServers(CheckServersRequest(origin=origin, name=checking)),
        )
    except (InvalidArgument, FailedPrecondition) as error:  # The editor is the way to mend it.
        return Inventory("", [], [Finding(level="error", message=error.message)])
    findings = {server.name: server.findings for server in checked.servers}
    servers = [_server(server, findings.get(server.name, ())) for server in status.servers]
    return Inventory(status.location, servers, checked.findings)


def _server(status: ServerStatus, findings: Sequence[Finding]) -> Server:
    kept = json.loads(status.tool_filter_json or "{}")
    login = json.loads(status.auth_status_json or "{}").get("state", "")
    lists = kept.get("include", []), kept.get("exclude", [])
    return Server(element_id(status.name), status, findings, *lists, login)


async def read_section(user: User) -> Section | None:
    """None for a token that is limited to some servers, which cannot save the whole section."""
    if user.caller.servers:
        return None
    request = GetConfigRequest(origin=user.site.origin(), path=SECTION)
    found = await registry_of(user).GetConfig(request)
    return Section(indented(found.value_json), found.revision)


async def editor_part(user: User) -> dict[str, str]:
    section = await read_section(user)
    return {"editor": render_part("editor", "editor", section, user.caller)} if section else {}


async def inventory_parts(user: User, only: str = "") -> dict[str, str]:
    """What a change to every server, or to `only` one, makes out of date."""
    inventory = await read_inventory(user, only)
    parts = {"summary": render_part("servers", "summary", inventory)}
    if server := next((s for s in inventory.servers if s.status.name == only), None):
        return parts | {server.id: render_part("servers", "row", server, user.caller)}
    return parts | {"servers": render_part("servers", "rows", inventory, user.caller)}
