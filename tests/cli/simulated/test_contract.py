import pytest

from clawspan_cli.simulated.driver import SimulatedGateway
from tests.cli.simulated.contract import *  # noqa: F403


@pytest.fixture
def gateway():
    with SimulatedGateway() as simulated:
        yield simulated
