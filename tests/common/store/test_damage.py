"""What each store does when its data is gone, damaged, or from a newer release."""

import sqlite3
import stat
from contextlib import closing

import pytest
import redis

from clawspan_common.errors import DataLoss, FailedPrecondition, Unavailable
from clawspan_common.store.interface import NewEvent, Retention, Rewound
from clawspan_common.store.redis import RedisStore
from clawspan_common.store.sqlite import SqliteStore, records
from clawspan_common.store.sqlite.database import clock
from tests.support.redis_server import RedisServer


def event(key):
    return [NewEvent("a", key, b"x" * 1000)]


@pytest.fixture
async def sqlite(tmp_path):
    store = SqliteStore(tmp_path / "state")
    await store.space("test").log.append([e for n in range(200) for e in event(str(n))])
    await store.close()
    yield store.space("test"), tmp_path / "state" / "test.sqlite"
    await store.close()


@pytest.fixture
async def own_redis():
    with RedisServer(persistent=True) as server:
        store = RedisStore(server.url)
        yield store.space("test"), server
        await store.close()


async def test_sqlite_files_are_for_the_owner_alone(sqlite):
    space, path = sqlite
    await space.records.put("k", b"")
    for file in (path.parent, *path.parent.iterdir()):
        assert stat.S_IMODE(file.stat().st_mode) & 0o077 == 0, file


@pytest.mark.parametrize("kept", [0, 8192])
async def test_a_damaged_file_is_named_and_left_as_it_is(sqlite, kept):
    space, path = sqlite
    damaged = path.read_bytes()[:kept].ljust(path.stat().st_size, b"\x07")
    path.write_bytes(damaged)
    with pytest.raises(DataLoss, match=r"test\.sqlite is damaged.*move it away"):
        await space.log.read(0, 999)
    assert path.read_bytes() == damaged


async def test_a_newer_sqlite_format_is_refused(sqlite):
    space, path = sqlite
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(FailedPrecondition, match=r"format 2.*Upgrade"):
        await space.records.put("k", b"")


async def test_trimming_gives_the_disk_space_back(sqlite):
    space, path = sqlite
    await space.log.trim(Retention(3600, 1, 10**9))
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA freelist_count").fetchone() == (0,)
        assert connection.execute("PRAGMA page_count").fetchone()[0] < 25


async def test_a_dead_holders_lease_lapses_although_the_clock_was_set_back(sqlite, monkeypatch):
    space, _ = sqlite
    assert await space.leases.acquire("login", 10)
    for seconds, free in ((-3600, False), (-3595, False), (-3589, True)):
        monkeypatch.setattr(records, "clock", lambda s=seconds: clock() + s * 10**6)
        assert bool(await space.leases.acquire("login", 10)) == free


async def test_a_newer_redis_format_is_refused_before_any_write(own_redis):
    space, server = own_redis
    with redis.from_url(server.url) as client:
        client.set("clawspan:test:format", 2)
        with pytest.raises(FailedPrecondition, match=r"format 2.*Upgrade"):
            await space.records.put("k", b"")
        assert client.dbsize() == 1


async def test_a_redis_that_lost_appends_says_so_once_and_repeats_no_cursor(own_redis):
    space, server = own_redis
    await space.log.append(event("kept"))
    with redis.from_url(server.url) as client:
        replica = {key: client.dump(key) for key in client.scan_iter()}
        (lost,) = await space.log.append(event("lost"))
        client.flushall()
        for key, value in replica.items():
            client.restore(key, 0, value)
    with pytest.raises(Rewound):
        await space.log.append([])
    kept, again = await space.log.append(event("kept") + event("lost"))
    assert kept == 0 and again > lost


async def test_an_append_that_arrives_late_is_not_taken_for_lost_writes(own_redis):
    space, _ = own_redis
    for key in "abc":
        await space.log.append(event(key))
    await space.log._keys.run("append", space.log._writer, 0)
    assert await space.log.append(event("d")) != [0]


async def test_a_killed_redis_is_an_outage_and_then_has_everything(own_redis):
    space, server = own_redis
    await space.log.append(event("before"))
    server.kill()
    with pytest.raises(Unavailable, match="Redis is not available"):
        await space.log.append(event("during"))
    server.start()
    await space.log.append(event("after"))
    assert [found.key for found in await space.log.read(0, 9)] == ["before", "after"]
