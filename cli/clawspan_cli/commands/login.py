from __future__ import annotations

import asyncio
import os
import shlex
import sys
import threading
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from clawspan.v1 import registry_login_pb2 as pb
from clawspan.v1.oauth_pb2 import Authorization, LoginOptions
from clawspan_cli import oneshot, panels
from clawspan_cli.callback import Callback, is_catchable
from clawspan_cli.invocation import inert, warn
from clawspan_cli.servers import calls
from clawspan_common.errors import (
    DeadlineExceeded,
    FailedPrecondition,
    InvalidArgument,
    Unavailable,
)
from clawspan_common.rpc.peers import Peers
from clawspan_common.settings import read_secret_file

if TYPE_CHECKING:
    from clawspan.v1.registry_login_pb2_grpc import ServerLoginServiceAsyncStub

app = typer.Typer()

WAIT_MINUTES = 5
#: How often to look whether `--code` has finished the login from another terminal.
CHECK_SECONDS = 0.5


@app.command(rich_help_panel=panels.LOGINS)
def login(
    name: calls.Name,
    code: Annotated[
        str | None, typer.Option(help="Finish with the code, or the URL that the browser ended at.")
    ] = None,
    client_id: Annotated[str, typer.Option(help="A client that you registered yourself.")] = "",
    client_secret_file: Annotated[str, typer.Option(metavar="FILE", help="Its secret.")] = "",
    client_key_file: Annotated[
        str, typer.Option(metavar="FILE", help="Its private key in PEM, instead of a secret.")
    ] = "",
    client_credentials: Annotated[
        bool, typer.Option("--client-credentials", help="Log in as that client, unattended.")
    ] = False,
    from_openclaw: Annotated[
        bool, typer.Option("--from-openclaw", help="Take over OpenClaw's login, which it loses.")
    ] = False,
    browser: Annotated[bool, typer.Option(help="Open the URL, if this is a terminal.")] = True,
) -> None:
    """Log in to an MCP server with OAuth."""
    options = LoginOptions(
        client_id=client_id,
        client_secret=_read(client_secret_file, "--client-secret-file"),
        client_key=_read(client_key_file, "--client-key-file"),
        client_credentials=client_credentials,
        from_openclaw=from_openclaw,
    )
    if code is not None and (options.ListFields() or not code.strip()):
        raise InvalidArgument("--code takes the code or the URL, and goes with no other option.")
    if from_openclaw:
        warn(
            "Only one of clawspan and OpenClaw can keep this login, since its refresh token works "
            "once. OpenClaw will be logged out."
        )

    async def body(peers: Peers) -> bool:
        attempt = _Attempt(peers, name)
        return await (attempt.finish(code) if code else attempt.start(options, browser))

    if oneshot.run(body):
        print(inert(f'Logged in to "{name}". To let OpenClaw use it, run `clawspan publish`.'))


def _read(path: str, option: str) -> str:
    return path and read_secret_file(path, option)


class _Attempt:
    """`start` and `finish` return whether the login is complete."""

    def __init__(self, peers: Peers, name: str) -> None:
        self._logins: ServerLoginServiceAsyncStub = peers.client(pb)
        self._name, self._origin = name, oneshot.origin(peers, "registry")
        self._by_hand = f"`clawspan login {shlex.quote(name)} --code CODE`"

    async def start(self, options: LoginOptions, browser: bool) -> bool:
        started = await self._logins.StartServerLogin(
            pb.StartServerLoginRequest(origin=self._origin, server=self._name, options=options)
        )
        for warning in started.warnings:
            warn(warning)
        if not started.HasField("authorization"):
            return True
        authorization = started.authorization
        callback = Callback(authorization.redirect_uri, authorization.state, self.finish)
        listener = await _listen(callback, authorization)
        print(inert(f'Open this URL to authorize "{self._name}":\n{authorization.url}'))
        when = "If the browser is on another machine" if listener else "After approving"
        print(inert(f"{when}, run {self._by_hand} with the code or the URL that it ends at."))
        sys.stdout.flush()
        if browser and sys.stdout.isatty():
            _open_browser(authorization.url)
        if listener:
            with closing(listener):
                await self._wait(callback)
        return bool(listener)

    async def finish(self, callback: str) -> bool:
        await self._logins.FinishServerLogin(
            pb.FinishServerLoginRequest(origin=self._origin, server=self._name, callback=callback)
        )
        return True

    async def _wait(self, callback: Callback) -> None:
        deadline = asyncio.get_running_loop().time() + WAIT_MINUTES * 60
        while not (await asyncio.wait([callback.outcome], timeout=CHECK_SECONDS))[0]:
            if await self._ended_elsewhere(callback):
                return
            if asyncio.get_running_loop().time() > deadline and not callback.arrived:
                raise DeadlineExceeded(
                    f"The browser did not return within {WAIT_MINUTES} minutes. Finish with "
                    f"{self._by_hand}, or log in again."
                )
        if failure := callback.outcome.result():
            raise failure

    async def _ended_elsewhere(self, callback: Callback) -> bool:
        request = pb.GetServerLoginRequest(origin=self._origin, server=self._name)
        with suppress(Unavailable):
            status = (await self._logins.GetServerLogin(request)).status
            if not (status.has_code_verifier or callback.arrived):
                if status.problem:
                    raise FailedPrecondition(f"The login was ended elsewhere. {status.problem}")
                return True
        return False


async def _listen(callback: Callback, authorization: Authorization) -> asyncio.Server | None:
    if not is_catchable(authorization.redirect_uri):
        return None
    try:
        return await callback.listen()
    except (OSError, ValueError):
        warn(f"Cannot listen at {authorization.redirect_uri}. Is another login waiting there?")
        return None


def _open_browser(url: str) -> None:
    """Not without a desktop, where `webbrowser` would take over the terminal with a text one."""
    import webbrowser

    if sys.platform == "darwin" or any(map(os.getenv, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
