import asyncio
import os
import signal
import uuid

import pytest

from tests.support.machine import FOREIGN, Machine
from tests.support.peers import peer, search_path
from tests.support.real_gateway import RealGateway
from tests.support.redis_server import RedisServer

os.environ["PATH"] = search_path()
# A shell starts a background job with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so a skip there would hide a test that never runs."""
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[2]}"
    return report


class _TestLoop(asyncio.SelectorEventLoop):
    def call_soon_threadsafe(self, *arguments, **options):
        """gRPC polls for all loops at once, so a later test gets what a closed one left behind."""
        return None if self.is_closed() else super().call_soon_threadsafe(*arguments, **options)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio", {"loop_factory": _TestLoop}


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """Code that runs inside the test process never sees the developer's own settings or state."""
    for name in [name for name in os.environ if FOREIGN.match(name)]:
        monkeypatch.delenv(name)
    folder = tmp_path_factory.getbasetemp() / uuid.uuid4().hex[:8]
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("CLAWSPAN_STATE_DIR", str(folder / "state"))


@pytest.fixture
def machine(tmp_path):
    with Machine(tmp_path) as machine:
        yield machine


@pytest.fixture(scope="session")
def shared_redis():
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis_env(shared_redis):
    """The settings of an empty namespace in the shared Redis."""
    return {"CLAWSPAN_REDIS_URL": shared_redis.url, "CLAWSPAN_REDIS_NAMESPACE": uuid.uuid4().hex}


@pytest.fixture(params=["sqlite", "redis"])
def store_env(request):
    """Repeats a test on both stores."""
    return request.getfixturevalue("redis_env") if request.param == "redis" else {}


@pytest.fixture(scope="session")
def real_gateway():
    """One real Gateway for the whole run, since each start takes about 20 s. Leave it running."""
    peer("openclaw")
    with RealGateway() as gateway:
        yield gateway
