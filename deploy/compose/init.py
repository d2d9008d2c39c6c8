"""Makes the Compose deployment's secrets once, and hands each container its share of them."""

import datetime
import ipaddress
import os
import secrets
from collections.abc import Callable
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

VOLUMES = Path("/volumes")
SERVICE_USER, REDIS_USER = 10001, 999
LIFETIME = datetime.timedelta(days=3650)
PEM = serialization.Encoding.PEM
AUTHORITY = "clawspan authority"

SHARES = {
    "bridge": ["metrics-token", "bridge-token", "bridge-redis-password"],
    "registry": ["metrics-token", "registry-token", "registry-redis-password"],
    "web": ["metrics-token", "web-token"],
    "oauth": [
        *("metrics-token", "root-token", "secret-key", "oauth-redis-password"),
        *("bridge-token", "registry-token", "web-token"),
    ],
    "redis": ["bridge-redis-password", "registry-redis-password", "oauth-redis-password"],
}


def write(path: Path, data: bytes, user: int) -> None:
    draft = path.with_suffix(".new")
    draft.touch(0o400)
    draft.write_bytes(data)
    os.chown(draft, user, user)
    draft.replace(path)


def kept(name: str, make: Callable[[], bytes]) -> bytes:
    path = VOLUMES / "master" / name
    if not path.exists():
        write(path, make(), 0)
    return path.read_bytes()


def new_key() -> bytes:
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return ec.generate_private_key(ec.SECP256R1()).private_bytes(PEM, *plain)


def name_of(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def certificate(subject: str, key: bytes, hosts: list[str]) -> bytes:
    """Without `hosts`, the authority's own."""
    own, signer = (
        serialization.load_pem_private_key(pem, None) for pem in (key, kept("ca.key", new_key))
    )
    names = [x509.Name.from_rfc4514_string(f"CN={name}") for name in (AUTHORITY, subject)]
    start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=1)
    draft = (
        x509.CertificateBuilder(*names, own.public_key(), x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + LIFETIME)
        .add_extension(x509.BasicConstraints(ca=not hosts, path_length=None), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(own.public_key()), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
    )
    if hosts:
        draft = draft.add_extension(x509.SubjectAlternativeName(map(name_of, hosts)), False)
    else:
        signs_certificates = x509.KeyUsage(*[False] * 5, True, True, False, False)
        draft = draft.add_extension(signs_certificates, True)
    return draft.sign(signer, hashes.SHA256()).public_bytes(PEM)


def main() -> None:
    authority = kept("ca.crt", lambda: certificate(AUTHORITY, kept("ca.key", new_key), []))
    extra_names = os.environ.get("EXTRA_NAMES", "").replace(",", " ").split()
    for service, share in SHARES.items():
        files = {name: kept(name, lambda: secrets.token_hex(32).encode()) for name in share}
        key = kept(f"{service}.key", new_key)
        issued = certificate(service, key, [service, "localhost", "127.0.0.1", *extra_names])
        files |= {"ca.crt": authority, "tls.key": key, "tls.crt": issued}
        for name, data in files.items():
            write(
                VOLUMES / service / name, data, REDIS_USER if service == "redis" else SERVICE_USER
            )


main()
