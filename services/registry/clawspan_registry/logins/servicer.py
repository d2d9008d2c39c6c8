"""`ServerLoginService`: finds the definition, checks the caller, and asks the oauth service."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from clawspan.v1 import oauth_pb2 as oauth
from clawspan.v1 import registry_login_pb2 as pb
from clawspan.v1.origin_pb2 import Origin
from clawspan_common.audit import Audit
from clawspan_common.errors import FailedPrecondition, NotFound
from clawspan_common.rpc.access import Caller, Scope, requires
from clawspan_common.rpc.service import Context
from clawspan_registry.definitions.definition import STDIO
from clawspan_registry.definitions.store import open_definitions
from clawspan_registry.logins.target import (
    is_per_requester,
    login_origin,
    naming_part,
    resolved_target,
)

if TYPE_CHECKING:
    from clawspan.v1.oauth_pb2_grpc import LoginServiceAsyncStub


class ServerLoginServicer:
    def __init__(self, context: Context, audit: Audit) -> None:
        self._context, self._audit = context, audit

    @requires(Scope.ADMIN, Scope.CALL)
    async def StartServerLogin(
        self, request: pb.StartServerLoginRequest, caller: Caller
    ) -> pb.StartServerLoginResponse:
        with self._audit.action(caller, "login.start", request.server):
            target, origin = await self._find(request.server, request.origin, caller)
            started = await self._logins.StartLogin(
                oauth.StartLoginRequest(target=target, options=request.options, origin=origin)
            )
        authorization = started.authorization if started.HasField("authorization") else None
        return pb.StartServerLoginResponse(authorization=authorization, warnings=started.warnings)

    @requires(Scope.ADMIN, Scope.CALL)
    async def FinishServerLogin(
        self, request: pb.FinishServerLoginRequest, caller: Caller
    ) -> pb.FinishServerLoginResponse:
        with self._audit.action(caller, "login.finish", request.server):
            target, origin = await self._find(request.server, request.origin, caller)
            await self._logins.FinishLogin(
                oauth.FinishLoginRequest(target=target, callback=request.callback, origin=origin)
            )
        return pb.FinishServerLoginResponse()

    @requires(Scope.ADMIN, Scope.CALL)
    async def GetServerLogin(
        self, request: pb.GetServerLoginRequest, caller: Caller
    ) -> pb.GetServerLoginResponse:
        target, origin = await self._find(request.server, request.origin, caller)
        found = await self._logins.GetAuthStatuses(
            oauth.GetAuthStatusesRequest(targets=[target], origin=origin)
        )
        return pb.GetServerLoginResponse(status=found.statuses[0])

    @requires(Scope.ADMIN, Scope.CALL)
    async def EndServerLogin(
        self, request: pb.EndServerLoginRequest, caller: Caller
    ) -> pb.EndServerLoginResponse:
        with self._audit.action(caller, "login.end", request.server):
            target, origin = await self._find(request.server, request.origin, caller, to_end=True)
            ended = await self._logins.Logout(oauth.LogoutRequest(target=target, origin=origin))
        return pb.EndServerLoginResponse(outcome=ended.outcome)

    @property
    def _logins(self) -> LoginServiceAsyncStub:
        logins: LoginServiceAsyncStub = self._context.peers.client(oauth)
        return logins

    async def _find(
        self, name: str, origin: Origin, caller: Caller, *, to_end: bool = False
    ) -> tuple[oauth.LoginTarget, Origin | None]:
        peers = self._context.peers
        snapshot = await open_definitions(self._context, origin, caller).load()
        definition = snapshot.servers[snapshot.find(name, caller)]
        if not is_per_requester(definition):
            caller.require(Scope.ADMIN)
        if definition.transport == STDIO:
            raise FailedPrecondition(
                f'"{definition.name}" is a stdio server, and OAuth is for HTTP servers. To give it '
                "a credential, use `clawspan secret set`.",
                reason="NOT_HTTP",
            )
        snapshot.require_usable(definition)
        if not (to_end or definition.uses_oauth):
            raise FailedPrecondition(
                f'"{definition.name}" is not set up for OAuth. Run `clawspan configure '
                f"{shlex.quote(definition.name)} --auth oauth` first.",
                reason="NOT_OAUTH",
            )
        try:
            target = await resolved_target(definition, snapshot, peers, caller)
        except (FailedPrecondition, NotFound):
            if not to_end:
                raise
            target = await resolved_target(naming_part(definition), snapshot, peers, caller)
        return target, login_origin(peers, snapshot.host.origin)
