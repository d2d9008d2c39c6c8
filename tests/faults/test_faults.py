import pytest

from tests.faults import scenario
from tests.faults.checker import violations


@pytest.mark.timeout(600)
def test_every_guarantee_holds_while_each_part_is_killed_paused_and_rolled(tmp_path):
    history = scenario.run(tmp_path, seed=6, rounds=1, longest_pause=3)
    assert not violations(history), "\n".join(violations(history))
    assert min(history.written.values()) > 100
    assert sum(history.acknowledged.values()) > 100
    assert len(history.rotations) > 20
