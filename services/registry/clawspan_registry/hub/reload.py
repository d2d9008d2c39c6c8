"""`reload` as a record in the store, where every replica and daemon looks for it."""

from clawspan_common.store.interface import Store

KEY = "hub/reload"


async def request_reload(store: Store) -> None:
    """Make every hub drop its cached catalogs and reconnect. Calls in flight finish first."""
    await store.space("registry").records.put(KEY, b'{"v":1}')


async def last_reload(store: Store) -> int:
    record = await store.space("registry").records.get(KEY)
    return record.revision if record else 0
