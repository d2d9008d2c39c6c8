"""Serves an ASGI application under the same rules as the gRPC listeners."""

import asyncio
import os
import socket
import ssl
from typing import Any

import uvicorn

from clawspan_common.rpc.http_limits import PATIENCE_SECONDS, LimitedProtocol
from clawspan_common.rpc.listeners import cannot_listen, check_listener
from clawspan_common.rpc.tls import server_certificates


class HttpListener:
    def __init__(self, app: Any) -> None:
        self.port = 0
        # No access log: a URL may hold an OAuth code.
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=LimitedProtocol,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=PATIENCE_SECONDS,
        )
        self._server = uvicorn.Server(config)
        self._ticking: asyncio.Task[None] | None = None

    async def start(self, address: str) -> str:
        """Listen on `HOST:PORT`, and return the URL with port 0 filled in."""
        host, port = check_listener(address)
        server, config = self._server, self._server.config
        config.load()
        config.ssl = _reloading_context()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            bound = socket.create_server(
                (host.strip("[]"), port), family=family, dualstack_ipv6=host == "[::]"
            )
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such host"
            raise cannot_listen(address, f"{cause}.") from None
        self.port = bound.getsockname()[1]
        # These are the steps of `serve`, which would also take over the process's signals.
        server.lifespan = config.lifespan_class(config)
        await server.startup([bound])
        self._ticking = asyncio.create_task(server.main_loop())
        return f"{'https' if config.ssl else 'http'}://{host}:{self.port}"

    async def stop(self, grace: float) -> None:
        if ticking := self._ticking:
            self._ticking = None
            self._server.config.timeout_graceful_shutdown = grace  # type: ignore[assignment]
            await self._server.shutdown()
            ticking.cancel()


def _reloading_context() -> ssl.SSLContext | None:
    if not (certificates := server_certificates()):
        return None

    def use_newest(connection: Any, _name: str | None, _context: object) -> None:
        certificates.refresh()
        connection.context = certificates.context

    certificates.context.sni_callback = use_newest  # Runs in each handshake, named or not.
    return certificates.context
