"""Listing and answering a Gateway's approvals."""

import asyncio
from contextlib import suppress

from clawspan_bridge.events.approvals import KINDS, session_of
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
        with suppress(TimeoutError):
            async with asyncio.timeout(1):  # Then look again whether the connection still stands.
                await follower.caught_up.wait()
                assert follower.approvals
                await follower.approvals.swept()
                if gateway.source.link.state is State.CONNECTED:
                    return [
                        shown(gateway.name, approval)
                        for approval in follower.approvals.current()
                        if view.policy.allows(
                            key := session_of(approval), follower.channels.get(key, "")
                        )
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
    kind = kind or ("plugin" if approval_id.startswith("plugin:") else "exec")
    if decision not in DECISIONS or kind not in KINDS:
        raise InvalidArgument(f"The decision is one of {DECISIONS}, and the kind one of {KINDS}.")
    with view.bridge.audit.action(view.caller, "approval.answer", approval_id) as audited:
        holder = await _holder(view, approval_id, gateway)
        audited.target = f"{holder.name}/{approval_id}"
        params = {"id": approval_id, "kind": kind, "decision": decision}
        try:
            answer = await (await holder.connection()).call("approval.resolve", params)
        except InvalidArgument as error:
            raise (
                _not_open(approval_id) if error.reason == "APPROVAL_NOT_FOUND" else error
            ) from None
        if holder.source.follower.approvals:
            holder.source.follower.approvals.forget(approval_id)
        standing = answer.get("approval", {})
        if not answer.get("applied") and standing.get("decision") != decision:
            raise Conflict(
                f"approval already resolved: it is {standing.get('status')}, and that stands.",
                reason="APPROVAL_ALREADY_RESOLVED",
            )
        if standing.get("decision", decision) != decision:
            raise Conflict(
                f"The Gateway did not take {decision}: it is now {standing.get('status')}.",
                reason="DECISION_NOT_TAKEN",
            )
        audited.outcome = decision
        return {"gateway": holder.name, "result": {"ok": True}}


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
