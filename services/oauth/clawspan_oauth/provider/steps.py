"""Each exchange with a server's provider, from our stored values to the SDK's steps and back."""

import math
from collections.abc import Sequence
from dataclasses import replace as with_fields
from urllib.parse import urlsplit

import msgspec
from mcp.client.oauth import (
    Challenge,
    Discovery,
    OAuthError,
    OAuthSteps,
    PendingAuthorization,
    ServerSettings,
    StepContext,
    Tokens,
)
from msgspec.structs import replace

from clawspan.v1.oauth_pb2 import LoginOptions
from clawspan_common.errors import FailedPrecondition, InvalidArgument
from clawspan_oauth.logins.book import Subject
from clawspan_oauth.logins.challenges import parameters
from clawspan_oauth.logins.state import Client, Grant, Login, Pending
from clawspan_oauth.logins.status import command
from clawspan_oauth.provider import clients, deadlines, zones
from clawspan_oauth.provider.discovery import discover
from clawspan_oauth.provider.failures import explained
from clawspan_oauth.provider.transport import Route

CLIENT_NAME = "clawspan"
#: OpenClaw's own, so that a client registered for it works for us. Some providers take only names.
DEFAULT_REDIRECTS = ("http://127.0.0.1:8989/oauth/callback", "http://localhost:8989/oauth/callback")
OFFLINE = "offline_access"
GOOGLE = "https://accounts.google.com"
#: Google has no such scope, and gives a refresh token only for these.
GOOGLE_OFFLINE = {"access_type": "offline", "prompt": "consent"}
#: Out of the way: `deadlines` ends a token request.
SDK_TOKEN_TIMEOUT = 86400.0

STEPS = OAuthSteps()


class Provider:
    """Every method raises `ClawspanError` alone, and stores nothing."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._target = subject, subject.target

    async def begin(self, login: Login, options: LoginOptions) -> Pending | Grant:
        """A grant at once if the client logs in as itself."""
        with explained(self._subject.server):
            route = await self._route()
            ctx = self._login_context(route, login)
            discovery = await discover(ctx, route)
            scopes = [s for s in await STEPS.select_scopes(ctx, discovery) if s != OFFLINE]
            client = self._pre_registered(login, options, discovery.authorization_server.issuer)
            if client and client.unattended:
                return await self._as_client(route, discovery, client, scopes)
            # Some providers, such as Atlassian's, list no scopes and leave that to the server.
            offered = OFFLINE in (
                discovery.authorization_server.scopes_supported or discovery.scopes
            )
            if OFFLINE in self._target.scope.split() or (scopes and offered):
                scopes.append(OFFLINE)
            chosen = options.redirect_uri or self._target.redirect_url
            redirects = [chosen] if chosen else list(DEFAULT_REDIRECTS)
            client = client or await self._register(ctx, login, discovery, redirects, scopes)
            ctx = _redirecting(ctx, client.redirect_uri or redirects[0])
            public = clients.for_sdk(replace(client, private_key=""))
            extra = GOOGLE_OFFLINE if discovery.authorization_server.issuer == GOOGLE else {}
            started = await STEPS.start_authorization(ctx, discovery, public, scopes, **extra)
        return Pending(
            authorization=started.model_dump(mode="json"), client=client, zone=route.zone
        )

    async def exchange(self, pending: Pending, callback_url: str) -> Grant:
        started = PendingAuthorization.model_validate_json(
            msgspec.json.encode(pending.authorization)
        ).model_copy(update={"client": clients.for_sdk(pending.client)})
        route = await self._route(pending.zone)
        with explained(self._subject.server):
            request = STEPS.finish_authorization(self._context(route), started, callback_url)
            tokens = await deadlines.within_waking_time(deadlines.REQUEST, request)
        return _grant(tokens, pending.client, route)

    async def renew(self, grant: Grant, send_by: float) -> Grant:
        with explained(self._subject.server):
            return await deadlines.within_waking_time(
                deadlines.REQUEST, self._renew(grant, send_by)
            )

    async def revoke(self, grant: Grant) -> bool:
        with explained(self._subject.server):
            request = STEPS.revoke(self._context(await self._route(grant.zone)), _tokens(grant))
            return await deadlines.within_waking_time(deadlines.REVOKE, request)

    async def _renew(self, grant: Grant, send_by: float) -> Grant:
        route = await self._route(grant.zone, send_by)
        if "token_endpoint" not in grant.authorization_server:
            grant = await self._with_endpoints(grant, route)
        tokens = _tokens(grant)
        if grant.client and grant.client.unattended:
            server, resource = tokens.authorization_server, grant.resource or self._target.url
            discovery = Discovery(authorization_server=server, resource=resource)
            return await self._as_client(route, discovery, grant.client, grant.requested_scopes)
        return _grant(await STEPS.refresh(self._context(route), tokens), grant.client, route)

    async def _with_endpoints(self, grant: Grant, route: Route) -> Grant:
        """For a login that OpenClaw stored without them."""
        discovery = await discover(self._context(route), route)
        server, known = discovery.authorization_server, grant.authorization_server.get("issuer")
        if known and known.rstrip("/") != server.issuer.rstrip("/"):
            cause = "the server has moved to another provider"
            raise FailedPrecondition(cause, reason="GRANT_REFUSED", cause=cause)
        metadata = server.model_dump(mode="json")
        return replace(grant, authorization_server=metadata, resource=discovery.resource)

    async def _as_client(
        self, route: Route, discovery: Discovery, client: Client, scopes: Sequence[str]
    ) -> Grant:
        ctx, registered = self._context(route), clients.for_sdk(client)
        request = STEPS.request_tokens(
            ctx, discovery, registered, scopes, grant_type="client_credentials"
        )
        return _grant(await deadlines.within_waking_time(deadlines.REQUEST, request), client, route)

    def _pre_registered(self, login: Login, options: LoginOptions, issuer: str) -> Client | None:
        if options.client_id:
            return clients.given_client(options, issuer)
        kept = login.client if login.client and clients.is_pre_registered(login.client) else None
        again = f"`{command(self._subject.server)} --client-id ID --client-secret-file FILE`"
        if kept and kept.registration["issuer"] != issuer:
            raise FailedPrecondition(
                f"The server now names {issuer} as its provider, which is not shown the secret of "
                f"our client at {kept.registration['issuer']}. Run {again}, or log out first."
            )
        if options.client_credentials and not kept:
            raise InvalidArgument(f"--client-credentials needs a client. Add it to {again}.")
        return replace(kept, unattended=True) if kept and options.client_credentials else kept

    async def _register(
        self,
        ctx: StepContext,
        login: Login,
        discovery: Discovery,
        redirects: list[str],
        scopes: list[str],
    ) -> Client:
        """Or use the metadata document, or the last registration if it fits."""
        issuer = discovery.authorization_server.issuer
        # A provider that has forgotten a client says so only to the browser, which never returns.
        in_doubt = login.pending or login.objection
        if login.client and not in_doubt and clients.fits(login.client, issuer, redirects, scopes):
            redirects, scopes = [login.client.redirect_uri], list(login.client.scopes)
            ctx = with_fields(ctx, reusable_client=clients.for_sdk(login.client))
        try:
            found = await STEPS.get_client(_redirecting(ctx, redirects[0]), discovery, scopes)
        except OAuthError as error:
            if error.reason != "registration_refused" or not redirects[1:]:
                raise
            return await self._register(ctx, login, discovery, redirects[1:], scopes)
        registration = found.model_dump(mode="json", exclude={"extra"})
        return Client(registration=registration, redirect_uri=redirects[0], scopes=tuple(scopes))

    async def _route(self, zone: str = "", send_by: float = math.inf) -> Route:
        host = urlsplit(self._target.url).hostname or ""
        return Route(self._subject, zone or zones.server_zone(await zones.resolve(host)), send_by)

    def _context(self, route: Route) -> StepContext:
        scopes = self._target.scope.split() or None
        return StepContext(
            server_url=self._target.url,
            settings=ServerSettings(scopes=scopes, token_timeout=SDK_TOKEN_TIMEOUT),
            client_name=CLIENT_NAME,
            client_metadata_url=self._target.client_metadata_url or None,
            http_client_factory=route.client,
        )

    def _login_context(self, route: Route, login: Login) -> StepContext:
        """A new login keeps the scopes of the last, and adds those that the server asked for."""
        grant, asked = login.grant, parameters(login.challenge)
        known = grant and "token_endpoint" in grant.authorization_server
        return with_fields(
            self._context(route),
            tokens=_tokens(grant) if grant and known else None,
            challenge=Challenge(server_url=self._target.url, params=asked) if asked else None,
            additional_scopes=login.wanted_scopes or (),
        )


def _redirecting(ctx: StepContext, uri: str) -> StepContext:
    settings = with_fields(ctx.settings, redirect_uri=uri, allow_fixed_redirect_uri=True)
    return with_fields(ctx, settings=settings)


def _tokens(grant: Grant) -> Tokens:
    fields = msgspec.to_builtins(grant) | {"client": None}
    tokens = Tokens.model_validate_json(msgspec.json.encode(fields))
    if not grant.client:
        return tokens
    # A client is kept with the tokens that it got, so their issuer is its own.
    issuer = {"issuer": tokens.authorization_server.issuer}
    client = replace(grant.client, registration=grant.client.registration | issuer)
    return tokens.model_copy(update={"client": clients.for_sdk(client)})


def _grant(tokens: Tokens, client: Client | None, route: Route) -> Grant:
    if client and tokens.client:  # The SDK has found out how the provider takes the secret.
        method = {"token_endpoint_auth_method": tokens.client.token_endpoint_auth_method}
        client = replace(client, registration=client.registration | method)
    grant = msgspec.json.decode(tokens.model_dump_json(exclude={"client"}), type=Grant)
    return replace(grant, client=client, zone=route.zone)
