"""Approvals: their life, and which connection may see which."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from clawspan_cli.simulated.sessions import new_id
from clawspan_cli.simulated.wire import ADMIN, APPROVALS, Json, Link, now_ms

Kind = Literal["exec", "plugin"]
Decision = Literal["allow-once", "allow-always", "deny"]
DECISIONS = ["allow-once", "allow-always", "deny"]
TIMEOUT_MS = {"exec": 1_800_000, "plugin": 120_000}

_UNSET_FIELDS = {
    "exec": "cwd host nodeId security ask warningText resolvedPath systemRunPlan sessionId",
    "plugin": "pluginId severity toolName detail",
    "both": "sessionKey agentId scope runId toolCallId turnSourceChannel turnSourceTo "
    "turnSourceAccountId turnSourceThreadId",
}


@dataclass
class Approval:
    kind: Kind
    id: str
    request: Json
    #: None when the agent asks.
    requester: Link | None
    created_at: int
    expires_at: int
    on_end: Callable[["Approval"], None]
    #: Raised in a turn that another device began, as from OpenClaw's own UI.
    private: bool = False
    status: str = "pending"
    decision: str | None = None
    ending: Json = field(default_factory=dict)

    @property
    def allowed(self) -> list[str]:
        return list(self.request.get("allowedDecisions", DECISIONS))

    def times(self) -> Json:
        return {"id": self.id, "createdAtMs": self.created_at, "expiresAtMs": self.expires_at}

    def requested(self) -> Json:
        return {"approvalKind": self.kind, "request": self.request, **self.times()}

    def record(self) -> Json:
        """The form of `approval.*` and `session.approval`."""
        request = self.request
        shown = {"kind": self.kind, "agentId": request["agentId"], "allowedDecisions": self.allowed}
        if self.kind == "exec":
            shown |= {"commandText": request["command"], "commandPreview": None}
            shown |= {key: request[key] for key in ("warningText", "host", "nodeId")}
        else:
            shown |= {key: request[key] for key in ("title", "description", "pluginId", "toolName")}
            shown["severity"] = request["severity"] or "warning"
        record = {"status": self.status, "presentation": shown, "urlPath": f"/approve/{self.id}"}
        return self.times() | record | self.ending

    def belongs_to(self, link: Link) -> bool:
        """Whether `exec.approval.*` and `plugin.approval.*` show it to `link`."""
        own = self.requester is not None and (
            self.requester is link or (link.device and self.requester.device == link.device)
        )
        return link.may(ADMIN) or bool(own and link.may(APPROVALS))

    def open_to(self, link: Link) -> bool:
        """Whether `approval.*` and `session.approval` show it to `link`."""
        return link.may(ADMIN) or bool(link.device and not self.private)


class Approvals:
    def __init__(self, links: set[Link]) -> None:
        self.all: dict[str, Approval] = {}
        self._links = links

    def pending(self) -> list[Approval]:
        return [approval for approval in self.all.values() if approval.status == "pending"]

    def open(
        self,
        kind: Kind,
        request: Json,
        *,
        requester: Link | None = None,
        timeout_ms: int = 0,
        private: bool = False,
        on_end: Callable[[Approval], None] = lambda _: None,
    ) -> Approval:
        timeout_ms = timeout_ms or TIMEOUT_MS[kind]
        request = dict.fromkeys(f"{_UNSET_FIELDS[kind]} {_UNSET_FIELDS['both']}".split()) | request
        if kind == "exec":
            request.setdefault("allowedDecisions", DECISIONS)
        name, now = ("plugin:" if kind == "plugin" else "") + new_id(), now_ms()
        approval = Approval(kind, name, request, requester, now, now + timeout_ms, on_end, private)
        self.all[name] = approval
        asyncio.get_running_loop().call_later(timeout_ms / 1000, self.end, approval, None)
        self._announce(approval, "requested", approval.requested(), but=requester)
        return approval

    def end(self, approval: Approval, decision: str | None, by: Link | None = None) -> None:
        """No decision means that it expired. One that has ended stays as it is."""
        if approval.status != "pending":
            return
        approval.decision = decision
        approval.status = {None: "expired", "deny": "denied"}.get(decision, "allowed")
        approval.ending = {"resolvedAtMs": now_ms(), "reason": "user" if decision else "timeout"}
        if decision:
            approval.ending["decision"] = decision
        payload: Json = {"id": approval.id, "decision": decision or "deny", "ts": now_ms()}
        payload["resolvedBy"] = by.name if by else None
        self._announce(approval, "resolved", payload | {"request": approval.request})
        approval.on_end(approval)

    def cancel_all(self) -> None:
        """What a restart does. No event says so."""
        for approval in self.pending():
            approval.status = "cancelled"
            approval.ending = {"resolvedAtMs": now_ms(), "reason": "gateway-restart"}

    def _announce(
        self, approval: Approval, phase: str, payload: Json, but: Link | None = None
    ) -> None:
        key = approval.request["sessionKey"]
        in_session = {"sessionKey": key, "sourceSessionKey": key, "updatedAtMs": now_ms()}
        in_session["phase"] = "pending" if phase == "requested" else "terminal"
        for link in self._links:
            if link.follows.get(key) and approval.open_to(link):
                link.event("session.approval", in_session | {"approval": approval.record()})
            if link is not but and "approvals" in link.caps and approval.belongs_to(link):
                link.event(f"{approval.kind}.approval.{phase}", payload)
