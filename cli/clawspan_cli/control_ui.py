"""`clawspan ui`: the web service in the foreground, for the person at this terminal."""

import asyncio
import html
import os
import signal
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol, cast

from clawspan.v1.origin_pb2 import Origin
from clawspan_cli import invocation
from clawspan_cli.commands.run import WEB_ADDRESS
from clawspan_cli.compose import composed
from clawspan_cli.daemon import control
from clawspan_cli.hosting import DRAIN_SECONDS
from clawspan_common.errors import FailedPrecondition
from clawspan_common.origin import here
from clawspan_common.rpc.endpoints import GRPC_SERVICES, configured_endpoint
from clawspan_common.rpc.service import Service

#: A channel that found the daemon away refuses calls until its next try, at most this much later.
RECONNECT_SECONDS = 1.3


class OwnerServing(Protocol):
    def serve_owner(
        self, origin: Origin, wake: Callable[[], Awaitable[None]]
    ) -> Callable[[], str]: ...


async def serve(port: int | None, open_browser: bool) -> None:
    await _start_daemon()
    async with composed(hosted=["web"], nearby=control.ensure_running) as context:
        web = cast(Service, context.peers.place("web"))
        invite = cast(OwnerServing, web).serve_owner(here(invocation.options["--profile"]), _wake)
        url = await _listen(web, port)
        running = asyncio.create_task(web.run())
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        print(f"The Control UI is at {url}. Press Enter for another link, or Ctrl-C to stop.")
        _on_enter(lambda: print(f"Sign in, once, at {url}{invite()}", flush=True))
        with tempfile.TemporaryDirectory() as folder, suppress(asyncio.CancelledError):
            if open_browser:
                _open(url + invite(), Path(folder))
            await running
        await web.drain(DRAIN_SECONDS)


async def _start_daemon() -> bool:
    """Whether it was needed and away."""
    away = [s for s in GRPC_SERVICES if not configured_endpoint(s) and not control.answers(s)]
    for service in away:
        await asyncio.to_thread(control.ensure_running, service)
    return bool(away)


async def _wake() -> None:
    if await _start_daemon():
        await asyncio.sleep(RECONNECT_SECONDS)


async def _listen(web: Service, port: int | None) -> str:
    if port is not None:
        return await web.listen(f"127.0.0.1:{port}")
    try:
        return await web.listen(WEB_ADDRESS)
    except FailedPrecondition:
        return await web.listen("127.0.0.1:0")


def _on_enter(act: Callable[[], None]) -> None:
    """Act now, and after each line on stdin."""
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # In a background job, reading would stop us.

    def follow() -> None:
        with suppress(OSError):
            while typed := os.read(sys.stdin.fileno(), 1024):
                if b"\n" in typed:
                    act()

    act()
    threading.Thread(target=follow, daemon=True).start()


def _open(link: str, private_folder: Path) -> None:
    """By way of a file, since every user of this machine can read a browser's arguments."""
    page = private_folder / "clawspan.html"
    page.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(link)}">')
    threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
