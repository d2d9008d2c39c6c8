"""The watermarks of a Gateway's log: how far each of its sessions is known to be in it."""

from typing import NamedTuple

import msgspec

from clawspan_common.mcp.jsonrpc import encode

#: When a client first attached, by our clock. Nothing older is ever caught up.
SINCE = "since"
#: By the Gateway's clock, a moment up to which everything is in the log.
SYNCED = "synced"
SESSION = "s:"
#: The `…_requested` event of each approval that the log, or its admin log, has not seen resolved.
APPROVAL, ADMIN_APPROVAL = "a:", "A:"


class Mark(NamedTuple):
    #: The last message appended; empty if there is none since `at`.
    message_id: str
    #: By the Gateway's clock, in milliseconds.
    at: int


def session_mark(key: str, mark: Mark) -> tuple[str, bytes]:
    return SESSION + key, encode(mark)


def session_marks(marks: dict[str, bytes]) -> dict[str, Mark]:
    return {
        name.removeprefix(SESSION): msgspec.json.decode(value, type=Mark)
        for name, value in marks.items()
        if name.startswith(SESSION)
    }
