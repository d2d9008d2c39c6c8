"""`AccessService`."""

import time
from collections.abc import Awaitable, Callable

from clawspan.v1 import oauth_access_pb2 as pb
from clawspan_common.audit import Audit
from clawspan_common.errors import LimitExceeded
from clawspan_common.rpc.access import Caller, Scope, requires
from clawspan_common.rpc.authenticator import MAX_DIGESTS, digest
from clawspan_common.rpc.service import Context
from clawspan_oauth.access.tokens import Token, Tokens, check_token, new_token
from clawspan_oauth.records import Stored, encode

SIGNED_OUT = "signed-out/"
LONGEST_SIGN_IN = 7 * 86_400


class AccessServicer:
    def __init__(
        self, context: Context, audit: Audit, forget_logins: Callable[[str], Awaitable[None]]
    ) -> None:
        """`forget_logins` drops a holder's per-requester logins."""
        self._peers, self._audit, self._forget_logins = context.peers, audit, forget_logins
        self._records = context.store.space("oauth").records
        self._tokens = Tokens(self._records)

    @requires(Scope.ADMIN)
    async def CreateToken(
        self, request: pb.CreateTokenRequest, caller: Caller
    ) -> pb.CreateTokenResponse:
        caller.require_unlimited()
        info, secret = request.info, new_token()
        token = Token(
            info.name,
            scopes=tuple(dict.fromkeys(info.scopes)),
            gateways=tuple(dict.fromkeys(info.gateways)),
            servers=tuple(dict.fromkeys(info.servers)),
            created_at=time.time(),
            expires_at=info.expire_time.seconds if info.HasField("expire_time") else None,
            digest=digest(secret),
        )
        check_token(token)
        with self._audit.action(caller, "token.create", token.name):
            if not await self._tokens.named(token.name):
                await self._forget_logins(token.name)  # Its last holder was somebody else.
            await self._tokens.add(token, replace=request.replace)
        self._peers.authenticator.forget()
        return pb.CreateTokenResponse(token=secret, info=_info(token))

    @requires(Scope.ADMIN)
    async def ListTokens(self, _: pb.ListTokensRequest, caller: Caller) -> pb.ListTokensResponse:
        caller.require_unlimited()
        return pb.ListTokensResponse(tokens=map(_info, await self._tokens.all()))

    @requires(Scope.ADMIN)
    async def RevokeToken(
        self, request: pb.RevokeTokenRequest, caller: Caller
    ) -> pb.RevokeTokenResponse:
        caller.require_unlimited()
        with self._audit.action(caller, "token.revoke", request.name):
            await self._tokens.revoke(request.name)
            self._peers.authenticator.forget()
            await self._forget_logins(request.name)
        return pb.RevokeTokenResponse()

    @requires(*Scope)
    async def VerifyTokens(
        self, request: pb.VerifyTokensRequest, _: Caller
    ) -> pb.VerifyTokensResponse:
        if len(request.digests) > MAX_DIGESTS:
            raise LimitExceeded(f"Verify at most {MAX_DIGESTS} tokens at once.")
        found = {key: await self._tokens.verify(key) for key in request.digests}
        return pb.VerifyTokensResponse(tokens={k: _info(t) for k, t in found.items() if t})

    @requires(Scope.WEB)
    async def EndSignIn(self, request: pb.EndSignInRequest, caller: Caller) -> pb.EndSignInResponse:
        caller.require_unlimited()
        if request.seconds > 0:
            key, ttl = SIGNED_OUT + request.digest, min(request.seconds + 1, LONGEST_SIGN_IN)
            await self._records.put(key, encode(Stored()), ttl=ttl, durable=True)
        return pb.EndSignInResponse()

    @requires(Scope.WEB)
    async def CheckSignIn(
        self, request: pb.CheckSignInRequest, caller: Caller
    ) -> pb.CheckSignInResponse:
        caller.require_unlimited()
        ended = await self._records.get(SIGNED_OUT + request.digest)
        return pb.CheckSignInResponse(ended=bool(ended))


def _info(token: Token) -> pb.TokenInfo:
    info = pb.TokenInfo(
        name=token.name, scopes=token.scopes, gateways=token.gateways, servers=token.servers
    )
    info.create_time.FromSeconds(int(token.created_at))
    if token.expires_at is not None:
        info.expire_time.FromSeconds(int(token.expires_at))
    return info
