"""The two approval APIs: by kind, for a device's own, and by id, for any paired device."""

from functools import partial
from typing import Annotated

import msgspec

from clawspan_cli.simulated.approvals import Approval, Decision, Kind
from clawspan_cli.simulated.methods.table import LATER, METHODS, method
from clawspan_cli.simulated.state import State
from clawspan_cli.simulated.wire import (
    APPROVALS,
    Count,
    Json,
    Link,
    Name,
    Params,
    Refusal,
)


class Request(Params, kw_only=True):
    session_key: str | None = None
    agent_id: str | None = None
    timeout_ms: Count = 0
    two_phase: bool = False


class ExecRequest(Request):
    command: Name
    cwd: str | None = None
    host: str | None = None


class PluginRequest(Request):
    title: Name
    description: Name
    plugin_id: str | None = None
    severity: str | None = None
    tool_name: str | None = None


class Id(Params):
    id: Name


class Answer(Id):
    decision: Decision


class KindedAnswer(Answer):
    kind: Kind


def _request(kind: Kind, state: State, link: Link, params: Request) -> object:
    request_id, request = link.request_id, msgspec.to_builtins(params)
    del request["timeoutMs"], request["twoPhase"]

    def report(approval: Approval) -> None:
        link.answer(request_id, approval.times() | {"decision": approval.decision})

    approval = state.approvals.open(
        kind, request, requester=link, timeout_ms=params.timeout_ms, on_end=report
    )
    return approval.times() | {"status": "accepted"} if params.two_phase else LATER


def _list(kind: Kind, state: State, link: Link, params: Params) -> list[Json]:
    pending = state.approvals.pending()
    return [a.requested() for a in pending if a.kind == kind and a.belongs_to(link)]


def _not_found() -> Refusal:
    return Refusal("unknown or expired approval id", details={"reason": "APPROVAL_NOT_FOUND"})


def _resolve(kind: Kind, state: State, link: Link, params: Answer) -> Json:
    approval = state.approvals.all.get(params.id)
    if not approval or approval.kind != kind or not approval.belongs_to(link):
        raise _not_found()
    if approval.status == "pending" and params.decision not in approval.allowed:
        details = {"reason": "APPROVAL_ALLOW_ALWAYS_UNAVAILABLE"}
        raise Refusal(f"{params.decision} is unavailable for this approval", details=details)
    state.approvals.end(approval, params.decision, link)
    if approval.decision is None:
        raise _not_found()
    if approval.decision != params.decision:
        raise Refusal("approval already resolved", details={"reason": "APPROVAL_ALREADY_RESOLVED"})
    return {"ok": True}


def _enter(kind: Kind, request: type[Request]) -> None:
    METHODS[f"{kind}.approval.request"] = APPROVALS, request, partial(_request, kind)
    METHODS[f"{kind}.approval.list"] = APPROVALS, Params, partial(_list, kind)
    METHODS[f"{kind}.approval.resolve"] = APPROVALS, Answer, partial(_resolve, kind)


_enter("exec", ExecRequest)
_enter("plugin", PluginRequest)


def _find(state: State, link: Link, approval_id: str) -> Approval:
    if approval_id not in state.approvals.all or not state.approvals.all[approval_id].open_to(link):
        raise _not_found()
    return state.approvals.all[approval_id]


@method("approval.get", APPROVALS)
def get(state: State, link: Link, params: Id) -> Json:
    return {"approval": _find(state, link, params.id).record()}


@method("approval.resolve", APPROVALS)
def resolve(state: State, link: Link, params: KindedAnswer) -> Json:
    """An answer that does not fit the approval denies it."""
    approval = _find(state, link, params.id)
    applied = approval.status == "pending"
    fits = params.kind == approval.kind and params.decision in approval.allowed
    state.approvals.end(approval, params.decision if fits else "deny", link)
    if applied and not fits:
        approval.ending["reason"] = "malformed-verdict"
    return {"applied": applied, "approval": approval.record()}


class Finished(Params):
    limit: Annotated[int, msgspec.Meta(ge=1, le=100)] = 50


@method("approval.history", APPROVALS)
def history(state: State, link: Link, params: Finished) -> Json:
    ended = [a.record() for a in reversed(state.approvals.all.values()) if a.status != "pending"]
    return {"items": ended[: params.limit]}
