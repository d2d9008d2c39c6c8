"""What one client may see and do, beyond what its token allows."""

from dataclasses import dataclass

from clawspan_bridge.events.entry import APPROVAL_TYPES, GAP, Stored
from clawspan_bridge.transcript import Row


@dataclass(frozen=True)
class Policy:
    #: Allow-lists; an empty one allows everything.
    channels: frozenset[str] = frozenset()
    sessions: frozenset[str] = frozenset()
    read_only: bool = False
    no_approvals: bool = False

    @property
    def restricted(self) -> bool:
        return bool(self.channels or self.sessions)

    def allows(self, session_key: str, channel: str) -> bool:
        return (not self.sessions or session_key in self.sessions) and (
            not self.channels or channel in self.channels
        )

    def allows_all_of(self, row: Row) -> bool:
        mixed = self.channels and row.gathers_channels()
        return not mixed and self.allows(row.key, row.channel_name())

    def shows(self, event: Stored) -> bool:
        if self.no_approvals and event.type in APPROVAL_TYPES:
            return False
        if event.type == GAP and not event.channel:  # A loss is never passed over in silence.
            return not (self.sessions and event.session) or event.session in self.sessions
        return self.allows(event.session, event.channel)
