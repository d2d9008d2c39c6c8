"""The event log's contract, on both stores."""

import asyncio
import random
import time

import pytest

from clawspan_common.store.interface import NewEvent, Retention
from clawspan_common.store.rules import TRIM_STEP, byte_allowance

KEEP_ALL = Retention(max_age=3600, max_events_per_log=10**6, max_bytes=10**9)


@pytest.fixture
def log(space):
    return space.log


def events(name, count, data=b"x", first=0):
    return [NewEvent(name, str(number), data) for number in range(first, first + count)]


async def keys(log, *names):
    return [event.key for event in await log.read(0, 10**5, names)]


async def test_cursors_follow_the_clock_increase_and_fit_a_javascript_number(log):
    assert await log.head() == 0
    before = time.time_ns() // 1000
    cursors = await log.append(events("a", 3)) + await log.append(events("b", 3))
    assert before <= cursors[0] and cursors == sorted(set(cursors)) and cursors[-1] < 2**53
    assert await log.head() == cursors[-1]


async def test_any_key_and_any_bytes_come_back_unchanged(log):
    written = [NewEvent("a:b *", "ключ \0{}", bytes(range(256))), NewEvent("a:b *", "", b"")]
    await log.append(written)
    assert [event[1:] for event in await log.read(0, 9, ["a:b *"])] == [e[:3] for e in written]


async def test_a_repeated_key_is_ignored_within_its_log_and_moves_no_watermark(log):
    first, again = NewEvent("a", "k", b"1", ("m", b"1")), NewEvent("a", "k", b"2", ("m", b"2"))
    cursors = await log.append([first, again, NewEvent("b", "k", b"3")])
    assert list(map(bool, cursors)) == [True, False, True]
    assert await log.append([again]) == [0] and await log.head() == cursors[2]
    assert await log.marks("a") == {"m": b"1"} and await log.marks("b") == {}


async def test_watermarks_are_set_and_removed_without_an_event(log):
    await log.set_marks("a", {"kept": b"", "gone": b"1"})
    await log.set_marks("a", {"gone": None, "never": None})
    assert await log.marks("a") == {"kept": b""} and await log.head() == 0


async def test_every_page_of_every_selection_of_logs_matches_a_list(log):
    dice, names = random.Random(1), list("abcdefg")
    new = [NewEvent(dice.choice(names), str(number), b"") for number in range(300)]
    model = list(zip(await log.append(new), new, strict=True))
    for _ in range(100):
        after, limit = dice.choice(model)[0] - dice.randint(0, 1), dice.randint(1, 60)
        chosen = dice.sample([*names, "absent"], dice.randint(0, 4))
        expected = [c for c, e in model if c > after and (not chosen or e.log in chosen)]
        assert [e.cursor for e in await log.read(after, limit, chosen)] == expected[:limit]


async def test_a_batch_of_ten_thousand_is_one_append(log):
    cursors = await log.append(events("a", 10_000))
    assert cursors == [event.cursor for event in await log.read(0, 10_000)]


async def test_a_waiter_is_woken_by_another_replicas_append(log, open_another):
    assert await log.wait(0, 10, 0.01) == []
    waiting = asyncio.create_task(log.wait(0, 10, 20))
    await log.head()
    await asyncio.sleep(0)
    (cursor,) = await open_another().log.append(events("a", 1))
    assert [event.cursor for event in await waiting] == [cursor]


async def test_a_wait_without_time_still_returns_what_is_there(log):
    await log.append(events("a", 2))
    assert len(await log.wait(0, 10, 0)) == 2


async def test_a_cancelled_wait_leaves_the_log_usable(log):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.02):
            await log.wait(0, 10, 20)
    await log.append(events("a", 1))
    assert len(await log.wait(0, 10, 20)) == 1


async def test_retention_by_count_spares_a_quiet_log_and_records_the_loss(log):
    await log.append(events("quiet", 2))
    busy = await log.append(events("busy", 2 * TRIM_STEP + 10))
    await log.trim(KEEP_ALL._replace(max_events_per_log=3))
    assert [event.cursor for event in await log.read(0, 9, ["busy"])] == busy[-3:]
    assert await keys(log, "quiet") == ["0", "1"] and await log.trimmed() == {"busy": busy[-4]}


async def test_retention_by_size_trims_the_largest_log_first(log):
    await log.append(events("small", 2, b"x" * 100) + events("large", 20, b"x" * 100))
    await log.trim(KEEP_ALL._replace(max_bytes=500))
    assert await keys(log) == ["0", "1", "17", "18", "19"]


async def test_retention_by_age_keeps_the_head_and_the_watermarks(log):
    (cursor,) = await log.append([NewEvent("a", "k", b"", ("m", b"1"))])
    await log.trim(KEEP_ALL)
    assert await keys(log) == ["k"] and await log.trimmed() == {}
    await log.trim(KEEP_ALL._replace(max_age=-1))
    assert await keys(log) == [] and await log.wait(0, 10, 0.01) == []
    assert (await log.trimmed(), await log.head()) == ({"a": cursor}, cursor)
    assert await log.marks("a") == {"m": b"1"}


async def test_spaces_do_not_see_each_other(space, open_another):
    await space.log.append(events("a", 1))
    await space.records.put("k", b"")
    other = open_another("other")
    assert await keys(other.log) == [] and await other.records.scan("") == {}


def test_the_byte_allowance_is_the_largest_that_fits():
    dice = random.Random(2)
    for _ in range(500):
        sizes = {str(n): dice.randint(0, 100) for n in range(dice.randint(1, 6))}
        cap = dice.randint(0, 400)
        allowance = byte_allowance(sizes, cap)
        kept, more = (sum(min(s, a) for s in sizes.values()) for a in (allowance, allowance + 1))
        assert kept <= cap and (kept == sum(sizes.values()) or more > cap)
