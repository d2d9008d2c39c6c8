"""Literal secrets in the definitions of a deployment."""

import asyncio

import pytest

from clawspan.v1 import oauth_vault_pb2 as vault_pb
from clawspan_common.errors import FailedPrecondition, PermissionDenied
from clawspan_common.rpc.access import Caller, Scope
from clawspan_registry.definitions import sealing

pytestmark = pytest.mark.parametrize("store_env", ["redis"], indirect=True)


@pytest.fixture(autouse=True)
def key(isolated, monkeypatch):
    monkeypatch.setenv("CLAWSPAN_SECRET_KEY", "k" * 32)


def keyed(secret):
    return {"url": "https://a.example/mcp", "headers": {"X-Api-Key": secret}}


async def items(registry):
    return await registry.context.store.space("oauth").records.scan("sealed/item/")


async def test_concurrent_edits_all_land_and_leave_one_item_and_no_secret(registry):
    wanted = {f"s{n}": keyed(f"hunter2-{n}") for n in range(30)}
    reading = [registry.servers() for _ in range(30)]
    setting = [registry.set(name, **entry) for name, entry in wanted.items()]
    *_, seen = await asyncio.gather(*setting, asyncio.gather(*reading))
    assert all(servers.items() <= wanted.items() for servers in seen)
    assert await registry.servers() == wanted
    stored = await registry.context.store.space("registry").records.get("definitions")
    assert b"hunter2" not in stored.value and len(await items(registry)) == 1


async def test_the_item_goes_with_the_last_secret(registry):
    await registry.set("a", **keyed("hunter2"))
    await registry.set("a", **keyed("${secret:a}"))
    assert not await items(registry)


async def test_a_reader_whose_item_an_edit_has_just_replaced_reads_again(registry, monkeypatch):
    await registry.set("a", **keyed("hunter2-old"))
    usual = sealing.Sealer.open

    async def overtaken(self, section, item):
        monkeypatch.setattr(sealing.Sealer, "open", usual)
        await registry.set("a", **keyed("hunter2-new"))
        sealing._latest.clear()
        return await usual(self, section, item)

    monkeypatch.setattr(sealing.Sealer, "open", overtaken)
    assert await registry.servers() == {"a": keyed("hunter2-new")}


async def test_a_wrong_key_changes_nothing_and_a_lost_one_costs_only_the_secrets(
    registry, monkeypatch
):
    await registry.set("a", **keyed("hunter2"))
    monkeypatch.setenv("CLAWSPAN_SECRET_KEY", "w" * 32)
    with pytest.raises(FailedPrecondition, match="key"):
        await registry.set("b", command="sh")
    records = registry.context.store.space("oauth").records
    for name in await records.scan(""):
        await records.delete(name)
    assert await registry.servers() == {"a": keyed("***")}
    await registry.set("a", **keyed("hunter3"))
    assert await registry.servers() == {"a": keyed("hunter3")}


@pytest.mark.parametrize(
    ("item", "caller"),
    [
        ("device-key", Caller("registry", frozenset([Scope.REGISTRY]))),
        ("device-key", Caller("admin", frozenset([Scope.ADMIN]))),
        ("registry/x", Caller("bridge", frozenset([Scope.BRIDGE]))),
        ("registry/x", Caller("limited", frozenset([Scope.ADMIN]), servers=frozenset("a"))),
    ],
)
async def test_an_item_is_its_own_services_alone(registry, item, caller):
    vault = registry.context.peers.place("oauth").servicer(vault_pb)
    for rpc in ("GetItem", "PutItem", "DeleteItem"):
        with pytest.raises(PermissionDenied):
            await getattr(vault, rpc)(getattr(vault_pb, f"{rpc}Request")(name=item), caller)
