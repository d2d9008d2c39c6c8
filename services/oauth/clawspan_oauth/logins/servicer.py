"""`LoginService`."""

import time
from collections import Counter
from contextlib import suppress

from clawspan.v1 import oauth_pb2 as pb
from clawspan.v1.origin_pb2 import Origin
from clawspan_common.audit import Audit
from clawspan_common.errors import FailedPrecondition, PermissionDenied
from clawspan_common.openclaw.paths import locate
from clawspan_common.origin import here
from clawspan_common.rpc.access import Caller, Scope, requires
from clawspan_common.store.interface import Store
from clawspan_oauth.logins.book import PREFIX, Book, Subject
from clawspan_oauth.logins.errands import Errands
from clawspan_oauth.logins.flows import Flows
from clawspan_oauth.logins.refresher import Refresher
from clawspan_oauth.logins.state import Login
from clawspan_oauth.logins.status import auth_status, login_required
from clawspan_oauth.openclaw import handover, profiles
from clawspan_oauth.openclaw.sessions import Sessions


class LoginServicer:
    def __init__(self, store: Store, book: Book, audit: Audit) -> None:
        space = store.space("oauth")
        self._shared, self._book, self._audit = store.shared, book, audit
        self._own_origin = here()
        self.errands = Errands()
        self._flows = Flows(book, space)
        self._refresher = Refresher(book, space.leases, self.errands)

    async def close(self) -> None:
        self._refresher.close()
        await self.errands.finish()

    @requires(Scope.REGISTRY)
    async def GetAccessToken(
        self, request: pb.GetAccessTokenRequest, caller: Caller
    ) -> pb.GetAccessTokenResponse:
        subject = self._subject(request.target, request.origin, caller)
        rejected = request.rejection.access_token
        if subject.target.auth_profile_id:
            profile = profiles.current_profile(subject, rejected)
            return _token(profile.access, profile.expires / 1000)
        if rejected:
            await self._note(subject, request.rejection)
        grant = await self._refresher.grant(subject, rejected)
        return _token(grant.access_token, grant.expires_at)

    @requires(Scope.REGISTRY)
    async def GetAuthStatuses(
        self, request: pb.GetAuthStatusesRequest, caller: Caller
    ) -> pb.GetAuthStatusesResponse:
        subjects = [self._subject(target, request.origin, caller) for target in request.targets]
        if not subjects:
            return pb.GetAuthStatusesResponse()
        logins = await self._book.scan(PREFIX if subjects[1:] else subjects[0].prefix)
        sessions = Sessions(locate(subjects[0].origin).state_dir)
        connected = Counter(
            key.rpartition("/")[0] + "/"
            for key, login in logins.items()
            if login.grant and not key.endswith("/")
        )
        response = pb.GetAuthStatusesResponse()
        for subject in subjects:
            status = _status(subject, logins.get(subject.key, Login()), sessions)
            status.connected_principals = connected[subject.prefix]
            response.statuses.append(status)
        return response

    @requires(Scope.REGISTRY)
    async def StartLogin(
        self, request: pb.StartLoginRequest, caller: Caller
    ) -> pb.StartLoginResponse:
        subject = self._subject(request.target, request.origin, caller)
        if profile := subject.target.auth_profile_id:
            raise FailedPrecondition(
                f'"{subject.server}" takes its token from OpenClaw\'s auth profile "{profile}". '
                "Log in with `openclaw models auth login`, or remove `oauth.authProfileId`."
            )
        starting = self._flows.start(subject, request.options)
        # Half a takeover would leave the login with neither program.
        return await (self.errands.run(starting) if request.options.from_openclaw else starting)

    @requires(Scope.REGISTRY, Scope.WEB)
    async def FinishLogin(
        self, request: pb.FinishLoginRequest, caller: Caller
    ) -> pb.FinishLoginResponse:
        callback = request.callback.strip()
        if request.HasField("target"):
            caller.require(Scope.REGISTRY)
            subject = self._subject(request.target, request.origin, caller)
            await self.errands.run(self._flows.finish(subject, callback))
        else:  # The registry, which audits the others, does not see this one.
            subject = await self._flows.subject_of(callback, self._origin(request.origin, caller))
            with self._audit.action(caller, "login.finish", subject.server):
                await self.errands.run(self._flows.finish(subject, callback))
        return pb.FinishLoginResponse(server=subject.server)

    @requires(Scope.REGISTRY)
    async def Logout(self, request: pb.LogoutRequest, caller: Caller) -> pb.LogoutResponse:
        subject = self._subject(request.target, request.origin, caller)
        return pb.LogoutResponse(outcome=await self.errands.run(self._flows.logout(subject)))

    @requires(Scope.REGISTRY)
    async def ForgetLogins(
        self, request: pb.ForgetLoginsRequest, caller: Caller
    ) -> pb.ForgetLoginsResponse:
        subject = self._subject(request.target, request.origin, caller)
        return pb.ForgetLoginsResponse(warnings=await self.errands.run(self._flows.forget(subject)))

    @requires(Scope.REGISTRY)
    async def ImportRetiredLogins(
        self, request: pb.ImportRetiredLoginsRequest, caller: Caller
    ) -> pb.ImportRetiredLoginsResponse:
        sessions = Sessions(locate(self._origin(request.origin, caller)).state_dir)
        subjects = [self._subject(target, request.origin, caller) for target in request.targets]
        results = [await handover.import_retired(s, self._book, sessions) for s in subjects]
        return pb.ImportRetiredLoginsResponse(logins=filter(None, results))

    def _origin(self, origin: Origin, caller: Caller) -> Origin:
        return origin if caller.local and origin.cwd else self._own_origin

    def _subject(self, target: pb.LoginTarget, origin: Origin, caller: Caller) -> Subject:
        if not caller.may_use_server(target.server):
            raise PermissionDenied(f'The token {caller.name!r} may not use "{target.server}".')
        if target.config_path and (self._shared or not caller.local):
            # Hosts that share this service share its logins, wherever their files are.
            target = pb.LoginTarget.FromString(target.SerializeToString())
            target.config_path = ""
        return Subject(target, self._origin(origin, caller))

    async def _note(self, subject: Subject, rejection: pb.Rejection) -> None:
        """Raises if the server wants more scope, which no refresh can give."""
        from clawspan_oauth.logins import challenges

        def change(login: Login) -> Login | None:
            changed = challenges.after_rejection(login, rejection)
            return changed if changed != login else None

        before = await self._book.update(subject.key, change)
        current = before.grant and before.grant.access_token == rejection.access_token
        if current and challenges.lacks_scope(rejection):
            raise login_required(subject.server, change(before) or before, time.time())


def _token(access_token: str, expires_at: float | None) -> pb.GetAccessTokenResponse:
    response = pb.GetAccessTokenResponse(access_token=access_token)
    if expires_at:
        with suppress(ValueError, OverflowError):  # Beyond the year 9999 is as good as never.
            response.expire_time.FromMilliseconds(int(expires_at * 1000))
    return response


def _status(subject: Subject, login: Login, sessions: Sessions) -> pb.AuthStatus:
    if subject.target.auth_profile_id:
        return profiles.profile_status(subject)
    status = auth_status(subject.server, login, time.time())
    with suppress(FailedPrecondition):  # OpenClaw's database is no reason to hide our own state.
        status.openclaw_login = bool(sessions.session(subject.target))
        status.retired_login = handover.awaits_import(subject, login, sessions)
    if status.retired_login:
        status.problem += (
            " OpenClaw's retired store has one, which `clawspan doctor --fix` imports."
        )
    if status.openclaw_login and not login.grant:
        status.problem += " OpenClaw holds a login of its own, which --from-openclaw takes over."
    return status
