import pytest

from tests.oauth.replicas import Replicas
from tests.support.oidc_mock import MockProvider


@pytest.fixture
def provider():
    with MockProvider() as provider:
        yield provider


@pytest.fixture
async def replicas():
    async with Replicas() as replicas:
        yield replicas


@pytest.fixture
async def on_both_stores(store_env, monkeypatch):
    for name, value in store_env.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
async def docs(replicas, provider):
    """The login to `provider`'s server, as one replica sees it."""
    return await replicas.login(provider)
