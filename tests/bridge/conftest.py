import pytest

from clawspan_cli.simulated.driver import SimulatedGateway
from tests.bridge.support import Clients
from tests.support.machine import Machine
from tests.support.ports import free_port


@pytest.fixture
def gateway():
    with SimulatedGateway(port=free_port()) as simulated:
        yield simulated


@pytest.fixture
def quiet():
    """A Gateway whose agent does not answer."""
    with SimulatedGateway(echo=False, port=free_port()) as simulated:
        yield simulated


@pytest.fixture(scope="module")
def shared_machine(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("bridge")) as machine:
        yield machine


@pytest.fixture
def serve(shared_machine):
    """Starts clients of a daemon that the tests share. Each test has a Gateway of its own."""
    with Clients(shared_machine) as clients:
        yield clients


@pytest.fixture
def own_serve(machine):
    """The same with a daemon of the test's own."""
    with Clients(machine) as clients:
        yield clients
