"""The HTTP transport under the SDK's requests.

The SDK checks addresses written in URLs. This checks what names resolve to, and connects to the
very address that it checked.
"""

import math
import time
from dataclasses import dataclass

import httpx2

from clawspan_common.errors import FailedPrecondition, Unavailable
from clawspan_common.outbound import proxy_for, tls_context
from clawspan_oauth.logins.book import Subject
from clawspan_oauth.provider import deadlines, zones


@dataclass(frozen=True)
class Route:
    subject: Subject
    #: The server's zone, which bounds where its metadata may lead.
    zone: str
    #: No request leaves after this time.
    send_by: float = math.inf

    def client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(transport=_Transport(self), trust_env=False)


def same_origin(*urls: str | httpx2.URL) -> bool:
    return len({(url.scheme, url.host, url.port) for url in map(httpx2.URL, urls)}) == 1


class _Transport(httpx2.AsyncBaseTransport):
    """For one request, and its redirects within one origin."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._pools: list[httpx2.AsyncHTTPTransport] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, host = request.url, request.url.raw_host.decode()
        own = same_origin(url, self._route.subject.target.url)
        proxy = proxy_for(str(url), self._route.subject.env)
        addresses = await self._addresses(host, proxied=bool(proxy))
        pool = self._pool(str(url), proxy, own)
        headers = httpx2.Headers(self._route.subject.target.headers if own else {}, "utf-8")
        agent = headers.get("user-agent")
        headers.update(request.headers)
        if agent:  # Some firewalls refuse the library's own.
            headers["user-agent"] = agent
        extensions = {
            "timeout": {"connect": deadlines.CONNECT},
            "sni_hostname": host,
            "trace": self._before_sending,
        }
        for address in addresses:
            pinned = httpx2.Request(
                request.method,
                url.copy_with(host=address),
                headers=headers,
                content=await request.aread(),
                extensions=extensions,
            )
            try:
                return await pool.handle_async_request(pinned)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                cause = str(error) or "timed out"
            except httpx2.LocalProtocolError:  # Its text quotes the value, which may be a secret.
                raise FailedPrecondition(
                    f'One of the `headers` of "{self._route.subject.server}" is not valid HTTP.'
                ) from None
        raise Unavailable(f"Cannot connect to {url.netloc.decode()}: {cause}. Try again later.")

    async def aclose(self) -> None:
        for pool in self._pools:
            await pool.aclose()

    async def _addresses(self, host: str, *, proxied: bool) -> list[str]:
        found = await zones.resolve(host)
        allowed = zones.permitted(found, self._route.zone)
        if allowed != found and (proxied or not allowed):
            raise FailedPrecondition(
                f'"{self._route.subject.server}" is at a {self._route.zone} address and leads to '
                f"{host}, which is more private and was not contacted. Check the server's url.",
                reason="PRIVATE_ADDRESS",
            )
        if proxied:  # The proxy resolves the name, and may know names that we do not.
            return [host]
        if not allowed:
            raise Unavailable(f"The name {host} does not resolve. Check it, or try again later.")
        return allowed

    def _pool(self, url: str, proxy: str | None, own: bool) -> httpx2.AsyncHTTPTransport:
        target, env = self._route.subject.target, self._route.subject.env
        if own:
            cert, key = target.client_cert_path, target.client_key_path
            tls = tls_context(url, env, verify=not target.skip_tls_verify, cert=cert, key=key)
        else:
            tls = tls_context(url, env)
        self._pools.append(httpx2.AsyncHTTPTransport(tls, proxy=proxy))
        return self._pools[-1]

    async def _before_sending(self, event: str, _: object) -> None:
        """This process may have been paused, and another may have redeemed the token since."""
        if event.endswith("send_request_body.started") and time.time() > self._route.send_by:
            raise Unavailable("The request could not be sent in time. Try again.")
