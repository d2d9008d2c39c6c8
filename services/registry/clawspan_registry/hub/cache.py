"""Catalogs kept in the store, so that listing starts no server."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from clawspan_common.errors import ClawspanError
from clawspan_common.store.interface import Store
from clawspan_registry.upstream.catalog import Catalog
from clawspan_registry.upstream.launch import Launch

log = logging.getLogger(__name__)

#: Another release's entries are under another prefix, and expire unread.
PREFIX = "hub/catalog/v1/"
#: Each start of a server renews its entry.
TTL_SECONDS = 7 * 86400


class CatalogCache:
    """Without the store, servers are started to be listed; nothing fails."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def get(self, key: str) -> Catalog | None:
        with _optional():
            if record := await self._store.space("registry").records.get(PREFIX + key):
                return msgspec.json.decode(record.value, type=Catalog)
        return None

    async def put(self, key: str, catalog: Catalog, launch: Launch) -> None:
        """The store is not encrypted, so a catalog that quotes a secret stays out of it."""
        value = msgspec.json.encode(catalog)
        if launch.hide(text := value.decode()) != text:
            return
        with _optional():
            await self._store.space("registry").records.put(PREFIX + key, value, ttl=TTL_SECONDS)

    async def drop(self, key: str) -> None:
        with _optional():
            await self._store.space("registry").records.delete(PREFIX + key)


@contextmanager
def _optional() -> Iterator[None]:
    try:
        yield
    except (ClawspanError, ValueError) as error:
        log.warning("cannot use the catalog cache: %s", error)
