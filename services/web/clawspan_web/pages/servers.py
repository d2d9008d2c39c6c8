"""`/settings/mcp`: the saved servers, with their switches and probes."""

import asyncio
import json
import shlex

import msgspec
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from clawspan.v1.registry_pb2 import ProbeServersRequest, SetServerRequest, UpdateServerRequest
from clawspan_common.errors import InvalidArgument
from clawspan_web.pages.inventory import (
    editor_part,
    inventory_parts,
    read_inventory,
    read_section,
    registry_of,
)
from clawspan_web.pages.signin import HOME
from clawspan_web.rendering import element_id, render_page, render_part
from clawspan_web.routing import Reply, action, page, public, while_connected
from clawspan_web.site import User


class Named(msgspec.Struct):
    server: str

    def __post_init__(self) -> None:
        if not self.server:  # To the registry, no name means every server.
            raise InvalidArgument("Name a server.")


class Switch(Named):
    enabled: bool


class NewServer(Named):
    #: A URL or a command line.
    launch: str
    transport: str = "streamable-http"
    oauth: bool = False


def entry_of(new: NewServer) -> dict[str, object]:
    launch = new.launch.strip()
    if launch.lower().startswith(("http://", "https://")):
        return {"url": launch, "transport": new.transport} | (
            {"auth": "oauth"} if new.oauth else {}
        )
    if new.oauth:
        raise InvalidArgument(
            "OAuth needs a URL that starts with https://. Give one, or untick it."
        )
    try:
        words = shlex.split(launch)
    except ValueError as error:
        raise InvalidArgument(f"The command cannot be read: {error}. Check its quotes.") from None
    if not words:
        raise InvalidArgument("Give the server's URL, or the command that starts it.")
    return {"command": words[0], "args": words[1:]} if words[1:] else {"command": words[0]}


async def go_home(_: Request) -> Response:
    return RedirectResponse(HOME, 307)


async def show(request: Request, user: User) -> Response:
    inventory, section = await asyncio.gather(read_inventory(user), read_section(user))
    return render_page("servers", user=user, path=HOME, inventory=inventory, section=section)


async def add(_: Request, user: User, new: NewServer) -> Reply:
    request = SetServerRequest(
        origin=user.site.origin(),
        name=new.server,
        entry_json=json.dumps(entry_of(new)),
        create_only=True,
    )
    saved = (await registry_of(user).SetServer(request)).saved
    notice = " ".join([f"Added {new.server}.", *saved.warnings])
    return Reply(swap=await inventory_parts(user), refresh=await editor_part(user), notice=notice)


async def switch(_: Request, user: User, wanted: Switch) -> Reply:
    patch = json.dumps({"enabled": None if wanted.enabled else False})
    request = UpdateServerRequest(origin=user.site.origin(), name=wanted.server, patch_json=patch)
    updated = await registry_of(user).UpdateServer(request)
    changed = "" if updated.removed else wanted.server  # An entry that is left empty goes.
    done = f"{'Enabled' if wanted.enabled else 'Disabled'} {wanted.server}."
    swap, refresh = await asyncio.gather(inventory_parts(user, changed), editor_part(user))
    return Reply(swap=swap, refresh=refresh, notice=" ".join([done, *updated.saved.warnings]))


async def probe(request: Request, user: User, named: Named) -> Reply:
    async def connect() -> Reply:
        asked = ProbeServersRequest(origin=user.site.origin(), name=named.server)
        results = [found.result async for found in registry_of(user).ProbeServers(asked)]
        row = element_id(named.server)
        return Reply(swap={f"{row}-probe": render_part("servers", "probed", row, results[-1])})

    return await while_connected(request, connect())


routes = [
    *(public(alias, go_home, "GET") for alias in ("/", "/mcp", "/settings")),
    page(HOME, show),
    action(f"{HOME}/add", NewServer, add),
    action(f"{HOME}/switch", Switch, switch),
    action(f"{HOME}/probe", Named, probe),
]
