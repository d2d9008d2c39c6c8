import asyncio
import os
import random
import stat

import pytest

from clawspan.v1 import oauth_secrets_pb2 as secrets_pb
from clawspan.v1 import oauth_vault_pb2 as pb
from clawspan_common.errors import ClawspanError, DataLoss, FailedPrecondition, InvalidArgument
from clawspan_common.settings import state_dir
from clawspan_oauth.vault.cipher import Cipher
from tests.support.machine import ROOT_TOKEN

OLD, NEW = "o" * 32, "n" * 32


class Vault:
    def __init__(self, context):
        self.rpc, self.secrets = context.peers.client(pb), context.peers.client(secrets_pb)
        self.records = context.store.space("oauth").records

    async def put(self, name, value, **options):
        return (await self.rpc.PutItem(pb.PutItemRequest(name=name, value=value, **options))).value

    async def get(self, name):
        item = await self.rpc.GetItem(pb.GetItemRequest(name=name))
        return item.value if item.found else None

    async def delete(self, name):
        await self.rpc.DeleteItem(pb.DeleteItemRequest(name=name))

    async def rotate(self):
        return await self.secrets.RotateKey(secrets_pb.RotateKeyRequest())


@pytest.fixture
async def vault(on_both_stores, replicas):
    return Vault(await replicas.start())


async def test_an_item_is_kept_encrypted_until_it_is_deleted(vault):
    assert await vault.get("device") is None
    await vault.put("device", b"plain to see")
    assert await vault.get("device") == b"plain to see"
    assert not any(b"plain" in record.value for record in (await vault.records.scan("")).values())
    assert stat.S_IMODE((state_dir() / "secret.key").stat().st_mode) == 0o600
    await vault.delete("device")
    assert await vault.get("device") is None


async def test_replicas_that_race_agree_on_one_value(vault, replicas):
    vaults = [Vault(await replicas.start()) for _ in range(5)]
    puts = (each.put("device", os.urandom(8), only_if_absent=True) for each in vaults)
    assert set(await asyncio.gather(*puts)) == {await vault.get("device")}


async def test_a_value_copied_to_another_name_does_not_open(vault):
    await vault.put("a", b"1")
    await vault.records.put("sealed/item/b", (await vault.records.get("sealed/item/a")).value)
    with pytest.raises(DataLoss, match="copied from another"):
        await vault.get("b")


async def test_a_wrong_key_reads_nothing_and_changes_nothing(vault, monkeypatch):
    monkeypatch.setenv("CLAWSPAN_SECRET_KEY", OLD)
    await vault.put("a", b"1")
    before = await vault.records.scan("")
    monkeypatch.setenv("CLAWSPAN_SECRET_KEY", NEW)
    attempts = vault.get("a"), vault.put("a", b"2"), vault.put("b", b"2"), vault.delete("a")
    for attempt in (*attempts, vault.rotate()):
        with pytest.raises(FailedPrecondition, match="not in CLAWSPAN_SECRET_KEY"):
            await attempt
    assert await vault.records.scan("") == before


async def test_a_lost_key_file_is_not_replaced_by_a_new_one(vault):
    await vault.put("a", b"1")
    (state_dir() / "secret.key").unlink()
    with pytest.raises(FailedPrecondition, match=r"secret\.key"):
        await vault.put("a", b"2")
    assert not (state_dir() / "secret.key").exists()


async def test_a_short_key_is_refused(vault, monkeypatch):
    monkeypatch.setenv("CLAWSPAN_SECRET_KEY", "hunter2")
    with pytest.raises(InvalidArgument, match="at least 32"):
        await vault.put("a", b"1")


async def test_supplied_keys_rotate_without_a_gap(vault, monkeypatch):
    monkeypatch.setenv("CLAWSPAN_SECRET_KEY", OLD)
    await vault.put("a", b"1")
    monkeypatch.setenv("CLAWSPAN_SECRET_KEY", f"{NEW},{OLD}")
    assert await vault.get("a") == b"1"
    assert [(await vault.rotate()).resealed for _ in range(2)] == [1, 0]
    monkeypatch.setenv("CLAWSPAN_SECRET_KEY", NEW)
    await vault.put("b", b"2")
    assert await vault.get("a") == b"1"


async def test_a_generated_key_rotates_under_a_replica_that_keeps_writing(vault, replicas):
    other, file = Vault(await replicas.start()), state_dir() / "secret.key"
    await other.put("first", b"1")
    first_key = file.read_text().strip()

    async def write():
        for number in range(20):
            await other.put(str(number), bytes([number]))
            await asyncio.sleep(0)

    await asyncio.gather(write(), vault.rotate(), other.rotate())
    await vault.rotate()
    assert first_key not in file.read_text()
    assert [await other.get(str(n)) for n in range(20)] == [bytes([n]) for n in range(20)]


def test_no_change_to_a_sealed_value_goes_unnoticed():
    cipher, chance = Cipher([OLD], "a test"), random.Random(1)
    for _ in range(300):
        value = chance.randbytes(chance.randrange(40))
        sealed = bytearray(cipher.seal("name", value))
        assert cipher.open("name", bytes(sealed)) == value
        place = chance.randrange(len(sealed))
        sealed[place] ^= chance.randrange(1, 256)
        for broken in (sealed, sealed[:place]):
            with pytest.raises(ClawspanError):
                cipher.open("name", bytes(broken))


def test_a_value_in_a_newer_format_asks_for_an_upgrade():
    cipher = Cipher([OLD], "a test")
    with pytest.raises(FailedPrecondition, match="Upgrade clawspan"):
        cipher.open("name", b"\x02" + cipher.seal("name", b"1")[1:])


def test_only_a_deployment_on_redis_must_be_given_its_key(machine, redis_env):
    env = redis_env | {"CLAWSPAN_ROOT_TOKEN": ROOT_TOKEN}
    refused = machine.run("run", "oauth", "--listen", "127.0.0.1:0", env=env, check=False)
    assert refused.returncode == 1 and "needs CLAWSPAN_SECRET_KEY" in refused.stderr
    machine.run("secret", "set", "key", input="value", env=redis_env)
    key = {"CLAWSPAN_SECRET_KEY_FILE": str(machine.state / "secret.key")}
    remote = {"CLAWSPAN_OAUTH": machine.serve("oauth", env=env | key).address}
    assert (
        "key" in machine.run("secret", "list", env=remote | {"CLAWSPAN_TOKEN": ROOT_TOKEN}).stdout
    )
