"""This process's certificates. They are read again whenever their files change."""

from __future__ import annotations

import codecs
import logging
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clawspan_common.errors import InvalidArgument
from clawspan_common.settings import PREFIX, setting

if TYPE_CHECKING:
    import ssl

CERT, KEY = "TLS_CERT_FILE", "TLS_KEY_FILE"
#: Whom this process trusts as a client, and whose clients it lets in as a server.
CA, CLIENT_CA = "TLS_CA_FILE", "TLS_CLIENT_CA_FILE"


class Pems(NamedTuple):
    cert: bytes | None
    key: bytes | None
    ca: bytes | None


def serves_tls() -> bool:
    return bool(setting(CERT) or setting(KEY) or setting(CLIENT_CA))


class Certificates:
    """The certificate, its key, and the authority that the setting `ca` names."""

    def __init__(self, ca: str) -> None:
        self._ca = ca
        self._paths = {name: setting(name) for name in (CERT, KEY, ca)}
        self.pems = self._seen = self._read()
        self.context = self._validate()

    def refresh(self) -> bool:
        """Whether there are new files. Those that do not work, as in mid-rotation, are left out."""
        try:
            if (found := self._read()) == self._seen:
                return False
            self._seen = found
            self.context = self._validate()
        except InvalidArgument as error:
            logging.getLogger(__name__).warning("Keeping the old certificates. %s", error)
            return False
        if self._read() != found:  # They changed again, so what was validated is unknown.
            return False
        self.pems = found
        logging.getLogger(__name__).info("Loaded new certificates")
        return True

    def _read(self) -> Pems:
        return Pems(*(_read(name, path) for name, path in self._paths.items()))

    def _validate(self) -> ssl.SSLContext:
        """gRPC fails on bad files without saying why, so OpenSSL is asked first."""
        import ssl

        cert, key, ca = self._paths.values()
        if bool(cert) != bool(key):
            raise InvalidArgument(f"Set both {PREFIX}{CERT} and {PREFIX}{KEY}, or neither.")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            if cert:
                context.load_cert_chain(cert, key, password="")
        except OSError:
            raise InvalidArgument(
                f"{cert} and {key} are not a PEM certificate and its unencrypted key. "
                f"Check {PREFIX}{CERT} and {PREFIX}{KEY}."
            ) from None
        try:
            if ca:
                context.load_verify_locations(ca)
        except OSError:
            raise InvalidArgument(
                f"{ca} holds no PEM certificate. Check {PREFIX}{self._ca}."
            ) from None
        return context


def _read(name: str, path: str) -> bytes | None:
    if not path:
        return None
    try:
        return Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InvalidArgument(f"Cannot read {PREFIX}{name} {path}: {error.strerror}.") from None


def server_certificates() -> Certificates | None:
    if not serves_tls():
        return None
    if not setting(CERT):
        raise InvalidArgument(f"TLS needs a certificate. Set {PREFIX}{CERT} and {PREFIX}{KEY}.")
    return Certificates(CLIENT_CA)
