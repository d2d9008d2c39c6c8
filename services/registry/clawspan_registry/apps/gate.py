"""Who may see a view, and what they get: the lease's content, or an App rebuilt without it."""

from google.protobuf.timestamp_pb2 import Timestamp

from clawspan.v1 import registry_apps_pb2 as pb
from clawspan.v1.origin_pb2 import Origin
from clawspan_common import replica
from clawspan_common.errors import ClawspanError, FailedPrecondition, NotFound
from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Failure, RpcError
from clawspan_common.mcp.session import as_rpc_error
from clawspan_common.rpc.access import Caller, Scope
from clawspan_registry.apps import requests
from clawspan_registry.apps.descriptors import Descriptor
from clawspan_registry.apps.documents import Document, fetch_document
from clawspan_registry.apps.views import View, Views
from clawspan_registry.hub.desk import Desk, as_text, json_object
from clawspan_registry.hub.listing import gather_offers
from clawspan_registry.upstream.catalog import Item

MAX_LISTED = 100
GONE = "There is no such view, or it has expired. Call the tool again."
EXPIRED = "This link has expired. Ask for a new one."


def disabled() -> FailedPrecondition:
    return FailedPrecondition(
        "MCP Apps are off. Run `clawspan config set mcp.apps.enabled true --strict-json`.",
        reason="APPS_DISABLED",
    )


class Gate:
    def __init__(self, views: Views, desk: Desk) -> None:
        self._views, self._desk = views, desk

    async def listed(self, caller: Caller) -> list[pb.ViewDescriptor]:
        found = await self._views.descriptors.newest_first()
        return [_message(d) for d in found if _is_theirs(d, caller)][:MAX_LISTED]

    async def view(self, request: pb.GetViewRequest, caller: Caller) -> pb.GetViewResponse:
        if not request.rebuild:
            _require_here(request.view_id, GONE)
        if not (view := await self._leased(request.view_id, caller)):
            return await self._rebuilt(request.origin, request.view_id, caller)
        response = _response(view.descriptor, view.tool, view.document, not view.server())
        response.arguments_json, response.result_json = map(as_text, (view.arguments, view.result))
        response.expire_time.CopyFrom(_time(view.expires))
        return response

    def redeem(self, ticket: str) -> pb.RedeemTicketResponse:
        _require_here(ticket, EXPIRED)
        if not (view := self._views.redeem(ticket)):
            raise NotFound(EXPIRED)
        return pb.RedeemTicketResponse(view_id=view.descriptor.id, expire_time=_time(view.expires))

    async def relay(
        self, request: pb.RelayViewRequestRequest, caller: Caller
    ) -> pb.RelayViewRequestResponse:
        _require_here(request.view_id, requests.read_only().message)
        if not (view := await self._leased(request.view_id, caller)):
            raise requests.read_only()
        try:
            params = json_object(request.params_json, "The params")
            result = await requests.relay(view, request.method, params)
        except (RpcError, ClawspanError) as error:
            if getattr(error, "reason", "") == requests.READ_ONLY:
                raise
            said = as_rpc_error(error, request.method)
            failure = jsonrpc.encode(Failure(said.code, said.message, said.data))
            return pb.RelayViewRequestResponse(error_json=as_text(failure))
        return pb.RelayViewRequestResponse(result_json=as_text(jsonrpc.encode(result)))

    async def _leased(self, view_id: str, caller: Caller) -> View | None:
        if not (view := self._views.leased(view_id)):
            return None
        if not (
            _is_theirs(view.descriptor, caller) or (view.redeemed and Scope.WEB in caller.scopes)
        ):
            raise NotFound(GONE)
        await view.toolbox.refresh()
        if not view.toolbox.apps_enabled:
            raise disabled()
        return view

    async def _rebuilt(self, origin: Origin, view_id: str, caller: Caller) -> pb.GetViewResponse:
        """With the caller's own rights, since those of the session that opened it are gone."""
        descriptor = await self._views.descriptors.find(view_id)
        if not descriptor or not _is_theirs(descriptor, caller):
            raise NotFound(GONE)
        toolbox = await self._desk.toolbox(origin, descriptor.server, caller)
        if not toolbox.apps_enabled:
            raise disabled()
        for server, offer in (await gather_offers(toolbox)).items():
            if (tool := offer.tools.get(descriptor.tool)) and tool.app_uri == descriptor.uri:
                return _response(descriptor, tool, await fetch_document(server, tool.app_uri), True)
        raise NotFound(f"{descriptor.server} no longer offers this App.")


def _is_theirs(view: Descriptor, caller: Caller) -> bool:
    owns = caller.has(Scope.ADMIN) or (caller.has(Scope.CALL) and caller.name == view.owner)
    return owns and caller.may_use_server(view.server)


def _require_here(held_id: str, message: str) -> None:
    if replica.replica_of(held_id) != replica.REPLICA:
        raise replica.not_here(message)


def _time(seconds: float) -> Timestamp:
    return Timestamp(seconds=int(seconds))


def _message(view: Descriptor) -> pb.ViewDescriptor:
    return pb.ViewDescriptor(
        id=view.id,
        server=view.server,
        tool=view.tool,
        uri=view.uri,
        create_time=_time(view.created),
    )


def _response(view: Descriptor, tool: Item, page: Document, read_only: bool) -> pb.GetViewResponse:
    return pb.GetViewResponse(
        view=_message(view),
        html=as_text(page.html),
        ui_json=as_text(page.ui),
        tool_json=as_text(tool.as_json("name", tool.key)),
        read_only=read_only,
    )
