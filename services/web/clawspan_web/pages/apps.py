"""Showing an MCP App: to a signed-in user, or to whoever holds a ticket to that one view."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from clawspan.v1 import registry_apps_pb2
from clawspan.v1.registry_apps_pb2 import (
    GetAppSettingsRequest,
    GetViewRequest,
    GetViewResponse,
    ListViewsRequest,
    RedeemTicketRequest,
    RelayViewRequestRequest,
)
from clawspan_common import VERSION, replica
from clawspan_common.errors import FailedPrecondition, InvalidArgument, NotFound, Unauthenticated
from clawspan_web import cookies
from clawspan_web.guard import framing
from clawspan_web.rendering import render_page
from clawspan_web.routing import (
    MAX_ACTION_BYTES,
    action,
    json_response,
    page,
    public,
    read_fields,
    while_connected,
)
from clawspan_web.sandbox import policy
from clawspan_web.sandbox.listener import Sandbox
from clawspan_web.seal import Sealed
from clawspan_web.site import User

if TYPE_CHECKING:
    from clawspan.v1.registry_apps_pb2_grpc import AppServiceAsyncStub

GRANT_HEADER = "x-clawspan-grant"


class Grant(Sealed, frozen=True):
    """What a ticket is exchanged for, since an open App outlasts the ticket's two minutes."""

    view: str


class Ticket(msgspec.Struct):
    ticket: str


class View(msgspec.Struct):
    view: str


class AppRequest(View):
    method: str
    params: dict[str, Any] = {}


def _sandbox(request: Request) -> Sandbox:
    sandbox: Sandbox = request.app.state.sandbox
    return sandbox


async def frame_headers(request: Request) -> Mapping[str, str]:
    """For a page that may come to show an App. Loading one reports whatever is wrong."""
    try:
        return framing(await _sandbox(request).origin_for(cookies.origin_of(request)))
    except (FailedPrecondition, InvalidArgument):
        return {}


async def _describe(request: Request, found: GetViewResponse) -> dict[str, object]:
    """All that the page's script needs to host the App."""
    ui = cookies.origin_of(request)
    declared = policy.declared_by(json.loads(found.ui_json or "{}"))
    return {
        "id": found.view.id,
        "title": f"{found.view.server}: {found.view.tool}",
        "frame": policy.frame_url(await _sandbox(request).origin_for(ui), ui, declared),
        "csp": declared,
        "html": found.html,
        "tool": found.tool_json,
        "arguments": found.arguments_json,
        "result": found.result_json,
        "readOnly": found.read_only,
        "hostVersion": VERSION,
    }


async def _relay(request: Request, apps: AppServiceAsyncStub, asked: AppRequest) -> dict[str, str]:
    relayed = RelayViewRequestRequest(
        view_id=asked.view, method=asked.method, params_json=json.dumps(asked.params)
    )
    answer = await while_connected(request, replica.seek(lambda: apps.RelayViewRequest(relayed)))
    return {"result": answer.result_json, "failure": answer.error_json}


async def show_views(_: Request, user: User) -> Response:
    apps: AppServiceAsyncStub = user.client(registry_apps_pb2)
    origin, views = user.site.origin(), None
    if (await apps.GetAppSettings(GetAppSettingsRequest(origin=origin))).enabled:
        views = (await apps.ListViews(ListViewsRequest(origin=origin))).views
    return render_page("apps", user=user, path="/apps", views=views)


async def show_view(request: Request, user: User) -> Response:
    view = request.query_params.get("id", "")
    return render_page(
        "view", 200, await frame_headers(request), user=user, path="/apps", view=view
    )


async def load(request: Request, user: User, named: View) -> dict[str, object]:
    apps: AppServiceAsyncStub = user.client(registry_apps_pb2)
    asked = GetViewRequest(origin=user.site.origin(), view_id=named.view)
    try:
        found = await replica.seek(lambda: apps.GetView(asked))
    except NotFound:
        asked.rebuild = True
        found = await apps.GetView(asked)
    return await _describe(request, found)


async def relay(request: Request, user: User, asked: AppRequest) -> dict[str, str]:
    return await _relay(request, user.client(registry_apps_pb2), asked)


async def show_ticketed(request: Request) -> Response:
    """The ticket is in the URL's fragment, so this page is the same for everyone."""
    return render_page("ticket", 200, await frame_headers(request))


async def redeem(request: Request) -> Response:
    site = cookies.site_of(request)
    apps: AppServiceAsyncStub = site.peers.client(registry_apps_pb2)
    ticket = RedeemTicketRequest(ticket=(await read_fields(request, Ticket)).ticket)
    opened = await replica.seek(lambda: apps.RedeemTicket(ticket))
    asked = GetViewRequest(origin=site.origin(), view_id=opened.view_id)
    found = await replica.seek(lambda: apps.GetView(asked))
    grant = site.seal.close(Grant(opened.expire_time.ToMilliseconds() / 1000, opened.view_id))
    return json_response(await _describe(request, found) | {"grant": grant})


async def relay_ticketed(request: Request) -> Response:
    site = cookies.site_of(request)
    grant = site.seal.open(request.headers.get(GRANT_HEADER, ""), Grant)
    asked = await read_fields(request, AppRequest, MAX_ACTION_BYTES) if grant else None
    if not grant or not asked or asked.view != grant.view:
        raise Unauthenticated("This App's time is up. Ask for a new link.")
    return json_response(await _relay(request, site.peers.client(registry_apps_pb2), asked))


routes = [
    page("/apps", show_views),
    page("/apps/view", show_view),
    action("/apps/load", View, load),
    action("/apps/relay", AppRequest, relay),
    public("/apps/open", show_ticketed, "GET"),
    public("/apps/open/load", redeem, "POST"),
    public("/apps/open/relay", relay_ticketed, "POST"),
]
