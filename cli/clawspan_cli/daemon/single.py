"""The usual daemon: every service in one process, until it has been idle for long."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress

import uvloop

from clawspan_cli.daemon import files
from clawspan_cli.hosting import host
from clawspan_common.errors import InvalidArgument
from clawspan_common.rpc.endpoints import GRPC_SERVICES, configured_endpoint
from clawspan_common.rpc.server import Server
from clawspan_common.rpc.service import Service
from clawspan_common.settings import setting

log = logging.getLogger(__name__)

IDLE_SECONDS = 30 * 60.0
MAX_LOG_BYTES = 8 << 20


def _idle_limit() -> float:
    text = setting("IDLE_SECONDS")
    with suppress(ValueError):
        if (seconds := float(text or IDLE_SECONDS)) > 0:
            return seconds
    raise InvalidArgument(f"CLAWSPAN_IDLE_SECONDS is {text!r}. Set it to a number above 0.")


def serve(ready: Callable[[], None]) -> None:
    idle_limit = _idle_limit()

    async def until_idle(server: Server, _: list[str], services: list[Service]) -> None:
        log.info("daemon %d is ready", os.getpid())
        ready()
        while files.is_reachable():
            await asyncio.sleep(min(idle_limit, 5))
            trim_log()
            if server.idle_seconds() >= idle_limit and not any(s.busy() for s in services):
                log.info("idle for %.0f s", idle_limit)
                return

    names = [name for name in GRPC_SERVICES if not configured_endpoint(name)]
    addresses = [f"unix:{files.socket_path(name)}" for name in names]
    uvloop.run(host(names, addresses, until_idle, direct=files.direct_path()))


def trim_log() -> None:
    """Keep the newer half, in place: every writer appends through a descriptor of its own."""
    if os.fstat(2).st_size > MAX_LOG_BYTES:
        kept = files.log_path().read_bytes()[-MAX_LOG_BYTES // 2 :].partition(b"\n")[2]
        os.ftruncate(2, 0)
        os.write(2, kept)
