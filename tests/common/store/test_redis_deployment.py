"""Redis as a deployment has it: with TLS, ACLs, a replica and Sentinel."""

import asyncio
import shutil
import signal
from contextlib import asynccontextmanager

import pytest

from clawspan_common import metrics
from clawspan_common.errors import FailedPrecondition, InvalidArgument, Unavailable
from clawspan_common.store.interface import NewEvent
from clawspan_common.store.redis import RedisStore
from tests.support.certificates import Authority
from tests.support.ports import free_port
from tests.support.sentinel import PRIMARY, RedisNode, SentinelGroup
from tests.support.waiting import eventually, until


@asynccontextmanager
async def opened(url):
    store = RedisStore(url)
    try:
        yield store, store.space("oauth").records
    finally:
        await store.close()


async def works(store):
    try:
        await store.check()
    except Unavailable:
        return False
    return True


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-ttl"])
async def test_a_redis_that_evicts_is_refused_before_anything_is_written(policy, tmp_path):
    with RedisNode(tmp_path, f"maxmemory-policy {policy}") as node:
        async with opened(f"redis://127.0.0.1:{node.port}") as (store, records):
            for use in (store.check, lambda: records.put("a", b"1")):
                with pytest.raises(FailedPrecondition, match=f"{policy}.*noeviction"):
                    await use()
            assert node.ask("DBSIZE") == 0
            node.ask("CONFIG", "SET", "maxmemory-policy", "noeviction")
            assert await records.put("a", b"1")


@pytest.mark.parametrize(
    "url",
    [
        "http://:hunter2@localhost",
        "redis://:hunter2@localhost:port",
        "redis://localhost?hunter2=1",
        "redis+sentinel://:hunter2@localhost:26379",
        "redis+sentinel://:hunter2@localhost/main",
        "rediss://:hunter2@localhost?ssl_ca_certs=/absent",
        "rediss://:hunter2@localhost?ssl_cert_reqs=CERT_NONE",
    ],
)
def test_a_bad_url_is_refused_without_being_shown(url):
    with pytest.raises(InvalidArgument, match="CLAWSPAN_REDIS_URL") as raised:
        RedisStore(url)
    assert "hunter2" not in raised.value.message


def test_a_password_that_breaks_the_url_is_named_as_a_cause():
    with pytest.raises(InvalidArgument, match="Percent-encode"):
        RedisStore("redis://:base/64+@localhost")


async def test_a_cancellation_is_never_lost_whenever_it_comes(shared_redis):
    async with opened(shared_redis.url) as (_, records):
        cancelled = False

        async def read_on():
            while not cancelled:
                await records.get("a")

        for steps in range(100):
            cancelled, task = False, asyncio.create_task(read_on())
            for _ in range(steps):
                await asyncio.sleep(0)
            cancelled = task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()


async def test_no_sentinel_is_an_outage_that_shows_no_password():
    url = f"redis+sentinel://:hunter2@127.0.0.1:{free_port()}/main?sentinel_password=hunter2"
    async with opened(url) as (store, _):
        with pytest.raises(Unavailable, match="no Sentinel names") as raised:
            await store.check()
    assert "hunter2" not in raised.value.message


async def test_a_sentinel_that_wants_a_password_leads_to_the_option_for_it(tmp_path):
    with RedisNode(tmp_path, sentinel=True) as node:
        node.ask("ACL", "SETUSER", "default", ">hunter2")
        async with opened(f"redis+sentinel://:hunter2@127.0.0.1:{node.port}/main") as (store, _):
            with pytest.raises(Unavailable, match="sentinel_password"):
                await store.check()


async def test_a_redis_that_answers_but_takes_no_writes_is_counted_for_an_alert(tmp_path):
    with RedisNode(tmp_path) as node:
        async with opened(f"redis://127.0.0.1:{node.port}") as (store, records):
            await records.put("a", b"1")
            node.ask("CONFIG", "SET", "maxmemory", 1)
            errors = metrics.ALL["redis_errors"]
            before = errors.read()[()]
            with pytest.raises(Unavailable, match=r"is full\. Raise its maxmemory"):
                await records.put("a", b"2")
            assert errors.read()[()] == before + 1
            assert await works(store) and (await records.get("a")).value == b"1"


async def test_tls_verifies_redis_and_follows_a_new_authority(tmp_path):
    right, trusted = Authority(tmp_path), Authority(tmp_path).file
    with RedisNode(tmp_path, tls=(*right.issue(), right.file)) as node:
        async with opened(f"rediss://127.0.0.1:{node.port}?ssl_ca_certs={trusted}") as (_, records):
            with pytest.raises(Unavailable, match="certificate verify failed"):
                await records.put("a", b"1")
            shutil.copy(right.file, trusted)
            assert await records.put("a", b"1", durable=True)


async def test_a_durable_write_waits_for_the_replica_until_that_counts_as_gone(tmp_path):
    with (
        RedisNode(tmp_path, "repl-diskless-sync-delay 0", "repl-ping-replica-period 1") as primary,
        RedisNode(tmp_path, f"replicaof 127.0.0.1 {primary.port}") as replica,
    ):
        until(lambda: primary.ask("INFO", "replication").get("slave0", {}).get("offset"))
        async with opened(f"redis://127.0.0.1:{primary.port}") as (_, records):
            await asyncio.gather(*(records.get("a") for _ in range(8)))  # Fills the pool.
            replica.process.send_signal(signal.SIGSTOP)
            write = asyncio.ensure_future(records.put("a", b"1", durable=True))
            await eventually(lambda: primary.ask("INFO", "clients")["blocked_clients"])
            assert not write.done()
            replica.process.send_signal(signal.SIGCONT)
            await write
            assert replica.ask("HGET", "clawspan:oauth:values", "a") == "1"
            replica.process.send_signal(signal.SIGSTOP)
            assert await records.put("a", b"2", durable=True)


async def test_under_sentinel_with_tls_a_durable_write_survives_a_failover(tmp_path):
    authority = Authority(tmp_path)
    with SentinelGroup(tmp_path, (*authority.issue(), authority.file), sentinels=1) as group:
        async with opened(group.url) as (store, records):
            await asyncio.gather(*(records.put(f"k{n}", b"1") for n in range(100)))
            await records.put("token", b"rotated", durable=True)
            group.primary().kill()
            assert not await works(store)
            await eventually(lambda: works(store))
            assert (await records.get("token")).value == b"rotated"
            assert await records.put("token", b"again", durable=True)


async def test_a_primary_that_is_being_replaced_takes_writes_but_does_not_confirm_them(tmp_path):
    with SentinelGroup(tmp_path, sentinels=1) as group:
        async with opened(group.url) as (_, early), opened(group.url) as (_, late):
            for records in (early, late):
                await records.put("token", b"old", durable=True)
            old, new, (sentinel,) = group.primary(), group.replica(), group.sentinels
            sentinel.ask("SENTINEL", "FAILOVER", PRIMARY)
            until(lambda: not old.ask("INFO", "replication")["connected_slaves"])
            with pytest.raises(Unavailable, match="being replaced"):
                await early.put("token", b"lost", durable=True)
            until(lambda: sentinel.ask("SENTINEL MASTER", PRIMARY)["port"] == new.port)
            with pytest.raises(Unavailable, match="being replaced"):
                await late.put("token", b"lost", durable=True)
            await late.put("token", b"kept", durable=True)
            assert new.ask("HGET", "clawspan:oauth:values", "token") == "kept"


async def test_a_reader_that_comes_from_a_replaced_primary_misses_nothing_on_the_new_one(tmp_path):
    with SentinelGroup(tmp_path, sentinels=1) as group:
        old, new = group.nodes
        async with (
            opened(f"redis://127.0.0.1:{old.port}") as (behind, records),
            opened(f"redis://127.0.0.1:{new.port}") as (ahead, _),
        ):
            old_log, new_log = behind.space("oauth").log, ahead.space("oauth").log
            await old_log.append([NewEvent("log", "before", b"")])
            await records.put("replicated", b"", durable=True)
            new.ask("REPLICAOF", "NO", "ONE")
            await new_log.append([NewEvent("log", "on the new", b"")])
            (position,) = await old_log.append([NewEvent("log", "on the old", b"")])
            assert [event.key for event in await new_log.read(position, 9)] == ["on the new"]
