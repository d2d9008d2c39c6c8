"""The device identity with which a Gateway pairs: one Ed25519 key for a whole deployment."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import os
from typing import TYPE_CHECKING

from clawspan_common.vault import Vault

if TYPE_CHECKING:
    from clawspan_common.mcp.jsonrpc import Json

VAULT_ITEM = "device-key"


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Device:
    def __init__(self, seed: bytes) -> None:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self._public = self._key.public_key().public_bytes_raw()
        self.id = hashlib.sha256(self._public).hexdigest()

    def proof(self, params: Json, nonce: str, signed_at: int) -> Json:
        """The `device` of a `connect` request that has these other `params`."""
        client = params["client"]
        fields = (
            *("v3", self.id, client["id"], client["mode"], params["role"]),
            *(",".join(params["scopes"]), str(signed_at), params["auth"].get("token", "")),
            *(nonce, client["platform"], ""),
        )
        return {
            "id": self.id,
            "publicKey": _base64url(self._public),
            "signature": _base64url(self._key.sign("|".join(fields).encode())),
            "signedAt": signed_at,
            "nonce": nonce,
        }


class DeviceSource:
    """Fetches the key once. Of replicas that start together, the first to store one wins."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._device: Device | None = None
        self._loading = asyncio.Lock()

    async def get(self) -> Device:
        async with self._loading:
            if not self._device:
                self._device = Device(await self._vault.keep_first(VAULT_ITEM, os.urandom(32)))
        return self._device
