"""The contract of records and leases, on both stores."""

import asyncio
import os
import sys

import pytest

from clawspan_common.errors import Conflict
from clawspan_common.store.interface import ABSENT
from tests.support.waiting import eventually


async def test_a_write_needs_the_revision_that_it_expects(space):
    records = space.records
    first = await records.put("k", b"\xff\0", expected=ABSENT, durable=True)
    assert await records.get("k") == (b"\xff\0", first)
    second = await records.put("k", b"", expected=first)
    for stale in (ABSENT, first):
        with pytest.raises(Conflict, match="changed in the meantime"):
            await records.put("k", b"lost", expected=stale)
        with pytest.raises(Conflict):
            await records.delete("k", expected=stale)
    assert await records.get("k") == (b"", second) and first < second < 2**53


async def test_a_record_made_again_never_has_an_old_revision(space):
    first = await space.records.put("k", b"1")
    assert await space.records.delete("k") and not await space.records.delete("k")
    assert await space.records.get("k") is None
    assert await space.records.put("k", b"1", expected=ABSENT) > first


async def test_a_scan_takes_its_prefix_literally_and_is_in_key_order(space):
    keys = ["a", "a%", "a*", "a/", "a/z", "a/é", "a/\U0010ffff", "a0", "a_", "A/", "b", "[a"]
    for key in reversed(keys):
        await space.records.put(key, key.encode())
    for prefix in ("", "a", "a/", "a%", "a*", "a_", "[", "a/é", "none"):
        found = await space.records.scan(prefix)
        assert list(found) == sorted(key for key in keys if key.startswith(prefix))
        assert all(record.value == key.encode() for key, record in found.items())


async def test_a_record_lapses_unless_it_is_written_again_without_a_lifetime(space):
    records = space.records
    await records.put("kept", b"", ttl=0.05)
    await records.put("kept", b"")
    await records.put("brief", b"", ttl=0.05)

    async def lapsed():
        return await records.get("brief") is None

    await eventually(lapsed)
    assert list(await records.scan("")) == ["kept"] and not await records.delete("brief")
    await records.put("brief", b"", expected=ABSENT)


async def test_a_lease_has_one_holder_until_it_is_released(space, open_another):
    ours, theirs = space.leases, open_another().leases
    lease = await ours.acquire("job", 60)
    assert await theirs.acquire("job", 60) is None and await theirs.acquire("other", 60)
    assert await ours.renew(lease, 60)
    await ours.release(lease)
    assert not await ours.renew(lease, 60)
    assert (await theirs.acquire("job", 60)).fence > lease.fence


async def test_a_holder_whose_lease_lapsed_can_neither_write_nor_free_its_successor(space):
    old = await space.leases.acquire("job", 0.02)
    new = await eventually(lambda: space.leases.acquire("job", 60))
    await space.records.put("k", b"new", fence=new)
    with pytest.raises(Conflict, match="lapsed"):
        await space.records.put("k", b"old", fence=old)
    with pytest.raises(Conflict, match="lapsed"):
        await space.records.delete("k", fence=old)
    await space.leases.release(old)
    assert not await space.leases.renew(old, 60) and await space.leases.renew(new, 60)
    assert (await space.records.get("k")).value == b"new"


RIVAL = """
import asyncio
from clawspan_common.errors import Conflict
from clawspan_common.store import open_store
from clawspan_common.store.interface import NewEvent

async def main():
    store = open_store()
    log, records, leases = store.space("test")
    print(input("ready\\n"))
    won, added = bool(await leases.acquire("job", 600)), 0
    for number in range(100):
        added += bool(*await log.append([NewEvent("a", str(number), b"")]))
        while True:
            value, revision = await records.get("count") or (b"", 0)
            try:
                await records.put("count", value + b"x", expected=revision)
                break
            except Conflict:
                pass
    print(int(won), added)
    await store.close()

asyncio.run(main())
"""


async def test_processes_racing_on_a_new_store_lose_and_double_nothing(space):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "env": os.environ}
    start = asyncio.create_subprocess_exec
    rivals = [await start(sys.executable, "-c", RIVAL, **pipes) for _ in range(4)]
    for rival in rivals:
        await rival.stdout.readline()
    outputs = await asyncio.gather(*(rival.communicate(b"\n") for rival in rivals))
    tallies = [tuple(map(int, output.split())) for output, _ in outputs]
    assert [sum(column) for column in zip(*tallies, strict=True)] == [1, 100]
    assert [event.key for event in await space.log.read(0, 999)] == list(map(str, range(100)))
    assert len((await space.records.get("count")).value) == 400
