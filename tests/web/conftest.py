import pytest

from tests.support.machine import Machine
from tests.support.web import Ui, create_token


@pytest.fixture(scope="package")
def ui(tmp_path_factory):
    """One `clawspan ui` for these tests, each of which writes the config that it needs."""
    with Machine(tmp_path_factory.mktemp("web")) as machine:
        yield Ui(machine)


@pytest.fixture(scope="package")
def tokens(ui):
    made = {"reader": ["read"], "caller": ["call"], "other": ["call"], "admin": ["admin"]}
    made["limited"] = ["read,call", "--server", "a"]
    return {name: create_token(ui.machine, name, *options) for name, options in made.items()}


@pytest.fixture
def save(ui):
    def write(servers, gateway=None, **settings):
        config = {"mcp": {"servers": servers, **settings}}
        if gateway:
            remote = {"url": gateway.url, "token": gateway.token}
            config["gateway"] = {"mode": "remote", "remote": remote}
        ui.machine.write_config(config)

    write({})
    return write


@pytest.fixture
def owner(ui, save):
    return ui.owner()
