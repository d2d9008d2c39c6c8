"""Records whose values are encrypted. A wrong key can neither read nor replace any of them."""

import logging
from contextlib import suppress

from clawspan_common.errors import Conflict, DataLoss
from clawspan_common.store.interface import ABSENT, Lease, Record, Store
from clawspan_oauth.leases import holding
from clawspan_oauth.vault.cipher import Cipher, wrong_key
from clawspan_oauth.vault.keyring import Keyring, new_key

log = logging.getLogger(__name__)

PREFIX = "sealed/"
#: An empty value, sealed first, by which a key is known to be the store's own.
KEY_CHECK = "key-check"


class SealedRecords:
    def __init__(self, store: Store, keyring: Keyring) -> None:
        _, self._records, self._leases = store.space("oauth")
        self._keyring = keyring

    async def get(self, name: str) -> Record | None:
        found = await self._records.get(PREFIX + name)
        return found and Record(self._cipher().open(name, found.value), found.revision)

    async def scan(self, prefix: str) -> dict[str, bytes]:
        """Damaged records are left out, so that one of them hides no others."""
        values = {}
        for key, found in (await self._records.scan(PREFIX + prefix)).items():
            with suppress(DataLoss):
                name = key.removeprefix(PREFIX)
                values[name] = self._cipher().open(name, found.value)
        return values

    async def names(self, prefix: str) -> list[str]:
        return [key.removeprefix(PREFIX) for key in await self._records.scan(PREFIX + prefix)]

    async def put(
        self, name: str, value: bytes, *, expected: int | None = None, fence: Lease | None = None
    ) -> int:
        """Durable. An `expected` revision comes from `get`, which has proved the key."""
        if not expected:
            await self._check_key()
        sealed = self._cipher().seal(name, value)
        return await self._records.put(
            PREFIX + name, sealed, expected=expected, fence=fence, durable=True
        )

    async def delete(self, name: str) -> bool:
        await self._check_key()
        return await self._records.delete(PREFIX + name)

    async def verify_key(self) -> None:
        """Raises if the key is missing or bad, or the store has had another. Writes nothing."""
        self._keyring.cipher()
        if check := await self._records.get(KEY_CHECK):
            self._cipher().open(KEY_CHECK, check.value)

    async def rotate(self) -> tuple[int, bool]:
        """Returns how many records were sealed anew, and whether a key was generated for it."""
        async with holding(self._leases, "rotate-key"):
            await self._check_key()
            generate = not self._keyring.supplied
            if generate:
                self._keyring.save([new_key(), *self._keyring.file_keys()], replace=True)
            count = sum([await self._reseal(PREFIX + name, name) for name in await self.names("")])
            await self._reseal(KEY_CHECK, KEY_CHECK)
            if generate:
                # A write that began before the rotation may yet land, under the last key.
                self._keyring.save(self._keyring.file_keys()[:2], replace=True)
        return count, generate

    async def _reseal(self, key: str, name: str) -> bool:
        cipher = self._cipher()
        while (found := await self._records.get(key)) and not cipher.is_current(found.value):
            try:
                sealed = cipher.seal(name, cipher.open(name, found.value))
            except DataLoss as error:
                log.error("%s", error.message)
                return False
            with suppress(Conflict):
                await self._records.put(key, sealed, expected=found.revision, durable=True)
                return True
        return False

    def _cipher(self) -> Cipher:
        if cipher := self._keyring.cipher():
            return cipher
        raise wrong_key(str(self._keyring.path))

    async def _check_key(self) -> None:
        while not (check := await self._records.get(KEY_CHECK)):
            if not self._keyring.cipher():
                self._keyring.save([new_key()], replace=False)
            with suppress(Conflict):
                sealed = self._cipher().seal(KEY_CHECK, b"")
                await self._records.put(KEY_CHECK, sealed, expected=ABSENT, durable=True)
        self._cipher().open(KEY_CHECK, check.value)
