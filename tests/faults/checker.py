"""Holds the history of a fault run to docs/guarantees.md."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.support.gateway_process import Message

MAX_STALL = 1.0
#: How long after a bridge has gone the stalls count against it.
STALL_WINDOW = 2.0
#: A kill this near to a rotation may have come between its request and our write.
ROTATION_WINDOW = 0.5


@dataclass
class History:
    """Times are seconds since the epoch."""

    #: For each chat, how many messages its Gateway wrote.
    written: dict[str, int] = field(default_factory=dict)
    #: For each client, the messages in order of arrival, each with the time of that.
    received: dict[str, list[tuple[Message, float]]] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    #: For each text given to messages_send, whether the tool said that it was sent.
    acknowledged: dict[str, bool] = field(default_factory=dict)
    #: The texts that reached the channel.
    sent: list[str] = field(default_factory=list)
    bridge_losses: list[float] = field(default_factory=list)
    oauth_kills: list[float] = field(default_factory=list)
    rotations: list[float] = field(default_factory=list)
    #: For each login that the provider ended, when it last rotated that login's token.
    lost_logins: list[float] = field(default_factory=list)


def violations(history: History) -> list[str]:
    found = [f"a client was told of a gap: {gap}" for gap in history.gaps]
    for client, arrivals in history.received.items():
        found += (f"{client}: {fault}" for fault in _misdeliveries(history.written, arrivals))
    counts = Counter(history.sent)
    found += (
        f"{text!r} went out {counts[text]} times, {'' if said_sent else 'un'}acknowledged"
        for text, said_sent in history.acknowledged.items()
        if counts[text] > 1 or (said_sent and not counts[text])
    )
    if (stall := longest_stall(history)) > MAX_STALL:
        found.append(f"an event took {stall:.2f} s when a bridge went")
    # The one loss that is not ruled out: the new token died with its holder.
    found += (
        f"the login was lost after the rotation at {rotation:.1f}"
        for rotation in history.lost_logins
        if not any(abs(kill - rotation) <= ROTATION_WINDOW for kill in history.oauth_kills)
    )
    return found


def _misdeliveries(written, arrivals):
    numbers = defaultdict(list)
    for message, _ in arrivals:
        numbers[message.chat].append(message.number)
    for chat, count in written.items():
        got = numbers[chat]
        if missing := sorted(set(range(1, count + 1)) - set(got)):
            yield f"{chat} lacks {len(missing)} messages, such as {missing[:5]}"
        if repeated := [number for number, times in Counter(got).items() if times > 1]:
            yield f"{chat} has {len(repeated)} messages twice, such as {repeated[:5]}"
        firsts = list(dict.fromkeys(got))
        if firsts != sorted(firsts):
            yield f"{chat} is out of order"


def longest_stall(history: History) -> float:
    """The longest delivery among the messages that were under way when a bridge went."""
    delays = (
        arrived - max(message.written, loss)
        for arrivals in history.received.values()
        for message, arrived in arrivals
        for loss in history.bridge_losses
        if message.written <= loss + STALL_WINDOW and arrived >= loss
    )
    return max(delays, default=0.0)
