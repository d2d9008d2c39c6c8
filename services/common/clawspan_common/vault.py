"""A service's secrets, which the oauth service keeps encrypted for it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from clawspan.v1 import oauth_vault_pb2 as pb
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.oauth_vault_pb2_grpc import VaultServiceAsyncStub

DEADLINE = 10.0
#: Items whose names start so are the registry's. All others are the bridge's.
REGISTRY_ITEMS = "registry/"


class Vault:
    def __init__(self, peers: Peers) -> None:
        self._peers = peers

    @property
    def _stub(self) -> VaultServiceAsyncStub:
        stub: VaultServiceAsyncStub = self._peers.client(pb)
        return stub

    async def get(self, name: str) -> bytes:
        """Empty if there is no such item."""
        return (await self._stub.GetItem(pb.GetItemRequest(name=name), timeout=DEADLINE)).value

    async def keep_first(self, name: str, value: bytes) -> bytes:
        """Store `value` unless the item exists. Returns what is stored."""
        request = pb.PutItemRequest(name=name, value=value, only_if_absent=True)
        return (await self._stub.PutItem(request, timeout=DEADLINE)).value

    async def delete(self, name: str) -> None:
        await self._stub.DeleteItem(pb.DeleteItemRequest(name=name), timeout=DEADLINE)
