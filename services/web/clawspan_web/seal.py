"""Values that a browser keeps for us and can neither read nor forge, so replicas share nothing."""

import base64
import hmac
import time
from typing import TypeVar

import msgspec
from cryptography.fernet import Fernet, InvalidToken


class Sealed(msgspec.Struct, tag=True, frozen=True):
    """The tag keeps one kind from passing as another."""

    #: In seconds since the epoch.
    expires: float


Kind = TypeVar("Kind", bound=Sealed)


class Seal:
    def __init__(self, secret: bytes) -> None:
        # The label is the format's version: after a change, old values simply do not open.
        key = hmac.digest(secret, b"clawspan web seal 1", "sha256")
        self._fernet = Fernet(base64.urlsafe_b64encode(key))

    def close(self, value: Sealed) -> str:
        return self._fernet.encrypt(msgspec.json.encode(value)).decode()

    def open(self, text: str, kind: type[Kind]) -> Kind | None:
        """None if it is not ours, is of another kind, or has expired."""
        try:
            value = msgspec.json.decode(self._fernet.decrypt(text), type=kind)
        except (InvalidToken, ValueError):
            return None
        return value if value.expires > time.time() else None
