"""Requests about prompts and resources, each sent to the server that it concerns."""

import asyncio
from collections.abc import Callable, Iterable

import msgspec

from clawspan_common.errors import ClawspanError
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Fields, Json, Message, RpcError
from clawspan_registry.hub.listing import owners_of
from clawspan_registry.hub.toolbox import Server, Toolbox
from clawspan_registry.upstream.channel import Listener
from clawspan_registry.upstream.connection import offers


class _Subject(msgspec.Struct):
    name: str = ""
    uri: str = ""


class _Completion(msgspec.Struct):
    ref: Json


async def forward(server: Server, method: str, params: Json, listener: Listener | None) -> Fields:
    return await server.runtime.run(lambda link: link.request(method, params, listener))


async def get_prompt(toolbox: Toolbox, message: Message, params: Json, listener: Listener) -> Json:
    server, name = await _prompt(toolbox, message.params_as(_Subject).name)
    return await forward(server, message.method, params | {"name": name}, listener)


async def read_resource(
    toolbox: Toolbox, message: Message, params: Json, listener: Listener
) -> Json:
    uri = message.params_as(_Subject).uri
    refusals = []
    for server in await owners_of(toolbox, uri):
        try:
            return await forward(server, message.method, params, listener)
        except RpcError as refusal:
            refusals.append(refusal)
    raise (
        refusals[0]
        if refusals
        else RpcError(jsonrpc.NO_RESOURCE, "No such resource.", {"uri": uri})
    )


async def complete(toolbox: Toolbox, message: Message, params: Json, listener: Listener) -> Json:
    subject = message.params_as(_Completion).ref
    if subject.get("type") == "ref/prompt":
        server, name = await _prompt(toolbox, str(subject.get("name")))
        servers, params = [server], params | {"ref": subject | {"name": name}}
    else:
        servers = await owners_of(toolbox, str(subject.get("uri")))
    try:
        if servers:
            return await forward(servers[0], message.method, params, listener)
    except RpcError as refusal:
        # The hub offers it, even if a server does not.
        if refusal.code != jsonrpc.METHOD_NOT_FOUND:
            raise
    return {"completion": {"values": []}}


METHODS = {
    "prompts/get": get_prompt,
    "resources/read": read_resource,
    "completion/complete": complete,
}


async def subscribe(toolbox: Toolbox, wanted: Callable[[], set[str]]) -> None:
    """Bring each server's subscriptions in line with the client's, which may change meanwhile."""
    held = {uri for s in toolbox.servers.values() for uri in _subscriptions(toolbox, s)}
    owners = {uri: (await owners_of(toolbox, uri))[:1] for uri in wanted() - held}
    uris, changed = wanted(), []
    for server in toolbox.servers.values():
        before, catalog = _subscriptions(toolbox, server), server.runtime.catalog
        if catalog and offers(catalog.capabilities, "resources", "subscribe"):
            after = (before | {uri for uri, found in owners.items() if server in found}) & uris
            if after != before:
                server.runtime.audience.clients[toolbox.client] = after
                changed.append(server)
    await apply_wishes(toolbox, changed)


async def apply_wishes(toolbox: Toolbox, servers: Iterable[Server]) -> None:
    async def apply(server: Server) -> None:
        try:
            await server.runtime.apply_wishes()
        except ClawspanError as error:
            toolbox.client.warn(f"{server.name}: {error.message}")

    await asyncio.gather(*map(apply, servers))


def _subscriptions(toolbox: Toolbox, server: Server) -> frozenset[str]:
    return server.runtime.audience.clients[toolbox.client]


async def _prompt(toolbox: Toolbox, name: str) -> tuple[Server, str]:
    server = toolbox.server_of(name)
    if server and server.rules.permits("prompts/get"):
        if prompt := (await server.offer()).prompts.get(name):
            return server, prompt.key
        if not server.rules.prefixed:
            return server, name
    raise RpcError(jsonrpc.INVALID_PARAMS, f'Unknown prompt "{name[:200]}".')
