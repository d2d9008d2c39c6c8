"""Everything that the Gateway holds, and the changes that it announces."""

import msgspec

from clawspan_cli.simulated.approvals import Approvals
from clawspan_cli.simulated.channel import Channel
from clawspan_cli.simulated.handshake import Door
from clawspan_cli.simulated.sessions import Entry, Route, Session, new_id
from clawspan_cli.simulated.wire import READ, Json, Link, now_ms


class State:
    def __init__(self, door: Door, config: Json) -> None:
        self.door, self.config = door, config
        self.links: set[Link] = set()
        self.approvals = Approvals(self.links)
        self.channel = Channel()
        #: Least recently updated first.
        self.sessions: dict[str, Session] = {}
        #: By path: content type and bytes.
        self.media: dict[str, tuple[str, bytes]] = {}
        #: By method and idempotency key: when it was answered, and with what.
        self.answered: dict[tuple[str, str], tuple[int, Json]] = {}

    def session(self, key: str, route: Route | None = None) -> Session:
        """Created if it is new."""
        if key not in self.sessions:
            self.sessions[key] = Session(key, route)
        return self.sessions[key]

    def append(self, session: Session, entry: Entry) -> Entry:
        entry.seq = len(session.entries) + 1
        session.entries.append(entry)
        self._touch(session)
        links = [link for link in self.links if link.follows_all or session.key in link.follows]
        if links and entry.role != "toolResult" and not entry.silent:
            payload = msgspec.Raw(msgspec.json.encode(session.event(entry)))
            for link in links:
                link.event("session.message", payload)
        return entry

    def changed(self, session: Session, **why: str) -> None:
        self._touch(session)
        self._to_followers(session.snapshot() | why)

    def reset(self, session: Session) -> None:
        marker = Entry("system", [{"type": "text", "text": "Reset"}], seq=1)
        session.entries, session.generation = [marker], new_id()
        self.changed(session, reason="reset")

    def delete(self, session: Session) -> None:
        del self.sessions[session.key]
        self._to_followers({"sessionKey": session.key, "sessionId": session.id, "reason": "delete"})

    def broadcast(self, name: str, payload: Json) -> None:
        for link in self.links:
            link.event(name, payload)

    def _touch(self, session: Session) -> None:
        session.updated_at = now_ms()
        if self.sessions.get(session.key) is session:
            self.sessions[session.key] = self.sessions.pop(session.key)

    def _to_followers(self, payload: Json) -> None:
        for link in self.links:
            if link.follows_all and link.may(READ):
                link.event("sessions.changed", payload | {"agentId": "main", "ts": now_ms()})
