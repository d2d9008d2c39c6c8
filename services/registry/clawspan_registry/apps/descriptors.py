"""What the store keeps of a view: enough to show its App again, and none of its content."""

import time
from collections import deque

import msgspec

from clawspan_common.errors import FailedPrecondition
from clawspan_common.store.interface import Store

PREFIX = "hub/view/"
FORMAT = 1
TTL_SECONDS = 86400
#: For each process.
MAX_KEPT = 1000


class Descriptor(msgspec.Struct):
    id: str
    server: str
    tool: str
    uri: str
    #: The name of the caller who opened it.
    owner: str
    created: float = msgspec.field(default_factory=time.time)
    v: int = FORMAT


class Descriptors:
    def __init__(self, store: Store) -> None:
        self._records = store.space("registry").records
        self._written = deque[str]()

    async def save(self, descriptor: Descriptor) -> None:
        value = msgspec.json.encode(descriptor)
        await self._records.put(PREFIX + descriptor.id, value, ttl=TTL_SECONDS)
        self._written.append(descriptor.id)
        if len(self._written) > MAX_KEPT:
            await self._records.delete(PREFIX + self._written.popleft())

    async def find(self, view_id: str) -> Descriptor | None:
        record = await self._records.get(PREFIX + view_id)
        return _decode(record.value) if record else None

    async def newest_first(self) -> list[Descriptor]:
        records = await self._records.scan(PREFIX)
        return sorted((_decode(r.value) for r in records.values()), key=lambda d: -d.created)


def _decode(value: bytes) -> Descriptor:
    fields = msgspec.json.decode(value)
    if fields["v"] != FORMAT:
        raise FailedPrecondition("A newer clawspan has saved this view. Upgrade this one.")
    return msgspec.convert(fields, Descriptor)
