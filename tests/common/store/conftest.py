import pytest

from clawspan_common.store import open_store


@pytest.fixture
async def open_another(store_env, monkeypatch):
    """Opens one more handle on the test's store, as another replica would."""
    for name, value in store_env.items():
        monkeypatch.setenv(name, value)
    opened = []

    def open_space(name="test"):
        opened.append(open_store())
        return opened[-1].space(name)

    yield open_space
    for store in opened:
        await store.close()


@pytest.fixture
def space(open_another):
    return open_another()
