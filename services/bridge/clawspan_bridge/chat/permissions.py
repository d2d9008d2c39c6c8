"""Listing and answering a Gateway's approvals."""

import asyncio
from contextlib import suppress

from clawspan_bridge.events.approvals import KINDS, session_of
from clawspan_bridge.gateway.connection import Connection
from clawspan_bridge.gateway.protocol import State
from clawspan_bridge.view import Gateway, View, combined
from clawspan_common.errors import Conflict, InvalidArgument, NotFound, Unavailable
from clawspan_common.mcp.jsonrpc import Json
from clawspan_common.rpc.access import Scope

DECISIONS = ("allow-once", "allow-always", "deny")
#: How long a caller waits for a new connection to have subscribed to every session.
SWEEP_PATIENCE = 60.0


async def list_open(view: View, gateway: str = "") -> Json:
    found, unavailable = await view.on_each(lambda each: _open_on(view, each), gateway)
    approvals = [approval for some in found.values() for approval in some]
    approvals.sort(key=lambda approval: approval["createdAtMs"] or 0)
    return {"approvals": approvals} | ({"unavailable": unavailable} if unavailable else {})


async def _open_on(view: View, gateway: Gateway) -> list[Json]:
    follower = gateway.source.follower
    deadline = asyncio.get_running_loop().time() + SWEEP_PATIENCE
    while True:
        await gateway.connection()
        if problem := gateway.source.problem:
            raise problem.with_traceback(None)
        with suppress(TimeoutError):
            async with asyncio.timeout(1):  # Then look again whether the connection still stands.
                await follower.caught_up.wait()
                assert follower.approvals
                await follower.approvals.swept()
                if gateway.source.link.state is State.CONNECTED:
                    return [
                        shown(gateway.name, approval)
                        for approval in follower.approvals.current()
                        if view.policy.allows(session_of(approval), follower.channel_of(approval))
                    ]
        if asyncio.get_running_loop().time() > deadline:
            raise Unavailable(f"The approvals of {gateway.name} are still being read. Try again.")


def shown(gateway: str, approval: Json) -> Json:
    named = {"gateway": gateway, "kind": approval["approvalKind"], "id": approval["id"]}
    return named | {key: approval.get(key) for key in ("request", "createdAtMs", "expiresAtMs")}


async def respond(
    view: View, kind: str, approval_id: str, decision: str, gateway: str = ""
) -> Json:
    view.caller.require(Scope.APPROVE)
    if decision not in DECISIONS:
        raise InvalidArgument(f"The decision is one of {', '.join(DECISIONS)}.")
    with view.bridge.audit.action(view.caller, "approval.answer", approval_id) as audited:
        holder = await _holder(view, approval_id, gateway)
        audited.target = f"{holder.name}/{approval_id}"
        connection = await holder.connection()
        approval = await _call(connection, "approval.get", {"id": approval_id})
        if approval["status"] == "pending":
            params = _verdict(approval, kind, decision)
            approval = await _call(connection, "approval.resolve", params)
        if holder.source.follower.approvals:
            holder.source.follower.approvals.forget(approval_id)
        if approval.get("decision") != decision:
            raise Conflict(
                f"approval already resolved: it is {approval['status']}, and that stands.",
                reason="APPROVAL_ALREADY_RESOLVED",
            )
        audited.outcome = decision
        return {"gateway": holder.name, "result": {"ok": True}}


def _verdict(approval: Json, kind: str, decision: str) -> Json:
    """The Gateway takes a wrong kind, or a decision that it did not offer, as a denial."""
    offered = approval["presentation"]
    if offered["kind"] not in KINDS or kind not in ("", offered["kind"]):
        raise InvalidArgument(f"{approval['id']} is of the kind {offered['kind']}, and still open.")
    if decision not in (allowed := offered.get("allowedDecisions", DECISIONS)):
        raise InvalidArgument(
            f"{approval['id']} takes only {' or '.join(allowed)}, and is still open."
        )
    return {"id": approval["id"], "kind": offered["kind"], "decision": decision}


async def _call(connection: Connection, method: str, params: Json) -> Json:
    try:
        approval: Json = (await connection.call(method, params))["approval"]
    except InvalidArgument as error:
        raise _not_open(params["id"]) if error.reason == "APPROVAL_NOT_FOUND" else error from None
    return approval


async def _holder(view: View, approval_id: str, name: str) -> Gateway:
    gateways = view.chosen(name)
    if len(gateways) == 1 and not view.policy.restricted:
        return gateways[0]
    holders = [
        a["gateway"] for a in (await list_open(view, name))["approvals"] if a["id"] == approval_id
    ]
    if len(holders) > 1:
        raise InvalidArgument(f"{approval_id} is open on {holders}. Say which with `gateway`.")
    if not holders:
        raise combined(down) if (down := view.problems(name)) else _not_open(approval_id)
    return view.chosen(holders[0])[0]


def _not_open(approval_id: str) -> NotFound:
    return NotFound(
        f"No approval {approval_id} is open: it is unknown, answered or expired.",
        reason="APPROVAL_NOT_FOUND",
    )
