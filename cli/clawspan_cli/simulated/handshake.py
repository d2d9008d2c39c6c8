"""Who may connect: the shared secret, the device's proof, pairing and device tokens."""

import base64
import hashlib
import secrets
import uuid
from dataclasses import dataclass, field
from typing import Literal

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from clawspan_cli.simulated.wire import Json, Name, Params, Refusal, now_ms

PROTOCOL = 4
SIGNATURE_LIFE_MS = 120_000
WRONG_SECRETS_ALLOWED = 10
#: On loopback these keep their scopes without a device.
TRUSTED_CLIENTS = {("cli", "cli"), ("gateway-client", "backend")}


class Client(Params):
    id: Literal["cli", "gateway-client", "test"]
    mode: Literal["cli", "backend", "test", "ui", "webchat", "node", "worker", "probe"]
    version: Name
    platform: Name
    display_name: Name = ""
    device_family: Name = ""
    build_id: Name = ""
    instance_id: Name = ""


class Proof(Params):
    id: Name
    public_key: Name
    signature: Name
    signed_at: int
    nonce: Name


class Secrets(Params):
    token: str = ""
    password: str = ""
    device_token: str = ""


class Connect(Params):
    min_protocol: int
    max_protocol: int
    client: Client
    role: Name = "operator"
    scopes: list[Name] = msgspec.field(default_factory=list)
    caps: list[Name] = msgspec.field(default_factory=list)
    auth: Secrets = msgspec.field(default_factory=Secrets)
    device: Proof | msgspec.UnsetType = msgspec.UNSET
    locale: str = ""
    user_agent: str = ""


@dataclass
class Device:
    scopes: set[str]
    platform: str
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32))


@dataclass
class Door:
    """With `remote`, clients count as coming from another host: they pair, and are rate-limited."""

    mode: Literal["token", "password"]
    secret: str
    remote: bool
    devices: dict[str, Device] = field(default_factory=dict)
    #: By device: the id of its pairing request, and what it asks to become.
    pending: dict[str, tuple[str, Device]] = field(default_factory=dict)
    wrong_secrets: int = 0

    def admit(self, hello: Connect, nonce: str) -> Json:
        """The `auth` part of `hello-ok`."""
        if not hello.min_protocol <= PROTOCOL <= hello.max_protocol:
            raise _denied("protocol mismatch", "PROTOCOL_MISMATCH", expectedProtocol=PROTOCOL)
        if hello.device:
            _verify(hello, hello.device, nonce)
        granted: Json = {"method": self._authenticate(hello), "role": hello.role}
        pair = (hello.client.id, hello.client.mode)
        if not hello.device:
            return granted | {
                "scopes": hello.scopes * (pair in TRUSTED_CLIENTS and not self.remote)
            }
        granted["scopes"] = hello.scopes
        if self.remote or pair != ("gateway-client", "backend"):
            granted["deviceToken"] = self._pair(hello, hello.device.id).token
        return granted

    def approve(self, request_id: str) -> str:
        """Returns the id of the device that is now paired."""
        for device_id, (pending_id, device) in self.pending.items():
            if pending_id == request_id:
                self.devices[device_id] = device
                del self.pending[device_id]
                return device_id
        raise Refusal("unknown requestId")

    def accepts_bearer(self, token: str) -> bool:
        return token == self.secret or any(token == d.token for d in self.devices.values())

    def _authenticate(self, hello: Connect) -> str:
        auth = hello.auth
        if self.remote and self.wrong_secrets >= WRONG_SECRETS_ALLOWED:
            details = {"code": "AUTH_RATE_LIMITED"}
            message = "unauthorized: too many failed attempts"
            raise Refusal(message, details=details, retryable=True, retryAfterMs=300_000)
        if self.secret in (auth.token, auth.password):
            return self.mode
        device = self.devices.get(hello.device.id) if hello.device else None
        if device and device.token == (auth.device_token or auth.token):
            if not device.scopes.issuperset(hello.scopes):
                raise _denied("unauthorized: device token scope mismatch", "AUTH_SCOPE_MISMATCH")
            return "device-token"
        if auth.device_token:
            raise _denied("unauthorized: device token mismatch", "AUTH_DEVICE_TOKEN_MISMATCH")
        fault = "mismatch" if auth.token or auth.password else "missing"
        self.wrong_secrets += fault == "mismatch"
        code = f"AUTH_{self.mode}_{fault}".upper()
        raise _denied(f"unauthorized: gateway {self.mode} {fault}", code)

    def _pair(self, hello: Connect, device_id: str) -> Device:
        known = self.devices.get(device_id)
        if known is None:
            reason = "not-paired"
        elif known.platform != hello.client.platform:
            reason = "metadata-upgrade"
        elif not known.scopes.issuperset(hello.scopes):
            reason = "scope-upgrade"
        else:
            return known
        wanted = Device({*hello.scopes, *(known.scopes if known else ())}, hello.client.platform)
        if not self.remote:
            self.devices[device_id] = wanted
            return wanted
        request_id = self.pending[device_id][0] if device_id in self.pending else str(uuid.uuid4())
        self.pending[device_id] = request_id, wanted
        details = {
            "code": "PAIRING_REQUIRED",
            "reason": reason,
            "requestId": request_id,
            "deviceId": device_id,
            "requestedRole": hello.role,
            "requestedScopes": hello.scopes,
        }
        raise Refusal("pairing required", "NOT_PAIRED", details=details)


def _denied(message: str, code: str, **details: object) -> Refusal:
    return Refusal(message, details={"code": code, **details})


def _unpadded(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


def _verify(hello: Connect, proof: Proof, nonce: str) -> None:
    try:
        raw_key, signature = _unpadded(proof.public_key), _unpadded(proof.signature)
        key = Ed25519PublicKey.from_public_bytes(raw_key)
    except ValueError:
        raise _denied("device key invalid", "DEVICE_AUTH_PUBLIC_KEY_INVALID") from None
    if hashlib.sha256(raw_key).hexdigest() != proof.id:
        raise _denied("device identity mismatch", "DEVICE_AUTH_DEVICE_ID_MISMATCH")
    if abs(now_ms() - proof.signed_at) > SIGNATURE_LIFE_MS:
        raise _denied("device signature expired", "DEVICE_AUTH_SIGNATURE_EXPIRED")
    if proof.nonce != nonce:
        raise _denied("device nonce mismatch", "DEVICE_AUTH_NONCE_MISMATCH")
    client, token = hello.client, hello.auth.token or hello.auth.device_token
    fields = [proof.id, client.id, client.mode, hello.role, ",".join(hello.scopes)]
    fields += [str(proof.signed_at), token, nonce]
    metadata = [client.platform.lower(), client.device_family.lower()]
    for signed in (["v3", *fields, *metadata], ["v2", *fields]):
        try:
            return key.verify(signature, "|".join(signed).encode())
        except InvalidSignature:
            continue
    raise _denied("device signature invalid", "DEVICE_AUTH_SIGNATURE_INVALID")
