"""Gateways, their live events and open approvals, and the audit trail."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from clawspan.v1 import bridge_gateways_pb2, bridge_pb2, registry_audit_pb2
from clawspan.v1.bridge_gateways_pb2 import ListGatewaysRequest
from clawspan.v1.bridge_pb2 import (
    EventFilter,
    ListApprovalsRequest,
    PollEventsRequest,
    ResolveApprovalRequest,
    WatchEventsRequest,
)
from clawspan.v1.registry_audit_pb2 import ListAuditEntriesRequest, WatchAuditEntriesRequest
from clawspan_common.errors import ClawspanError
from clawspan_common.rpc.access import Scope
from clawspan_web import cookies
from clawspan_web.rendering import element_id, render_page, render_part
from clawspan_web.routing import Reply, action, page
from clawspan_web.site import User
from clawspan_web.streaming import EventStream, event

if TYPE_CHECKING:
    from clawspan.v1.bridge_gateways_pb2_grpc import GatewayServiceAsyncStub
    from clawspan.v1.bridge_pb2_grpc import BridgeServiceAsyncStub
    from clawspan.v1.registry_audit_pb2_grpc import AuditServiceAsyncStub

#: A live list shows no more than this, so a burst is not rendered only to be dropped.
MAX_ENTRIES = 200
GATEWAY_POLL_SECONDS = 2.0
_APPROVAL_EVENTS = EventFilter(
    types=[f"{k}_approval_{p}" for k in ("exec", "plugin") for p in ("requested", "resolved")]
)

#: Changes to a page, each with the cursor from which to go on after it.
Updates = AsyncGenerator[tuple[int, Reply], None]


class Answer(msgspec.Struct):
    gateway: str
    kind: str
    id: str
    decision: str
    all: bool = False


def live(path: str, follow: Callable[[Request, User, int], Updates]) -> Route:
    """A stream of updates. The browser reconnects by itself, and says where it had got to."""

    async def frames(request: Request, user: User) -> AsyncGenerator[bytes, None]:
        cursor = request.headers.get("last-event-id") or request.query_params.get("after", "")
        after = int(cursor) if cursor.isdecimal() and len(cursor) < 18 else 0
        try:
            async with aclosing(follow(request, user, after)) as updates:
                async for reached, reply in updates:
                    if not await cookies.sign_in_of(request):
                        return
                    yield event(json.dumps(reply).encode(), cursor=reached)
        except ClawspanError as error:
            yield event(json.dumps(error.message).encode(), b"problem")

    async def show(request: Request, user: User) -> Response:
        return EventStream(frames(request, user), user.site.stopping)

    return page(path, show)


def _bridge(user: User) -> BridgeServiceAsyncStub:
    bridge: BridgeServiceAsyncStub = user.client(bridge_pb2)
    return bridge


async def _gateways(user: User) -> list[bridge_gateways_pb2.Gateway]:
    service: GatewayServiceAsyncStub = user.client(bridge_gateways_pb2)
    found = await service.ListGateways(ListGatewaysRequest(selection=user.site.gateways()))
    return list(found.gateways)


async def show_gateways(_: Request, user: User) -> Response:
    return render_page("gateways", user=user, path="/gateways", gateways=await _gateways(user))


async def follow_gateways(_: Request, user: User, _after: int) -> Updates:
    shown = ""
    while True:
        html = render_part("activity", "gateways", await _gateways(user))
        if html != shown:
            yield 0, Reply(swap={"gateways": (shown := html)})
        await asyncio.sleep(GATEWAY_POLL_SECONDS)


async def show_events(_: Request, user: User) -> Response:
    user.caller.require(Scope.READ)
    return render_page("events", user=user, path="/events")


async def follow_events(_: Request, user: User, after: int) -> Updates:
    asked = WatchEventsRequest(selection=user.site.gateways(), after_cursor=after)
    async for batch in _bridge(user).WatchEvents(asked):
        added = [render_part("activity", "gap", batch.gap)] if batch.HasField("gap") else []
        added += [render_part("activity", "event", found) for found in batch.events[-MAX_ENTRIES:]]
        outages = {"outages": render_part("activity", "outages", batch.unavailable)}
        yield batch.next_cursor, Reply(add=added, swap=outages)


async def show_approvals(request: Request, user: User) -> Response:
    bridge, selection, wide = _bridge(user), user.site.gateways(), "all" in request.query_params
    # The cursor comes first, so that nothing falls between the list and the stream.
    now = await bridge.PollEvents(PollEventsRequest(selection=selection, all_approvals=wide))
    asked = ListApprovalsRequest(selection=selection, all_approvals=wide)
    shown = {"found": await bridge.ListApprovals(asked), "after": now.next_cursor, "wide": wide}
    return render_page("approvals", user=user, path="/approvals", **shown)


async def follow_approvals(request: Request, user: User, after: int) -> Updates:
    """A settled approval keeps its place, so that no other's button slides under the pointer."""
    selection, wide = user.site.gateways(), "all" in request.query_params
    asked = WatchEventsRequest(
        selection=selection, after_cursor=after, filter=_APPROVAL_EVENTS, all_approvals=wide
    )
    async for batch in _bridge(user).WatchEvents(asked):
        if batch.HasField("gap"):  # Only a new list can tell what is open now.
            yield batch.next_cursor, Reply(go="/approvals" + "?all" * wide)
        added, swap = [], {"outages": render_part("activity", "outages", batch.unavailable)}
        for found in batch.events:
            approval = found.approval
            if found.type.endswith("_requested"):
                added.append(render_part("activity", "approval", approval, user.caller))
            else:
                swap |= _settled(found.gateway, approval.id, approval.decision)
        yield batch.next_cursor, Reply(add=added, swap=swap)


async def answer(_: Request, user: User, given: Answer) -> Reply:
    asked = ResolveApprovalRequest(
        selection=user.site.gateways(given.gateway),
        id=given.id,
        kind=given.kind,
        decision=given.decision,
        all_approvals=given.all,
    )
    await _bridge(user).ResolveApproval(asked)
    return Reply(swap=_settled(given.gateway, given.id, given.decision))


def _settled(gateway: str, approval_id: str, decision: str) -> dict[str, str]:
    place = f"{element_id(gateway, approval_id)}-choice"
    return {place: render_part("activity", "settled", place, decision)}


async def show_audit(_: Request, user: User) -> Response:
    trail: AuditServiceAsyncStub = user.client(registry_audit_pb2)
    found = await trail.ListAuditEntries(ListAuditEntriesRequest(limit=MAX_ENTRIES))
    return render_page("audit", user=user, path="/audit", found=found)


async def follow_audit(_: Request, user: User, after: int) -> Updates:
    trail: AuditServiceAsyncStub = user.client(registry_audit_pb2)
    async for batch in trail.WatchAuditEntries(WatchAuditEntriesRequest(after_cursor=after)):
        if entries := batch.entries[-MAX_ENTRIES:]:
            added = [render_part("activity", "audited", entry) for entry in entries]
            yield entries[-1].cursor, Reply(add=added)


routes = [
    page("/gateways", show_gateways),
    live("/gateways/live", follow_gateways),
    page("/events", show_events),
    live("/events/live", follow_events),
    page("/approvals", show_approvals),
    live("/approvals/live", follow_approvals),
    action("/approvals/answer", Answer, answer),
    page("/audit", show_audit),
    live("/audit/live", follow_audit),
]
