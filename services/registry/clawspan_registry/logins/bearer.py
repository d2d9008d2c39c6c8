"""The access token for one connection to a server."""

import math
import time
from typing import TYPE_CHECKING

from clawspan.v1 import oauth_pb2 as pb
from clawspan.v1.origin_pb2 import Origin
from clawspan_common.errors import DeadlineExceeded, FailedPrecondition, Unavailable
from clawspan_common.rpc.peers import Peers
from clawspan_registry.logins.target import login_origin

if TYPE_CHECKING:
    from clawspan.v1.oauth_pb2_grpc import LoginServiceAsyncStub

#: Spares a busy connection a call for each request. A logout takes effect this late at most.
REUSE_SECONDS = 1.0


class Bearer:
    """Both methods raise `FailedPrecondition` (LOGIN_REQUIRED) with the command to run."""

    def __init__(self, peers: Peers, target: pb.LoginTarget, origin: Origin | None) -> None:
        self._logins: LoginServiceAsyncStub = peers.client(pb)
        self._target, self._origin = target, login_origin(peers, origin)
        self._token, self._asked_at, self._expires_at = "", 0.0, 0.0

    async def token(self) -> str:
        if time.monotonic() < self._asked_at + REUSE_SECONDS and time.time() < self._expires_at:
            return self._token
        try:
            return await self._ask(None)
        except (Unavailable, DeadlineExceeded):
            if time.time() >= self._expires_at:
                raise
            self._asked_at = time.monotonic()
            return self._token
        except FailedPrecondition:
            self._expires_at = 0  # Else an outage would bring back a token that was logged out.
            raise

    async def after_rejection(self, token: str, status: int, www_authenticate: str) -> str:
        """Another token, for the one repeat of a request that got 401, or 403 for its scope."""
        self._expires_at = 0
        return await self._ask(
            pb.Rejection(access_token=token, status=status, www_authenticate=www_authenticate)
        )

    async def _ask(self, rejection: pb.Rejection | None) -> str:
        answer = await self._logins.GetAccessToken(
            pb.GetAccessTokenRequest(target=self._target, rejection=rejection, origin=self._origin)
        )
        self._token, self._asked_at = answer.access_token, time.monotonic()
        known = answer.HasField("expire_time")
        self._expires_at = answer.expire_time.ToMilliseconds() / 1000 if known else math.inf
        return self._token
