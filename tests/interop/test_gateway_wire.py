"""Holds the simulated Gateway to the real one: the same wire tests, and the terminal's."""

import pytest

from tests.cli.simulated.contract import *  # noqa: F403
from tests.cli.terminal_contract import *  # noqa: F403


@pytest.fixture
def gateway(real_gateway):
    return real_gateway


@pytest.fixture
def person(machine, gateway):
    machine.env["OPENCLAW_CONFIG_PATH"] = str(gateway.config_path)
    return machine
