"""Where the keys come from: `CLAWSPAN_SECRET_KEY`, else an owner-only file that we generate."""

import os
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from clawspan_common.errors import FailedPrecondition, InvalidArgument
from clawspan_common.settings import private_dir, read_secret_file, secret_setting, state_dir
from clawspan_oauth.vault.cipher import Cipher

SETTING = "CLAWSPAN_SECRET_KEY"
#: A key is not stretched, so it has to be random rather than memorable.
MIN_KEY_LENGTH = 32


def new_key() -> str:
    return secrets.token_hex(32)


def _split(text: str) -> list[str]:
    return text.replace(",", " ").split()


@lru_cache(maxsize=4)
def _cipher(text: str, source: str) -> Cipher:
    keys = _split(text)
    if min(map(len, keys), default=0) < MIN_KEY_LENGTH:
        raise InvalidArgument(
            f"Each key in {source} needs at least {MIN_KEY_LENGTH} random characters. "
            "`openssl rand -hex 32` makes one."
        )
    return Cipher(keys, source)


class Keyring:
    """Keys are read at each use, since another process may have rotated them."""

    def __init__(self, *, replicated: bool) -> None:
        self._replicated = replicated
        self.path = state_dir() / "secret.key"

    @property
    def supplied(self) -> bool:
        return bool(secret_setting("SECRET_KEY"))

    def cipher(self) -> Cipher | None:
        """None until there is a key."""
        if text := secret_setting("SECRET_KEY"):
            return _cipher(text, SETTING)
        if self._replicated:
            raise FailedPrecondition(
                f"The oauth service needs {SETTING} on Redis, so that all its replicas have the "
                "same key. `openssl rand -hex 32` makes one. If this store was used on one machine "
                f"before, set {SETTING}_FILE to the `secret.key` in that machine's state folder.",
                reason="WRONG_KEY",
            )
        return _cipher(self._read(), str(self.path)) if self.path.exists() else None

    def file_keys(self) -> list[str]:
        return _split(self._read())

    def save(self, keys: Sequence[str], *, replace: bool) -> None:
        """The file appears whole, and is on disk before anything is sealed with it."""
        folder = private_dir(self.path.parent)
        try:
            descriptor, draft = tempfile.mkstemp(dir=folder, prefix=".key-")
            try:
                with os.fdopen(descriptor, "w") as file:
                    file.write("\n".join(keys) + "\n")
                    file.flush()
                    os.fsync(descriptor)
                with suppress(FileExistsError):
                    (os.replace if replace else os.link)(draft, self.path)
            finally:
                (folder / draft).unlink(missing_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
        except OSError as error:
            raise FailedPrecondition(
                f"Cannot write {self.path}: {error.strerror}. Mend that, or set {SETTING}."
            ) from error

    def _read(self) -> str:
        return read_secret_file(self.path, "the key file")
