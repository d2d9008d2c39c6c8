"""The tokens in one Gateway's hub entries. Each may call one server, and nothing else."""

import os
import re
from typing import TYPE_CHECKING

from clawspan.v1 import oauth_access_pb2 as pb
from clawspan_common.rpc.access import Caller, Scope
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.oauth_access_pb2_grpc import AccessServiceAsyncStub


class GatewayTokens:
    def __init__(self, peers: Peers, caller: Caller, publisher: str, gateway: str) -> None:
        self._access: AccessServiceAsyncStub = peers.client(pb, token=caller.token)
        self._prefix = f"publish:{publisher}:{_word(gateway, 64)}:"

    async def names(self) -> set[str]:
        listed = await self._access.ListTokens(pb.ListTokensRequest())
        return {token.name for token in listed.tokens if token.name.startswith(self._prefix)}

    async def create(self, server: str) -> tuple[str, str]:
        """Its name and its value. The one before it works until the Gateway has this one."""
        name = f"{self._prefix}{_word(server, 30)}:{os.urandom(3).hex()}"
        info = pb.TokenInfo(name=name, scopes=[Scope.CALL], servers=[server])
        return name, (await self._access.CreateToken(pb.CreateTokenRequest(info=info))).token

    async def revoke(self, names: set[str]) -> None:
        for name in names:
            await self._access.RevokeToken(pb.RevokeTokenRequest(name=name))


def _word(text: str, length: int) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "-", text)[:length]
