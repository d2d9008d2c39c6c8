"""Probes servers, and reports each in the terms of `probe --json`."""

import asyncio
from collections.abc import AsyncGenerator, Sequence

from clawspan.v1.registry_pb2 import ServerProbe
from clawspan_common.errors import ClawspanError
from clawspan_common.rpc.access import Caller
from clawspan_common.rpc.service import Context
from clawspan_registry.definitions.definition import Definition
from clawspan_registry.definitions.snapshot import Snapshot
from clawspan_registry.inspecting.status import launch_summary
from clawspan_registry.upstream.names import qualified_names, server_parts
from clawspan_registry.upstream.probe import probe

APPROVAL_HINT = (
    "None of its tools says how safe it is, so a Codex session that prompts will ask about each "
    "call. If you trust the server, configure it with `--approval approve`."
)


class Prober:
    def __init__(self, context: Context, snapshot: Snapshot, caller: Caller) -> None:
        self._context, self._snapshot, self._caller = context, snapshot, caller
        self._parts = server_parts(snapshot.entries)

    async def each(self, definitions: Sequence[Definition]) -> AsyncGenerator[ServerProbe]:
        """All at once, in the order in which they end. Closing it ends those still running."""
        tasks = [asyncio.create_task(self.one(definition)) for definition in definitions]
        try:
            for result in asyncio.as_completed(tasks):
                yield await result
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def one(
        self, definition: Definition, connect_timeout: float | None = None
    ) -> ServerProbe:
        """`definition` need not be saved yet."""
        name = definition.name
        part = self._parts.get(name) or server_parts([*self._parts, name])[name]
        launch = launch_summary(definition, self._snapshot)
        try:
            found = await probe(
                definition, self._snapshot, self._context, self._caller, connect_timeout
            )
        except ClawspanError as error:
            return ServerProbe(
                name=name,
                safe_name=part,
                launch=launch,
                error=error.message,
                unusable=not definition.transport,
            )
        mode = definition.approval_mode or "auto"
        return ServerProbe(
            name=name,
            safe_name=part,
            launch=launch,
            tools=qualified_names(part, found.tools, found.utilities, self._parts.values()),
            tool_count=len(found.tools),
            filtered_tool_count=found.filtered,
            resources=found.resources,
            prompts=found.prompts,
            list_changed=[kind for kind, announced in found.list_changed.items() if announced],
            approval_mode=mode,
            approval_hint=APPROVAL_HINT
            * (mode == "auto" and bool(found.tools) and not found.annotated),
            request_timeout_ms=definition.request_timeout_ms,
            supports_parallel_tool_calls=definition.parallel,
            transport=found.transport,
            warnings=found.warnings,
        )
