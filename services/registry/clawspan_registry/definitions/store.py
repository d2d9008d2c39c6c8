"""Picks the place that keeps a caller's definitions: their own config file, or the shared store."""

import os
from fnmatch import fnmatchcase
from typing import Protocol

from clawspan.v1.origin_pb2 import Origin
from clawspan_common.origin import here
from clawspan_common.rpc.access import Caller
from clawspan_common.rpc.service import Context
from clawspan_common.settings import PREFIX, setting, switch
from clawspan_registry.definitions.snapshot import Change, Host, Snapshot


class DefinitionStore(Protocol):
    async def load(self) -> Snapshot:
        """Cheap to repeat: it returns the very same object until something has changed."""

    async def update(self, change: Change) -> tuple[Snapshot, Snapshot]:
        """Apply `change` with no other write in between. Returns the state before and after."""


def open_definitions(context: Context, origin: Origin, caller: Caller) -> DefinitionStore:
    """`origin` counts if the caller is local and has sent one. Otherwise this process's does."""
    origin = origin if caller.local and origin.cwd else here()
    host = Host(origin, dict(origin.env)) if caller.local else _guarded(origin)
    if context.store.shared:
        from clawspan_registry.definitions.shared_store import SharedStore

        return SharedStore(context, host)
    from clawspan_registry.definitions.file_store import FileStore

    return FileStore(host)


def _guarded(origin: Origin) -> Host:
    """For a caller from elsewhere: only what the operator has allowed, and no setting of ours."""
    patterns = setting("EXPAND_VARS").replace(",", " ").split()
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(PREFIX) and any(fnmatchcase(name, pattern) for pattern in patterns)
    }
    return Host(origin, variables, remote=True, stdio_allowed=switch("ALLOW_STDIO"))
