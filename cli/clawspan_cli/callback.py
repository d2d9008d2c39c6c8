"""Catches the browser's return from a provider, on this machine wherever the services are."""

import asyncio
import hmac
import html
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import parse_qs, urlsplit

from clawspan_common.errors import ClawspanError
from clawspan_common.rpc.endpoints import is_loopback

READ_TIMEOUT = 10.0
PAGE = (
    '<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
    "<title>clawspan</title><h1>{}</h1><p>{}</p>"
)


def is_catchable(redirect_uri: str) -> bool:
    parts = urlsplit(redirect_uri)
    return parts.scheme == "http" and is_loopback(parts.hostname or "")


class Callback:
    """`outcome` is set once a request with the right `state` has been handed to `finish`."""

    def __init__(
        self, redirect_uri: str, state: str, finish: Callable[[str], Awaitable[object]]
    ) -> None:
        self._redirect, self._state, self._finish = urlsplit(redirect_uri), state, finish
        self.outcome: asyncio.Future[ClawspanError | None] = asyncio.Future()
        self.arrived = False

    async def listen(self) -> asyncio.Server:
        """Raises `OSError` if the port is taken, and `ValueError` if it is none."""
        host, port = self._redirect.hostname, self._redirect.port or 80
        return await asyncio.start_server(self._serve, host, port)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Browsers open spare connections and leave them silent, until the command's end cancels us.
        with suppress(
            OSError, EOFError, ValueError, asyncio.LimitOverrunError, asyncio.CancelledError
        ):
            async with asyncio.timeout(READ_TIMEOUT):
                head = await reader.readuntil(b"\r\n\r\n")
            method, target, _ = head.decode("latin-1").split(" ", 2)
            await self._answer(method, target, writer)
        writer.close()

    async def _answer(self, method: str, target: str, writer: asyncio.StreamWriter) -> None:
        path, _, query = target.partition("?")
        state = parse_qs(query).get("state", [""])[0]
        if method != "GET" or path != (self._redirect.path or "/"):
            return _reply(writer, HTTPStatus.NOT_FOUND, "Nothing is here", "")
        if not hmac.compare_digest(state.encode(), self._state.encode()):
            advice = "Open the address that the command printed."
            return _reply(writer, HTTPStatus.BAD_REQUEST, "That is another login", advice)
        self.arrived, failure = True, None
        try:
            await self._finish(f"http://{self._redirect.netloc}{target}")
            _reply(writer, HTTPStatus.OK, "Logged in", "You can close this tab.")
        except ClawspanError as error:
            failure = error
            _reply(writer, HTTPStatus.BAD_REQUEST, "The login failed", error.message)
        if not self.outcome.done():
            self.outcome.set_result(failure)
        return None


def _reply(writer: asyncio.StreamWriter, status: HTTPStatus, heading: str, text: str) -> None:
    body = PAGE.format(heading, html.escape(text)).encode()
    head = (
        f"HTTP/1.1 {status.value} {status.phrase}",
        "Content-Type: text/html; charset=utf-8",
        f"Content-Length: {len(body)}",
        "Content-Security-Policy: default-src 'none'",
        "Cache-Control: no-store",
        "Connection: close",
    )
    writer.write("\r\n".join(head).encode() + b"\r\n\r\n" + body)
