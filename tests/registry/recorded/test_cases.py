"""The cases that need the reference servers are replayed in `tests/interop`."""

import pytest

from tests.registry.recorded.replay import CASES, needs_reference_servers, replay

SELF_CONTAINED = [case for case in CASES if not needs_reference_servers(case)]
#: Between them they use every command.
REMOTE = (
    "read-show-and-list",
    "configure-probe-gates-the-write",
    "tools-desktop-recipe",
    "add-remote-oauth-recipe",
    "unset-one-then-missing",
    "probe-partial-failure-and-disabled",
    "oauth-login-code-probe-logout",
    "file-broken-is-left-alone",
    "file-env-reference-survives-a-write",
    "read-no-config-file",
)


@pytest.mark.parametrize("case", SELF_CONTAINED, ids=lambda case: case["name"])
def test_a_case_recorded_from_openclaw_holds(case, machine):
    assert replay(case, machine) == []


@pytest.mark.parametrize("name", REMOTE)
def test_it_holds_against_a_registry_that_runs_elsewhere(name, machine):
    (case,) = (case for case in CASES if case["name"] == name)
    assert replay(case, machine, remote=True) == []


def test_a_case_that_does_not_hold_is_reported(machine):
    steps = [{"argv": ["set", "a", "{}"], "exit": 1}]
    case = {"config": None, "steps": steps, "mcp": None, "unchanged": True}
    assert len(replay(case, machine)) == 3
