"""A throwaway certificate authority."""

import datetime
import ipaddress
import uuid
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder: Path):
        self.folder = folder / f"ca-{uuid.uuid4().hex[:8]}"
        self.folder.mkdir()
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(self.folder.name)
        self.file = self.folder / "ca.crt"
        self.file.write_bytes(self._sign(self._name, self._key, x509.BasicConstraints(True, None)))

    def issue(self, *hosts) -> tuple[Path, Path]:
        """The files of a certificate for `hosts`, by default loopback, and of its key."""
        key, stem = ec.generate_private_key(ec.SECP256R1()), uuid.uuid4().hex[:8]
        names = [
            x509.IPAddress(ipaddress.ip_address(host)) if host[0].isdigit() else x509.DNSName(host)
            for host in hosts or ("localhost", "127.0.0.1")
        ]
        cert_file, key_file = self.folder / f"{stem}.crt", self.folder / f"{stem}.key"
        cert_file.write_bytes(self._sign(_name(stem), key, x509.SubjectAlternativeName(names)))
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        key_file.write_bytes(key.private_bytes(PEM, *plain))
        return cert_file, key_file

    def settings(self, *hosts) -> dict[str, str]:
        """Those of a process that has a certificate from this authority, and trusts it."""
        names = (f"CLAWSPAN_TLS_{part}_FILE" for part in ("CERT", "KEY", "CA"))
        return dict(zip(names, map(str, (*self.issue(*hosts), self.file)), strict=True))

    def _sign(self, subject, key, extension):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), serial, now - day, now + day
        )
        own_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        signer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        builder = builder.add_extension(own_id, False).add_extension(signer_id, False)
        if authority := isinstance(extension, x509.BasicConstraints):
            signs_certificates = x509.KeyUsage(*[False] * 5, True, True, False, False)
            builder = builder.add_extension(signs_certificates, True)
        builder = builder.add_extension(extension, authority)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)


def _name(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])
