"""What retention takes is reported as a gap, at its place in the order."""

from clawspan_bridge.events.entry import GAP, new_event
from clawspan_bridge.events.feed import Feed
from clawspan_common.store import open_store
from clawspan_common.store.interface import Retention


async def test_trimmed_events_read_as_a_gap_between_the_other_logs_events(store_env, monkeypatch):
    for name, value in store_env.items():
        monkeypatch.setenv(name, value)
    store = open_store()
    log = store.space("bridge").log
    logs = ["quiet", "busy", "busy", "quiet", "busy", "busy"]
    cursors = await log.append(
        [new_event(name, str(n), {"type": "message"}, at=0) for n, name in enumerate(logs)]
    )
    await log.trim(Retention(max_age=60, max_events_per_log=2, max_bytes=1 << 20))
    feed = Feed(log)
    await feed.start()

    async def read(names, after):
        entries = (await feed.read(names, after, 10)).entries
        return [GAP if entry.facts.type == GAP else entry.key for entry in entries]

    assert await read(["quiet", "busy"], 0) == ["0", GAP, "3", "4", "5"]
    assert await read(["quiet", "busy"], cursors[2]) == ["3", "4", "5"]
    assert await read(["quiet"], 0) == ["0", "3"]
    await feed.close()
    await store.close()
