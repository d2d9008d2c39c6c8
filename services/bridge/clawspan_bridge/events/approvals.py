"""Which approvals are open on one connection.

Without the admin scope the Gateway shows an agent's or another device's approval only to those
who subscribe to its session, and in a second shape. This subscribes to every session and turns
that shape into the first, which is the one that OpenClaw's bridge shows.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from clawspan_bridge.gateway.connection import Connection, Unanswered
from clawspan_common.errors import ClawspanError, InvalidArgument, PermissionDenied
from clawspan_common.mcp.jsonrpc import Json

KINDS = ("exec", "plugin")
SUBSCRIBERS = 4
RECENTLY_ENDED = 200


def session_of(approval: Json) -> str:
    return str(approval["request"].get("sessionKey") or "")


def summary_of(approval: Json) -> str:
    request = approval["request"]
    words = request.get("command") or ": ".join(
        filter(None, (request.get("title"), request.get("description")))
    )
    return str(words)


def as_requested(snapshot: Json, session_key: str) -> Json:
    """From the session's shape to that of an `….approval.requested` event."""
    request = dict(snapshot["presentation"])
    kind = request.pop("kind")
    if "commandText" in request:
        request["command"] = request.pop("commandText")
    request["sessionKey"] = snapshot.get("sourceSessionKey") or session_key
    times = {name: snapshot.get(name) for name in ("createdAtMs", "expiresAtMs")}
    return {"approvalKind": kind, "id": snapshot["id"], "request": request, **times}


def as_resolved(requested: Json, snapshot: Json) -> Json:
    """One that expired or was cancelled counts as denied, as on the Gateway."""
    return {
        "approvalKind": requested["approvalKind"],
        "id": requested["id"],
        "decision": snapshot.get("decision") or "deny",
        "status": snapshot.get("status"),
        "resolvedBy": (snapshot.get("resolver") or {}).get("id"),
        "ts": snapshot.get("resolvedAtMs"),
        "request": requested["request"],
    }


class OpenApprovals:
    def __init__(self, connection: Connection, report: Callable[[str, Json, bool], None]) -> None:
        """`report` is told the phase, the payload, and whether it happened unobserved."""
        self._connection, self._report = connection, report
        self._open: dict[str, Json] = {}
        #: A replay that was on its way when one ended must not open it again.
        self._ended: deque[str] = deque(maxlen=RECENTLY_ENDED)
        self._watched: set[str] = set()
        self._queued: set[str] = set()
        self._queue: asyncio.PriorityQueue[tuple[int, int, str]] = asyncio.PriorityQueue()
        self._turns = [asyncio.Lock() for _ in range(SUBSCRIBERS)]

    def current(self) -> list[Json]:
        now = time.time() * 1000 + self._connection.skew
        return [found for found in self._open.values() if (found["expiresAtMs"] or now) >= now]

    def watch(self, session_key: str, *, active: bool = True) -> None:
        """An `active` session goes ahead of the sweep over all of them."""
        if session_key not in self._watched:
            self._watched.add(session_key)
            if session_key not in self._queued:  # A catch-up that keeps failing keeps sweeping.
                self._queued.add(session_key)
                self._queue.put_nowait((not active, len(self._watched), session_key))

    def sweep(self, session_keys: Iterable[str]) -> None:
        """Start afresh: subscribing again replays what is pending."""
        self._open.clear()
        self._watched.clear()
        for key in session_keys:
            self.watch(key, active=False)

    async def swept(self) -> None:
        await self._queue.join()

    def on_event(self, name: str, payload: Json) -> None:
        kind, _, phase = name.partition(".approval.")
        if phase == "requested":
            self._requested({**payload, "approvalKind": kind}, recovered=False)
        elif phase == "resolved":
            known = self._open.get(payload["id"], {})
            request = payload.get("request") or known.get("request") or {}
            self._resolved({**payload, "approvalKind": kind, "request": request}, recovered=False)
        elif name == "session.approval":
            snapshot = {"sourceSessionKey": payload.get("sourceSessionKey"), **payload["approval"]}
            requested = as_requested(snapshot, payload["sessionKey"])
            if payload["phase"] == "pending":
                self._requested(requested, recovered=False)
            else:
                self._resolved(as_resolved(requested, snapshot), recovered=False)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for turn in self._turns:
                group.create_task(self._subscribe(turn))

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """To subscribe while a file is sent can lock the Gateway's database and fail the send."""
        async with AsyncExitStack() as held:
            for turn in self._turns:
                await held.enter_async_context(turn)
            yield

    async def load_listed(self) -> None:
        for kind in KINDS:
            for requested in await self._try(f"{kind}.approval.list", {}) or ():
                self._requested({**requested, "approvalKind": kind}, recovered=True)

    async def settle(self, requested: Json) -> None:
        """Find out what became of one that was open before; a crash cancels them unannounced."""
        if requested["id"] not in self._open:
            try:
                found = await self._connection.call("approval.get", {"id": requested["id"]})
            except (InvalidArgument, PermissionDenied):  # Any other failure says nothing of it.
                found = {}
            snapshot = found.get("approval") or {"status": "cancelled"}
            if snapshot["status"] == "pending":
                self._requested(requested, recovered=True)
            else:
                self._resolved(as_resolved(requested, snapshot), recovered=True)

    def forget(self, approval_id: str) -> None:
        self._open.pop(approval_id, None)
        self._ended.append(approval_id)

    async def _subscribe(self, turn: asyncio.Lock) -> None:
        while True:
            *_, key = await self._queue.get()
            self._queued.discard(key)
            params = {"key": key, "includeApprovals": True}
            async with turn:
                answer = await self._try("sessions.messages.subscribe", params)
            if answer is None:
                self._watched.discard(key)  # Its next sign of life brings another attempt.
            for snapshot in (answer or {}).get("approvalReplay", {}).get("approvals", ()):
                self._requested(as_requested(snapshot, key), recovered=True)
            self._queue.task_done()

    async def _try(self, method: str, params: Json) -> Any:
        """None if the Gateway refuses, as for a session whose agent is gone."""
        try:
            return await self._connection.call(method, params)
        except Unanswered:
            raise
        except ClawspanError:
            return None

    def _requested(self, payload: Json, *, recovered: bool) -> None:
        if payload["approvalKind"] in KINDS and not (recovered and payload["id"] in self._ended):
            known = self._open.get(payload["id"], {}).get("request", {})
            self._open[payload["id"]] = payload | {"request": payload["request"] | known}
            self._report("requested", payload, recovered)

    def _resolved(self, payload: Json, *, recovered: bool) -> None:
        if payload["approvalKind"] in KINDS:
            self.forget(payload["id"])
            self._report("resolved", payload, recovered)
