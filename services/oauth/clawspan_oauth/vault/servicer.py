"""`VaultService`: what the bridge and the registry must keep secret."""

from contextlib import suppress

from clawspan.v1 import oauth_vault_pb2 as pb
from clawspan_common.errors import Conflict
from clawspan_common.rpc.access import Caller, Scope, requires
from clawspan_common.store.interface import ABSENT
from clawspan_common.vault import REGISTRY_ITEMS
from clawspan_oauth.vault.sealed import SealedRecords

PREFIX = "item/"


class VaultServicer:
    def __init__(self, sealed: SealedRecords) -> None:
        self._sealed = sealed

    @requires(Scope.BRIDGE, Scope.REGISTRY)
    async def GetItem(self, request: pb.GetItemRequest, caller: Caller) -> pb.GetItemResponse:
        found = await self._sealed.get(_record(request.name, caller))
        return pb.GetItemResponse(found=bool(found), value=found.value if found else b"")

    @requires(Scope.BRIDGE, Scope.REGISTRY)
    async def PutItem(self, request: pb.PutItemRequest, caller: Caller) -> pb.PutItemResponse:
        name = _record(request.name, caller)
        expected = ABSENT if request.only_if_absent else None
        while True:
            if request.only_if_absent and (found := await self._sealed.get(name)):
                return pb.PutItemResponse(value=found.value)
            with suppress(Conflict):
                await self._sealed.put(name, request.value, expected=expected)
                return pb.PutItemResponse(value=request.value)

    @requires(Scope.BRIDGE, Scope.REGISTRY)
    async def DeleteItem(
        self, request: pb.DeleteItemRequest, caller: Caller
    ) -> pb.DeleteItemResponse:
        await self._sealed.delete(_record(request.name, caller))
        return pb.DeleteItemResponse()


def _record(item: str, caller: Caller) -> str:
    caller.require(Scope.REGISTRY if item.startswith(REGISTRY_ITEMS) else Scope.BRIDGE)
    caller.require_unlimited()
    return PREFIX + item
