"""The sign-ins that were ended early. The oauth service keeps them for the other replicas."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from clawspan.v1 import oauth_access_pb2 as pb
from clawspan_common.errors import DeadlineExceeded, Unavailable
from clawspan_common.rpc.authenticator import PATIENCE_SECONDS, VERIFY_TIMEOUT, digest
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.oauth_access_pb2_grpc import AccessServiceAsyncStub


class SignOuts:
    """Without the oauth service, a replica goes by the ones that it has ended itself."""

    def __init__(self, peers: Peers | None) -> None:
        """Without `peers`, no other process honours this one's cookies."""
        self._access: AccessServiceAsyncStub | None = peers.client(pb) if peers else None
        #: Each proof, with the time at which its sign-in would have expired.
        self._ended: dict[str, float] = {}

    async def add(self, proof: str, expires: float) -> None:
        self._ended = {known: end for known, end in self._ended.items() if end > time.time()}
        self._ended[proof] = expires
        if self._access:
            request = pb.EndSignInRequest(digest=digest(proof), seconds=expires - time.time())
            with suppress(Unavailable, DeadlineExceeded):
                await self._access.EndSignIn(request, timeout=VERIFY_TIMEOUT)

    async def has(self, proof: str) -> bool:
        if self._access and proof not in self._ended:
            with suppress(Unavailable, DeadlineExceeded):
                request = pb.CheckSignInRequest(digest=digest(proof))
                return (await self._access.CheckSignIn(request, timeout=PATIENCE_SECONDS)).ended
        return proof in self._ended
