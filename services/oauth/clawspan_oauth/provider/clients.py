"""Our client at a provider: which one a login uses, and how it proves who it is."""

import time
import uuid
from collections.abc import Sequence

import jwt
import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from mcp.client.oauth import RegisteredClient

from clawspan.v1.oauth_pb2 import LoginOptions
from clawspan_common.errors import InvalidArgument
from clawspan_oauth.logins.state import Client

ASSERTION_SECONDS = 300
#: A secret that ends this soon would not last through the login.
SECRET_MARGIN = 60.0
_BY_CURVE = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}


def given_client(options: LoginOptions, issuer: str) -> Client:
    if options.client_key:
        _algorithm(options.client_key)
    registration = {"issuer": issuer, "client_id": options.client_id, "kind": "pre_registered"}
    return Client(
        registration=registration | {"client_secret": options.client_secret or None},
        private_key=options.client_key,
        unattended=options.client_credentials,
    )


def is_pre_registered(client: Client) -> bool:
    return client.registration.get("kind") == "pre_registered"


def fits(client: Client, issuer: str, redirect_uris: Sequence[str], scopes: Sequence[str]) -> bool:
    """Whether an earlier dynamic registration will do for this login."""
    expires_at = client.registration.get("client_secret_expires_at")
    return (
        client.dynamic
        and client.registration["issuer"] == issuer
        and client.redirect_uri in redirect_uris
        and set(scopes) <= set(client.scopes)
        and not (expires_at and expires_at < time.time() + SECRET_MARGIN)
    )


def for_sdk(client: Client) -> RegisteredClient:
    registered = RegisteredClient.model_validate_json(msgspec.json.encode(client.registration))
    if registered.client_secret:
        return registered
    if not client.private_key:
        return registered.model_copy(update={"token_endpoint_auth_method": "none"})

    async def assertion(audience: str) -> str:
        now, name = int(time.time()), registered.client_id
        claims = {"iss": name, "sub": name, "aud": audience, "jti": str(uuid.uuid4())}
        times = {"iat": now, "exp": now + ASSERTION_SECONDS}
        return jwt.encode(claims | times, client.private_key, _algorithm(client.private_key))

    return registered.model_copy(update={"assertion_provider": assertion})


def _algorithm(pem: str) -> str:
    try:
        key = load_pem_private_key(pem.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if isinstance(key, rsa.RSAPrivateKey):
        return "RS256"
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return "EdDSA"
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _BY_CURVE:
        return _BY_CURVE[key.curve.name]
    raise InvalidArgument(
        "The client's key must be an RSA, P-256, P-384, P-521 or Ed25519 private key in PEM, "
        "without a password."
    )
