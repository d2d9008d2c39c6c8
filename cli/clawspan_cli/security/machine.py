"""The files, processes and settings of this machine."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from clawspan.v1.origin_pb2 import Origin
from clawspan_cli.security import findings
from clawspan_cli.security.findings import Finding
from clawspan_common.errors import InvalidArgument
from clawspan_common.openclaw.config import load_config
from clawspan_common.openclaw.paths import locate
from clawspan_common.rpc import tls
from clawspan_common.rpc.endpoints import (
    GRPC_SERVICES,
    configured_endpoint,
    is_loopback,
    split_address,
)
from clawspan_common.settings import PREFIX, setting, state_dir, switch, with_home

#: Certificates are public. Every other `_FILE` setting names a secret.
_PUBLIC_FILES = [PREFIX + name for name in (tls.CERT, tls.CA, tls.CLIENT_CA)]


def check_files(origin: Origin) -> Iterator[Finding]:
    for path in dict.fromkeys(_private_paths(origin)):
        with suppress(OSError):
            yield from findings.of_file(str(path), path.stat().st_mode)


def _private_paths(origin: Origin) -> Iterator[Path]:
    openclaw, config = locate(origin)
    yield from (openclaw, config, openclaw / ".env")
    yield from sorted(config.parent.glob(f"{config.name}.bak*"))
    with suppress(InvalidArgument):  # The registry's check reports a broken file.
        yield from load_config(origin).texts
    yield state_dir()
    yield from sorted(state_dir().glob("*"))
    for name, value in os.environ.items():
        if name.startswith(PREFIX) and name.endswith("_FILE") and name not in _PUBLIC_FILES:
            yield from [with_home(value)] * bool(value)


def check_settings() -> Iterator[Finding]:
    for name in ("PUBLIC_URL", "SANDBOX_ORIGIN"):
        yield from findings.of_url(PREFIX + name, setting(name))
    if switch("MESH_TLS") and not setting(tls.CA):
        endpoints = filter(None, map(configured_endpoint, GRPC_SERVICES))
        addresses = {a for endpoint in endpoints if not endpoint.local for a in endpoint.replicas()}
        remote = (a for a in sorted(addresses) if not is_loopback(split_address(a)[0]))
        yield from map(findings.of_mesh, remote)


def check_listeners() -> Iterator[Finding]:
    """Of the clawspan processes that this user may look into."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _is_clawspan(process.cmdline()) and not process.environ().get(PREFIX + tls.CERT):
                for found in process.net_connections("tcp"):
                    if found.status == psutil.CONN_LISTEN:
                        host = found.laddr.ip.removeprefix("::ffff:")
                        yield findings.of_listener(process.pid, host, found.laddr.port)


def _is_clawspan(words: list[str]) -> bool:
    return any(Path(word).name in ("clawspan", "clawspan_cli") for word in words[:4])
