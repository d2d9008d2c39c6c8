"""AES-256-GCM, with each value bound to the name of its record.

A sealed value is the format version (1 byte), the key's id (8), a nonce (12), then the ciphertext.
"""

import hmac
import os
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from clawspan_common.errors import DataLoss, FailedPrecondition
from clawspan_common.store.interface import FORMAT_VERSION
from clawspan_common.store.rules import check_format

ID_BYTES = 8
HEADER_BYTES = 1 + ID_BYTES
NONCE_BYTES = 12
TAG_BYTES = 16


def _derive(key: str, purpose: bytes) -> bytes:
    return hmac.digest(os.fsencode(key), b"clawspan " + purpose, "sha256")


def wrong_key(source: str) -> FailedPrecondition:
    return FailedPrecondition(
        f"The stored secrets were encrypted with a key that is not in {source}, so nothing was "
        "read or changed. Put that key there, or in CLAWSPAN_SECRET_KEY.",
        reason="WRONG_KEY",
    )


class Cipher:
    def __init__(self, keys: Sequence[str], source: str) -> None:
        """The first key seals, and any opens. `source` says in errors where they come from."""
        self._source = source
        self._by_header = {
            bytes([FORMAT_VERSION]) + _derive(key, b"id")[:ID_BYTES]: AESGCM(_derive(key, b"seal"))
            for key in keys
        }
        self._newest = next(iter(self._by_header))

    def seal(self, name: str, value: bytes) -> bytes:
        header, nonce = self._newest, os.urandom(NONCE_BYTES)
        sealed = self._by_header[header].encrypt(nonce, value, header + name.encode())
        return header + nonce + sealed

    def open(self, name: str, sealed: bytes) -> bytes:
        header, rest = sealed[:HEADER_BYTES], sealed[HEADER_BYTES:]
        if len(rest) < NONCE_BYTES + TAG_BYTES:
            raise _damaged(name)
        check_format(header[0], f"The record {name}")
        if header not in self._by_header:
            raise wrong_key(self._source)
        try:
            return self._by_header[header].decrypt(
                rest[:NONCE_BYTES], rest[NONCE_BYTES:], header + name.encode()
            )
        except InvalidTag:
            raise _damaged(name) from None

    def is_current(self, sealed: bytes) -> bool:
        return sealed.startswith(self._newest)


def _damaged(name: str) -> DataLoss:
    return DataLoss(
        f"The record {name} is damaged, or was copied from another. Restore the store from a "
        "backup, or remove that secret or login and save it again.",
        reason="RECORD_DAMAGED",
    )
