"""`VaultService`: what the bridge must keep secret."""

from contextlib import suppress

from clawspan.v1 import oauth_vault_pb2 as pb
from clawspan_common.errors import Conflict
from clawspan_common.rpc.access import Caller, Scope, requires
from clawspan_common.store.interface import ABSENT
from clawspan_oauth.vault.sealed import SealedRecords

PREFIX = "item/"


class VaultServicer:
    def __init__(self, sealed: SealedRecords) -> None:
        self._sealed = sealed

    @requires(Scope.BRIDGE)
    async def GetItem(self, request: pb.GetItemRequest, _: Caller) -> pb.GetItemResponse:
        found = await self._sealed.get(PREFIX + request.name)
        return pb.GetItemResponse(found=bool(found), value=found.value if found else b"")

    @requires(Scope.BRIDGE)
    async def PutItem(self, request: pb.PutItemRequest, _: Caller) -> pb.PutItemResponse:
        name = PREFIX + request.name
        expected = ABSENT if request.only_if_absent else None
        while True:
            if request.only_if_absent and (found := await self._sealed.get(name)):
                return pb.PutItemResponse(value=found.value)
            with suppress(Conflict):
                await self._sealed.put(name, request.value, expected=expected)
                return pb.PutItemResponse(value=request.value)

    @requires(Scope.BRIDGE)
    async def DeleteItem(self, request: pb.DeleteItemRequest, _: Caller) -> pb.DeleteItemResponse:
        await self._sealed.delete(PREFIX + request.name)
        return pb.DeleteItemResponse()
