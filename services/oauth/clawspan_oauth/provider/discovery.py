"""The SDK's discovery, with a second try for two kinds of server that it gives up on."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import httpx2
from mcp.client.oauth import Challenge, Discovery, OAuthError, OAuthSteps, StepContext

from clawspan_common.redaction import redact_url
from clawspan_oauth.provider import deadlines
from clawspan_oauth.provider.transport import Route, same_origin


async def discover(ctx: StepContext, route: Route) -> Discovery:
    found = await _discover(ctx, route)
    # Where a server names no resource, the SDK takes its url. That goes into the login address.
    address, mark, query = (found.resource or "").partition("?")
    has_secret = redact_url(mark + query) != mark + query
    if has_secret and same_origin(ctx.server_url, found.authorization_server.issuer):
        return found.model_copy(update={"resource": address})
    return found


async def _discover(ctx: StepContext, route: Route) -> Discovery:
    try:
        return await OAuthSteps().discover(ctx)
    except OAuthError as error:
        if error.reason == "metadata_not_found" and (challenge := await _provoke(ctx, route)):
            return await OAuthSteps().discover(replace(ctx, challenge=challenge))
        if error.reason == "issuer_mismatch" and (found := await _own_provider(ctx)):
            return found
        raise


async def _provoke(ctx: StepContext, route: Route) -> Challenge | None:
    """A server that shakes hands with anybody challenges only what needs a login."""
    accept = {"accept": "application/json, text/event-stream"}
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    for method, body in (("POST", listing), ("GET", None)):
        with suppress(httpx2.RequestError, TimeoutError):
            async with (
                asyncio.timeout(deadlines.CONNECT),
                route.client() as http,
                http.stream(method, ctx.server_url, json=body, headers=accept) as response,
            ):
                if challenge := Challenge.from_response(response, ctx.server_url):
                    return challenge
    return None


async def _own_provider(ctx: StepContext) -> Discovery | None:
    """A server of revision 2025-03-26 is its own provider, and may misname its issuer.

    With every endpoint at the server's own origin, there is no other provider to mistake it for.
    """
    lenient = replace(ctx.settings, skip_issuer_metadata_validation=True)
    found = await OAuthSteps().discover(replace(ctx, settings=lenient))
    server = found.authorization_server
    urls = (server.issuer, server.token_endpoint, server.authorization_endpoint)
    optional = (server.registration_endpoint, server.revocation_endpoint)
    return found if same_origin(ctx.server_url, *filter(None, (*urls, *optional))) else None
