"""The checker must be able to fail."""

from dataclasses import replace

import pytest

from tests.faults.checker import History, violations
from tests.support.gateway_process import Message


def arrivals(*numbers, delay=0.1):
    return {"client": [(Message("chat", n, 10.0 + n), 10.0 + n + delay) for n in numbers]}


SOUND = History(
    written={"chat": 3},
    received=arrivals(1, 2, 3),
    acknowledged={"made": True, "unknown": False, "refused": False},
    sent=["made", "unknown"],
    bridge_losses=[11.5],
    oauth_kills=[20.1],
    lost_logins=[20.0],
)


def test_a_sound_history_passes():
    assert violations(SOUND) == []


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"received": arrivals(1, 2)}, "lacks 1"),
        ({"received": arrivals(1, 2, 2, 3)}, "twice"),
        ({"received": arrivals(1, 3, 2)}, "out of order"),
        ({"received": arrivals(1, 2, 3, delay=1.2)}, "took 1.20 s"),
        ({"gaps": ["trimmed"]}, "gap"),
        ({"sent": ["unknown"]}, "0 times"),
        ({"sent": ["made", "unknown", "unknown"]}, "2 times"),
        ({"oauth_kills": []}, "login was lost"),
        ({"lost_logins": [18.0]}, "login was lost"),
    ],
)
def test_each_kind_of_violation_is_found(change, complaint):
    (found,) = violations(replace(SOUND, **change))
    assert complaint in found
