"""What a demo or a test does to the simulated Gateway: chat, stop it, and make it misbehave."""

import functools
import secrets
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Concatenate, Literal, ParamSpec, Self, TypeVar

from clawspan_cli.simulated import agent
from clawspan_cli.simulated.approvals import Kind
from clawspan_cli.simulated.channel import PHOTO
from clawspan_cli.simulated.handshake import Door
from clawspan_cli.simulated.loop import LoopThread
from clawspan_cli.simulated.methods.table import LATER
from clawspan_cli.simulated.server import Server
from clawspan_cli.simulated.sessions import (
    FORUM_ID,
    GROUP_ID,
    OWNER_ID,
    Entry,
    Route,
    new_id,
    said,
)
from clawspan_cli.simulated.state import State
from clawspan_cli.simulated.tls import self_signed
from clawspan_cli.simulated.wire import Json, Refusal

OWNER_CHAT = Route(OWNER_ID).session_key
FIRST_BULK_CHAT = 100_000

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _on_loop(
    function: Callable[Concatenate["SimulatedGateway", Arguments], Result],
) -> Callable[Concatenate["SimulatedGateway", Arguments], Result]:
    @functools.wraps(function)
    def there(self: "SimulatedGateway", /, *a: Arguments.args, **k: Arguments.kwargs) -> Result:
        return self.thread.call(lambda: function(self, *a, **k))

    return there


class SimulatedGateway:
    """A context manager. Its methods may be called from any thread, and are done on return.

    With `remote`, a new device must be paired, as one on another host must. Without `echo` the
    agent stays quiet. `token` is the password too, if `auth` says so.
    """

    def __init__(
        self,
        *,
        auth: Literal["token", "password"] = "token",
        token: str | None = None,
        config: Json | None = None,
        port: int = 0,
        tls: bool = False,
        remote: bool = False,
        echo: bool = True,
        tick_ms: int = 30_000,
        thread: LoopThread | None = None,
    ) -> None:
        self.token = token or secrets.token_hex(24)
        self.echo = echo
        #: A fixed answer in place of the echo.
        self.model_reply: str | None = None
        context, self.fingerprint = self_signed() if tls else (None, "")
        self.state = State(Door(auth, self.token, remote), config or {})
        self.server = Server(self.state, port, tick_ms, context)
        self.outbox = self.state.channel.outbox.calls
        self.wait_outbox = self.state.channel.outbox.wait
        self._shared_thread = thread
        self._undelivered: list[Callable[[], None]] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.thread = self._shared_thread or stack.enter_context(LoopThread())
            self.start()
            stack.callback(self.stop, kill=True)
            self._cleanup = stack.pop_all()
        self.port = self.server.port
        self.url = f"{'wss' if self.fingerprint else 'ws'}://127.0.0.1:{self.port}"
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self) -> None:
        self.thread.run(self.server.start())
        while self._undelivered:
            self.thread.call(self._undelivered.pop(0))

    def stop(self, *, kill: bool = False) -> None:
        """Sessions and devices stay; approvals and idempotency keys go. `kill` is a crash."""
        self.thread.run(self.server.stop(kill))

    def restart(self, *, kill: bool = False) -> None:
        self.stop(kill=kill)
        self.start()

    # Chats

    @_on_loop
    def inject(
        self,
        text: str = "",
        *,
        sender: int = OWNER_ID,
        group: bool = False,
        topic: int | None = None,
        photo: bool = False,
        file: tuple[str, str, bytes] | None = None,
        channel: str = "telegram",
    ) -> Json:
        """An inbound message, which waits while the Gateway is down.

        The chat is the sender's own, the group, or a topic of the forum. `file` is a name, a
        content type and bytes. Returns `chat_id`, `session_key` and the channel's `message_id`.
        """
        route = Route(FORUM_ID if topic else GROUP_ID if group else sender, topic, channel)
        number = next(self.state.channel.ids)
        file = ("photo.png", "image/png", PHOTO) if photo else file

        def deliver() -> None:
            session = self.state.session(route.session_key, route)
            media = self._keep(*file) if file else None
            self.state.append(session, Entry("user", text, sender, number, media))
            if self.echo:
                agent.take_turn(self.state, route, text, self.model_reply)

        if self.server.running:
            deliver()
        else:
            self._undelivered.append(deliver)
        return {"chat_id": route.chat_id, "message_id": number, "session_key": route.session_key}

    def _keep(self, name: str, content_type: str, data: bytes) -> Json:
        path = f"/simulated/workspace/media/inbound/{new_id()}/{name}"
        self.state.media[path] = content_type, data
        kind = content_type.partition("/")[0]
        kind = kind if kind in ("image", "audio", "video") else "document"
        return {"path": path, "url": path, "contentType": content_type, "kind": kind}

    @_on_loop
    def write(
        self, *texts: str, session_key: str = OWNER_CHAT, role: str = "user", sender: int = OWNER_ID
    ) -> list[str]:
        """Append to a transcript without the agent, even while down. Returns the transcript ids.

        A session that is new here has no route, but for the owner's chat.
        """
        route = Route(OWNER_ID) if session_key == OWNER_CHAT else None
        session, ids = self.state.session(session_key, route), []
        for text in texts:
            if role == "user":
                entry = Entry(role, text, sender, next(self.state.channel.ids))
            else:
                entry = said(text)
                entry.role = role
            ids.append(self.state.append(session, entry).id)
        return ids

    @_on_loop
    def add_sessions(self, count: int, *, channel: str = "telegram") -> list[str]:
        """Empty direct chats, made without an event. Returns their keys, oldest first."""
        first = FIRST_BULK_CHAT + len(self.state.sessions)
        routes = (Route(chat, channel=channel) for chat in range(first, first + count))
        return [self.state.session(route.session_key, route).key for route in routes]

    @_on_loop
    def reset_session(self, key: str) -> None:
        self.state.reset(self.state.sessions[key])

    @_on_loop
    def delete_session(self, key: str) -> None:
        self.state.delete(self.state.sessions[key])

    @_on_loop
    def patch_session(self, key: str, /, *, announce: bool = True, **fields: Any) -> None:
        """Change its `route` (a Route or None), `label` or `archived`."""
        vars(self.state.sessions[key]).update(fields)
        if announce:
            self.state.changed(self.state.sessions[key], reason="patch")

    # Approvals and pairing

    @_on_loop
    def raise_approval(
        self,
        text: str = "uname -s",
        *,
        kind: Kind = "exec",
        session_key: str | None = OWNER_CHAT,
        timeout_ms: int = 0,
        private: bool = False,
    ) -> str:
        """One that belongs to no client's device; if `private`, only an admin sees it.

        Returns its id.
        """
        request: Json = {"title": text, "description": text, "pluginId": "simulated"}
        request = {"command": text, "host": "gateway"} if kind == "exec" else request
        request["sessionKey"] = session_key
        return self.state.approvals.open(kind, request, timeout_ms=timeout_ms, private=private).id

    @_on_loop
    def end_approval(self, approval_id: str, decision: str | None) -> None:
        """Answer it from elsewhere, or with None let it expire."""
        self.state.approvals.end(self.state.approvals.all[approval_id], decision)

    def decision(self, approval_id: str) -> str | None:
        return self.state.approvals.all[approval_id].decision

    @_on_loop
    def approve_pairing(self) -> list[str]:
        """Approve every waiting device. Returns the ids of their requests."""
        requests = [request_id for request_id, _ in self.state.door.pending.values()]
        for request_id in requests:
            self.state.door.approve(request_id)
        return requests

    def change_token(self, token: str) -> None:
        self.token = self.state.door.secret = token

    # Faults

    @_on_loop
    def drop_connections(self) -> None:
        for link in self.state.links:
            link.drop()
        self.state.links.clear()

    @_on_loop
    def lose_events(self, count: int = 1) -> None:
        """Each open connection misses its next events, which leaves a gap in `seq`."""
        for link in self.state.links:
            link.events_to_lose += count

    @_on_loop
    def go_silent(self) -> None:
        """Open connections stay open, but carry nothing more. New ones work."""
        for link in self.state.links:
            link.silent = True

    def swallow(self, method: str, *, executed: bool = True) -> None:
        """The next call of `method` gets no response."""
        self.server.faults[method].append(lambda run: (executed and run(), LATER)[1])

    def fail(self, method: str, message: str = "simulated failure") -> None:
        """The next call of `method` is refused as UNAVAILABLE."""
        self.server.faults[method].append(lambda _: Refusal(message, "UNAVAILABLE"))

    def before(self, method: str, action: Callable[[], object]) -> None:
        """Do `action` between the arrival of the next call of `method` and its handling."""
        self.server.faults[method].append(lambda run: (action(), run())[1])

    def refuse_channel(self, reason: str | None = "Forbidden: bot was blocked by the user") -> None:
        """Sends and actions fail until this is called with None."""
        self.state.channel.refusal = reason

    # What it saw

    @property
    def connection_attempts(self) -> int:
        return self.server.attempts

    @_on_loop
    def followers(self) -> int:
        """How many connections have called `sessions.subscribe`."""
        return sum(link.follows_all for link in self.state.links)

    @_on_loop
    def calls(self, method: str) -> list[Json]:
        """The params of the recent calls of `method`, oldest first."""
        return [params for name, params in self.server.calls if name == method]
