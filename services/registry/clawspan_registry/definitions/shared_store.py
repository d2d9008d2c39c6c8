"""A deployment's definitions: one record of the shared store, changed by compare-and-set."""

import asyncio
import json
import logging
import random
import time

from clawspan_common.errors import Conflict, FailedPrecondition
from clawspan_common.json5.editing import same
from clawspan_common.rpc.service import Context
from clawspan_common.store.interface import ABSENT
from clawspan_registry.definitions.sealing import Sealer
from clawspan_registry.definitions.snapshot import Change, Host, Section, Snapshot

log = logging.getLogger(__name__)

KEY = "definitions"
VERSION = 1
LOCATION = "the deployment's store"
PATIENCE_SECONDS = 20.0
MAX_RETRY_SECONDS = 0.05


class SharedStore:
    def __init__(self, context: Context, host: Host) -> None:
        self._records, self._host = context.store.space("registry").records, host
        self._sealer = Sealer(context.peers)
        #: With the vault item that holds its secrets.
        self._loaded = self._snapshot_of({}, ABSENT), ""

    async def load(self) -> Snapshot:
        return (await self._load())[0]

    async def update(self, change: Change) -> tuple[Snapshot, Snapshot]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            before, replaced = await self._load()
            section = change(before)
            if same(section, before.section):
                return before, before
            shown, item = await self._sealer.seal(section)
            value = json.dumps({"version": VERSION, "mcp": shown, "sealed": item}).encode()
            try:
                expected = int(before.revision)
                revision = await self._records.put(KEY, value, expected=expected, durable=True)
            except Conflict:
                await self._sealer.discard(item)
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(random.uniform(0, MAX_RETRY_SECONDS))
            else:
                await self._sealer.discard(replaced)
                return before, self._snapshot_of(section, revision)

    async def _load(self) -> tuple[Snapshot, str]:
        missing = ""
        while True:
            record = await self._records.get(KEY)
            revision = record.revision if record else ABSENT
            if str(revision) == (known := self._loaded)[0].revision:
                return known
            section, item = _decode(record.value) if record else ({}, "")
            if item and item == missing:
                log.error("the literal secrets of the saved servers are lost; set them again")
            elif item:
                if not (opened := await self._sealer.open(section, item)):
                    missing = item  # An edit may just have replaced it.
                    continue
                section = opened
            if self._loaded is known:  # Otherwise another task has loaded one, perhaps a newer.
                self._loaded = self._snapshot_of(section, revision), item
                return self._loaded

    def _snapshot_of(self, section: Section, revision: int) -> Snapshot:
        return Snapshot(LOCATION, str(revision), section, self._host)


def _decode(value: bytes) -> tuple[Section, str]:
    document = json.loads(value)
    if document["version"] != VERSION:
        raise FailedPrecondition(
            f"The saved servers are in format {document['version']}, and this clawspan reads "
            f"format {VERSION}. Upgrade clawspan."
        )
    return document["mcp"], document["sealed"]
