"""What the services say of themselves, whether they are here or deployed."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from clawspan.v1 import bridge_gateways_pb2, oauth_access_pb2, registry_apps_pb2, registry_pb2
from clawspan_cli import oneshot
from clawspan_cli.security import findings
from clawspan_cli.security.findings import WARN, Finding
from clawspan_common.errors import ClawspanError
from clawspan_common.rpc.endpoints import configured_endpoint
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.bridge_gateways_pb2_grpc import GatewayServiceAsyncStub
    from clawspan.v1.oauth_access_pb2_grpc import AccessServiceAsyncStub
    from clawspan.v1.registry_apps_pb2_grpc import AppServiceAsyncStub
    from clawspan.v1.registry_pb2_grpc import RegistryServiceAsyncStub


async def check_services(peers: Peers) -> list[Finding]:
    checks = {"MCP Apps": _apps, "The servers": _servers, "The tokens": _tokens}
    if configured_endpoint("bridge"):  # The local one would have to be started and to connect.
        checks["The Gateways"] = _gateways
    found = await asyncio.gather(*(_tried(what, check(peers)) for what, check in checks.items()))
    return [finding for some in found for finding in some]


async def _tried(what: str, check: Awaitable[list[Finding]]) -> list[Finding]:
    """A check that cannot run must not look like one that passed."""
    try:
        return await check
    except ClawspanError as error:
        return [Finding("audit.incomplete", WARN, f"{what} could not be checked.", error.message)]


async def _apps(peers: Peers) -> list[Finding]:
    apps: AppServiceAsyncStub = peers.client(registry_apps_pb2)
    asked = registry_apps_pb2.GetAppSettingsRequest(origin=oneshot.origin(peers, "registry"))
    found = await apps.GetAppSettings(asked)
    origin = found.sandbox_origin if found.enabled else ""
    return [*findings.of_apps(found.enabled), *findings.of_url("The sandbox of MCP Apps", origin)]


async def _servers(peers: Peers) -> list[Finding]:
    registry: RegistryServiceAsyncStub = peers.client(registry_pb2)
    origin = oneshot.origin(peers, "registry")
    checked = await registry.CheckServers(registry_pb2.CheckServersRequest(origin=origin))
    status = await registry.GetStatus(registry_pb2.GetStatusRequest(origin=origin))
    remote = [server for server in status.servers if server.transport != "stdio"]
    plain = [found for s in remote for found in findings.of_url(f"Server {s.name}", s.launch)]
    return [*findings.of_servers(checked.servers), *plain]


async def _tokens(peers: Peers) -> list[Finding]:
    access: AccessServiceAsyncStub = peers.client(oauth_access_pb2)
    listed = await access.ListTokens(oauth_access_pb2.ListTokensRequest())
    return [found for token in listed.tokens for found in findings.of_token(token)]


async def _gateways(peers: Peers) -> list[Finding]:
    service: GatewayServiceAsyncStub = peers.client(bridge_gateways_pb2)
    listed = await service.ListGateways(bridge_gateways_pb2.ListGatewaysRequest())
    return [found for g in listed.gateways for found in findings.of_url(f"Gateway {g.name}", g.url)]
