"""HTTP requests to one server: TLS, credentials, redirects, and failures in our terms.

Credentials and TLS settings are for the server's own origin alone. httpx's client would carry
custom headers across a redirect and log each URL, so only its transport is used.
"""

import base64
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

import httpx

from clawspan_common import VERSION, outbound
from clawspan_common.errors import ClawspanError, FailedPrecondition, OutcomeUnknown, Unavailable
from clawspan_common.openclaw.paths import user_path
from clawspan_common.redaction import is_secret_name
from clawspan_common.rpc.endpoints import MAX_FRAME_BYTES
from clawspan_registry.upstream.launch import Launch
from clawspan_registry.upstream.transport import too_large

MAX_REDIRECTS = 20
#: Below the 5 s after which Node and uvicorn close an idle connection under a request's feet.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=3)
SESSION_HEADER = "mcp-session-id"
#: The latest OAuth tokens, which an answer may quote. A connection can outlast thousands.
KEPT_TOKENS = 4

Site = tuple[str, str, int | None]


def site(url: httpx.URL) -> Site:
    return url.scheme, url.host, url.port


class HttpClient:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        with _explained():
            url = httpx.URL(launch.definition.url)
        self.url = url.copy_with(userinfo=b"", fragment=None)
        self._credentials = {k.lower(): v.strip() for k, v in launch.definition.headers.items()}
        if url.userinfo:
            pair = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            self._credentials.setdefault("authorization", f"Basic {pair}")
            launch.secrets.update((pair, url.password))
        launch.secrets.update(v for k, v in url.params.multi_items() if is_secret_name(k))
        self._tokens: list[str] = []
        self._pools: dict[Site, httpx.AsyncHTTPTransport] = {}
        #: A session's id goes back only to the origin that gave it.
        self.sessions: dict[Site, str] = {}

    @asynccontextmanager
    async def exchange(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes = b""
    ) -> AsyncIterator[httpx.Response]:
        """The response, unread. A 401 means that nothing was done, so it is worth one refresh."""
        bearer = self._launch.bearer
        with _explained():
            token = self._keep_secret(await bearer.token()) if bearer else ""
            response = await self._follow(method, url, headers, body, token)
            try:
                if bearer and _is_challenge(response) and site(response.url) == site(self.url):
                    await response.aclose()
                    challenge = response.headers.get("www-authenticate", "")
                    token = await bearer.after_rejection(token, response.status_code, challenge)
                    self._keep_secret(token)
                    response = await self._follow(method, url, headers, body, token)
                yield response
            finally:
                await response.aclose()

    async def refusal(self, response: httpx.Response, body: bytes | None = None) -> ClawspanError:
        body = await read(response) if body is None else body
        status, name = response.status_code, self._launch.definition.name
        said = " ".join(self._launch.scrub(body[:8192].decode(errors="replace")).split())[:200]
        what = f"The server answered HTTP {status}{f' ({said})' if said else ''}."
        if status in (401, 403):
            advice = "Check its `headers`, or set `--auth oauth` and run"
            return FailedPrecondition(
                f"{what} {'Run' if self._launch.bearer else advice} `clawspan login {name}`.",
                reason="LOGIN_REQUIRED",
            )
        if status == 429 or status >= 500:
            return Unavailable(f"{what} Try again later.", reason="HTTP_ERROR")
        return FailedPrecondition(f"{what} Check its `url` and `transport`.", reason="HTTP_ERROR")

    async def close(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()

    def _keep_secret(self, token: str) -> str:
        if token not in self._tokens:
            if len(self._tokens) == KEPT_TOKENS:
                self._launch.secrets.discard(self._tokens.pop(0))
            self._tokens.append(token)
            self._launch.secrets.add(token)
        return token

    async def _follow(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes, token: str
    ) -> httpx.Response:
        for _ in range(MAX_REDIRECTS + 1):
            request = httpx.Request(
                method,
                url,
                headers=httpx.Headers(self._headers(url, headers, token), encoding="utf-8"),
                content=body or None,
                extensions={"timeout": {"connect": self._launch.connect_timeout}},
            )
            response = await self._pool(url).handle_async_request(request)
            response.request = request
            # Only 307 and 308 promise that a POST was not carried out.
            if not response.has_redirect_location or (body and response.status_code < 307):
                return response
            await response.aclose()
            target = url.join(response.headers["location"]).copy_with(userinfo=b"")
            if target.scheme not in ("https", url.scheme):
                raise FailedPrecondition(f"The server redirects to {target.scheme}:, so we stop.")
            url = target
        raise FailedPrecondition(f"The server redirects over {MAX_REDIRECTS} times. Check `url`.")

    def _headers(self, url: httpx.URL, protocol: Mapping[str, str], token: str) -> dict[str, str]:
        headers = {"user-agent": f"clawspan/{VERSION}"}
        if site(url) == site(self.url):
            headers |= self._credentials | ({"authorization": f"Bearer {token}"} if token else {})
        if session := self.sessions.get(site(url)):
            headers[SESSION_HEADER] = session
        return {**headers, **protocol}

    def _pool(self, url: httpx.URL) -> httpx.AsyncHTTPTransport:
        if site(url) not in self._pools:
            proxy = outbound.proxy_for(str(url), self._launch.origin.env)
            pool = httpx.AsyncHTTPTransport(self._tls(url), limits=LIMITS, proxy=proxy)
            self._pools[site(url)] = pool
        return self._pools[site(url)]

    def _tls(self, url: httpx.URL) -> ssl.SSLContext:
        saved, origin = self._launch.definition, self._launch.origin
        if site(url) != site(self.url):
            return outbound.tls_context(str(url), origin.env)
        cert, key = (
            text and user_path(text, origin) for text in (saved.client_cert, saved.client_key)
        )
        return outbound.tls_context(
            str(url), origin.env, verify=saved.ssl_verify, cert=cert, key=key
        )


async def read(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_FRAME_BYTES:
            raise too_large()
    return bytes(body)


def is_event_stream(response: httpx.Response) -> bool:
    kind: str = response.headers.get("content-type", "")
    return response.is_success and kind.lower().startswith("text/event-stream")


def _is_challenge(response: httpx.Response) -> bool:
    wants_scope = "insufficient_scope" in response.headers.get("www-authenticate", "")
    return response.status_code == 401 or (response.status_code == 403 and wants_scope)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (httpx.InvalidURL, httpx.LocalProtocolError, httpx.UnsupportedProtocol, UnicodeError):
        # Their messages quote the value, which may be a secret.
        raise FailedPrecondition("Its `url` or one of its `headers` is not valid HTTP.") from None
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        raise Unavailable(
            f"Cannot connect: {str(error) or 'timed out'}. Check its `url`, and that it is up.",
            reason="SERVER_UNREACHABLE",
        ) from None
    except (httpx.RequestError, OSError) as error:
        raise OutcomeUnknown(
            f"The connection broke ({str(error) or type(error).__name__}).", reason="BROKEN"
        ) from None
