from contextlib import aclosing

import pytest

from clawspan_cli.compose import composed
from tests.registry.hub.rig import Rig


@pytest.fixture
async def rig(tmp_path):
    async with composed() as context, aclosing(Rig(context, tmp_path)) as rig:
        yield rig


@pytest.fixture
def log(tmp_path):
    return tmp_path / "upstream.log"


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr("clawspan_registry.hub.pool.TICK_SECONDS", 0.02)
