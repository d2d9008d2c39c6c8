"""The store: an event log, records with compare-and-set, and leases with fencing.

Each service keeps to its own space, which is a file in SQLite and a key prefix in Redis. Nothing
above this package knows which of the two is in use.
"""

from clawspan_common.settings import secret_setting, state_dir
from clawspan_common.store.interface import Store


def open_store() -> Store:
    """Redis if `CLAWSPAN_REDIS_URL` is set, else SQLite. Neither is touched before first use."""
    if url := secret_setting("REDIS_URL"):
        from clawspan_common.store.redis import RedisStore

        return RedisStore(url)
    from clawspan_common.store.sqlite import SqliteStore

    return SqliteStore(state_dir())
