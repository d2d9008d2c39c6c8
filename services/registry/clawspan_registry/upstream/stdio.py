"""A server that is a child process."""

import asyncio
import errno
import signal
from collections.abc import Mapping
from contextlib import suppress
from typing import cast

from clawspan_common.errors import FailedPrecondition, Unavailable
from clawspan_common.mcp import TREE_MARK
from clawspan_common.mcp.lines import LineSplitter
from clawspan_common.rpc.endpoints import MAX_FRAME_BYTES
from clawspan_registry.upstream.launch import Launch
from clawspan_registry.upstream.reaper import REAPER
from clawspan_registry.upstream.transport import Receiver, Transport, too_large

#: How long a server may take to leave by itself once its stdin is closed.
EXIT_SECONDS = 1.0
#: Its exit and the end of its pipes arrive in any order; the first waits this long for the rest.
LAST_OUTPUT_SECONDS = 0.25
#: More is kept than shown, so that a secret is still whole when it is looked for.
STDERR_KEPT, STDERR_SHOWN = 16 << 10, 600
MAX_UNREAD_BYTES = 4 * MAX_FRAME_BYTES


class StdioTransport(Transport, asyncio.SubprocessProtocol):
    kind = "stdio"

    def __init__(self, launch: Launch, receiver: Receiver) -> None:
        self._launch, self._receiver = launch, receiver
        self._lines = LineSplitter(MAX_FRAME_BYTES)
        self._stderr = b""
        self._mark = REAPER.new_mark()
        self._process: asyncio.SubprocessTransport | None = None
        self._exited = asyncio.Event()
        self._has_spoken = False

    async def open(self) -> None:
        launch = self._launch
        if not launch.folder.is_dir():
            raise FailedPrecondition(f"{launch.folder} is not a folder. Mend the server's `cwd`.")
        words, env = [launch.definition.command, *launch.definition.args], launch.child_env()
        # uvloop would silently cut such a value short.
        if "\0" in "".join([*words, *env, *env.values()]) or any("=" in key for key in env):
            raise FailedPrecondition("A value holds NUL, or a key `=`. Mend `args` or `env`.")
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *words,
                cwd=launch.folder,
                env=env | {TREE_MARK: self._mark},
                start_new_session=True,
            )
        except OSError as error:
            advice = "Install it, or give" if error.errno == errno.ENOENT else "Check"
            raise FailedPrecondition(
                f"Cannot start {launch.scrub(words[0])}: {error.strerror}. {advice} its full path."
            ) from None

    def send(self, frame: bytes, request_id: int | None, headers: Mapping[str, str]) -> None:
        if self._stdin.get_write_buffer_size() > MAX_UNREAD_BYTES:
            problem = f"The server has stopped reading its stdin.{self.last_words()}"
            self._receiver.lost(Unavailable(problem, reason="BROKEN"))
        elif not self._stdin.is_closing():
            self._stdin.writelines((frame, b"\n"))

    def processor_time(self) -> float:
        import psutil

        with suppress(psutil.Error):
            if self._process:
                child = psutil.Process(self._process.get_pid())
                return sum(sum(p.cpu_times()[:4]) for p in (child, *child.children(recursive=True)))
        return 0.0

    def last_words(self) -> str:
        said = self._launch.scrub(self._stderr.decode(errors="replace")).strip()
        return f" Its stderr ends: {said[-STDERR_SHOWN:]}" if said else ""

    async def close(self) -> None:
        if not self._process:
            return
        self._stdin.close()
        if self._has_spoken:
            with suppress(TimeoutError):
                async with asyncio.timeout(EXIT_SECONDS):
                    await self._exited.wait()
        await REAPER.end(self._mark)
        with suppress(TimeoutError):
            async with asyncio.timeout(EXIT_SECONDS):
                await self._exited.wait()
        self._process.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
        REAPER.watch(self._mark, self._process.get_pid())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-STDERR_KEPT:]
            return
        self._has_spoken = True
        for line in self._lines.feed(data):
            if line is None:  # There is no telling which request it answered.
                self._receiver.lost(too_large())
            else:
                self._receiver.received(line)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            asyncio.get_running_loop().call_later(LAST_OUTPUT_SECONDS, self._report_end)

    def process_exited(self) -> None:
        self._exited.set()
        asyncio.get_running_loop().call_later(LAST_OUTPUT_SECONDS, self._report_end)

    def connection_lost(self, exc: Exception | None) -> None:
        self._report_end()

    def _report_end(self) -> None:
        code = self._process.get_returncode() if self._process else None
        if code is None:
            how = "closed its stdout"
        elif code < 0:
            how = f"was ended by signal {-code} ({signal.strsignal(-code)})"
        else:
            how = f"exited with code {code}"
        self._receiver.lost(
            Unavailable(f"The server {how}.{self.last_words()}", reason="SERVER_EXITED")
        )
