"""A self-signed certificate, like the one that the Gateway generates."""

import ssl
import tempfile
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def self_signed() -> tuple[ssl.SSLContext, str]:
    """A server's context, and the SHA-256 fingerprint of its certificate in hex."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "simulated-gateway")])
    certificate = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number()
    ).not_valid_before(now - timedelta(days=1))
    signed = certificate.not_valid_after(now + timedelta(days=30)).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as file:  # `ssl` loads keys from files only.
        file.write(private + signed.public_bytes(pem))
        file.flush()
        context.load_cert_chain(file.name)
    return context, signed.fingerprint(hashes.SHA256()).hex()
