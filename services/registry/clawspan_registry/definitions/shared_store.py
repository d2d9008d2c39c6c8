"""A deployment's definitions: one record of the shared store, changed by compare-and-set."""

import asyncio
import json
import random
import time

from clawspan_common.errors import Conflict, FailedPrecondition
from clawspan_common.json5.editing import same
from clawspan_common.store.interface import ABSENT, Records
from clawspan_registry.definitions.snapshot import Change, Host, Section, Snapshot

KEY = "definitions"
VERSION = 1
LOCATION = "the deployment's store"
PATIENCE_SECONDS = 20.0
MAX_RETRY_SECONDS = 0.05


class SharedStore:
    def __init__(self, records: Records, host: Host) -> None:
        self._records, self._host = records, host
        self._snapshot = self._snapshot_of({}, ABSENT)

    async def load(self) -> Snapshot:
        record = await self._records.get(KEY)
        revision = record.revision if record else ABSENT
        if str(revision) != self._snapshot.revision:
            self._snapshot = self._snapshot_of(_decode(record.value) if record else {}, revision)
        return self._snapshot

    async def update(self, change: Change) -> tuple[Snapshot, Snapshot]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            before = await self.load()
            section = change(before)
            if same(section, before.section):
                return before, before
            value = json.dumps({"version": VERSION, "mcp": section}).encode()
            try:
                expected = int(before.revision)
                revision = await self._records.put(KEY, value, expected=expected, durable=True)
            except Conflict:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(random.uniform(0, MAX_RETRY_SECONDS))
            else:
                return before, self._snapshot_of(section, revision)

    def _snapshot_of(self, section: Section, revision: int) -> Snapshot:
        return Snapshot(LOCATION, str(revision), section, self._host)


def _decode(value: bytes) -> Section:
    document = json.loads(value)
    if document["version"] != VERSION:
        raise FailedPrecondition(
            f"The saved servers are in format {document['version']}, and this clawspan reads "
            f"format {VERSION}. Upgrade clawspan."
        )
    return dict(document["mcp"])
