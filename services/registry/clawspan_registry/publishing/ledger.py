"""What was last published to a Gateway, kept in the store."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from clawspan_common.errors import Conflict, FailedPrecondition
from clawspan_common.store.interface import ABSENT, Lease, Records

VERSION = 1


@dataclass
class Ledger:
    hub_address: str = ""
    #: By server: the digest of its entry, and the name of the token in it.
    digests: dict[str, str] = field(default_factory=dict)
    tokens: dict[str, str] = field(default_factory=dict)

    @classmethod
    async def load(cls, records: Records, key: str) -> "Ledger":
        record = await records.get(key)
        fields = json.loads(record.value) if record else {"version": VERSION}
        if (version := fields.pop("version")) != VERSION:
            raise FailedPrecondition(
                f"The record of what was published is in format {version}, and this clawspan "
                f"reads format {VERSION}. Upgrade clawspan."
            )
        return cls(**fields)

    async def save(self, records: Records, key: str, lease: Lease) -> None:
        value = json.dumps({"version": VERSION, **asdict(self)}).encode()
        await records.put(key, value, fence=lease, durable=True)


async def publisher_id(records: Records, location: str) -> str:
    """Marks our entries on a Gateway, to which several may publish."""
    key = f"publisher/{location}"
    while not (record := await records.get(key)):
        value = json.dumps({"version": VERSION, "id": os.urandom(6).hex()}).encode()
        with suppress(Conflict):
            await records.put(key, value, expected=ABSENT, durable=True)
    return str(json.loads(record.value)["id"])
