"""Oauth services on one store, and one server's login as a client of them sees it."""

from contextlib import AsyncExitStack

from clawspan.v1 import oauth_pb2 as pb
from clawspan_cli.compose import composed
from clawspan_common.origin import here
from tests.support.oidc_site import ELSEWHERE


class Replicas(AsyncExitStack):
    """Each has a connection to the store and a memory of its own, as a process would."""

    async def start(self):
        return await self.enter_async_context(composed(hosted=["oauth"]))

    async def login(self, provider, **target):
        return LoginClient((await self.start()).peers, provider, **target)


class LoginClient:
    def __init__(self, peers, provider, **target):
        self.peers, self.rpc, self.provider = peers, peers.client(pb), provider
        self._local = peers.is_local("oauth")
        defaults = {"server": "docs", "url": provider.mcp_url, "redirect_url": ELSEWHERE}
        self.target = pb.LoginTarget(**defaults | target)

    @property
    def origin(self):
        return here() if self._local else None

    async def start(self, **options):
        request = pb.StartLoginRequest(
            target=self.target, options=pb.LoginOptions(**options), origin=self.origin
        )
        return (await self.rpc.StartLogin(request)).authorization.url

    async def finish(self, callback):
        await self.rpc.FinishLogin(pb.FinishLoginRequest(target=self.target, callback=callback))

    async def log_in(self, account="alice", **options):
        await self.finish(self.provider.approve(await self.start(**options), account))
        return await self.token()

    async def token(self, rejected="", challenge=""):
        rejection = pb.Rejection(access_token=rejected, www_authenticate=challenge)
        request = pb.GetAccessTokenRequest(
            target=self.target, rejection=rejection, origin=self.origin
        )
        return (await self.rpc.GetAccessToken(request)).access_token

    async def account(self):
        """Whom the provider takes the current token for."""
        return self.provider.holder(await self.token())[0]

    async def status(self):
        request = pb.GetAuthStatusesRequest(targets=[self.target], origin=self.origin)
        return (await self.rpc.GetAuthStatuses(request)).statuses[0]

    async def logout(self):
        return (
            await self.rpc.Logout(pb.LogoutRequest(target=self.target, origin=self.origin))
        ).outcome
