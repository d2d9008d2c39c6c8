"""Connects to a server once, to see what it offers."""

from typing import NamedTuple

from clawspan_common.mcp import revisions
from clawspan_common.rpc.access import Caller
from clawspan_common.rpc.service import Context
from clawspan_registry.definitions.definition import Definition
from clawspan_registry.definitions.snapshot import Snapshot
from clawspan_registry.upstream.catalog import TOOLS, read_catalog
from clawspan_registry.upstream.channel import Host
from clawspan_registry.upstream.connection import Connection
from clawspan_registry.upstream.filters import ToolFilter
from clawspan_registry.upstream.launch import prepare
from clawspan_registry.upstream.settings import apps_enabled


class Probed(NamedTuple):
    #: The server's own names of the tools that pass its filter, and of the utility tools that do.
    tools: list[str]
    utilities: list[str]
    #: How many of its own tools the filter hides.
    filtered: int
    resources: bool
    prompts: bool
    #: For tools, resources and prompts: whether it reports changes of that list.
    list_changed: dict[str, bool]
    #: Whether any of `tools` says how safe it is.
    annotated: bool
    #: The one that worked.
    transport: str
    warnings: list[str]


async def probe(
    definition: Definition,
    snapshot: Snapshot,
    context: Context,
    caller: Caller,
    connect_timeout: float | None = None,
) -> Probed:
    """Raises `ClawspanError`, without secrets. Any number may run at once; starts take turns."""
    launch = await prepare(definition, snapshot, context, caller, connect_timeout)
    connection = Connection(
        launch, revisions.APPS_ABILITY if apps_enabled(snapshot) else {}, Host()
    )
    try:
        await connection.open()
        catalog = await read_catalog(connection)
    finally:
        await connection.close()
    allows = ToolFilter.of(launch.definition).allows
    listed = [tool for tool in catalog.of(TOOLS) if tool.for_model]
    tools = [tool for tool in listed if allows(tool.key)]
    return Probed(
        tools=[tool.key for tool in tools],
        utilities=list(filter(allows, catalog.utilities())),
        filtered=len(listed) - len(tools),
        resources=connection.offers("resources"),
        prompts=connection.offers("prompts"),
        list_changed={
            kind: connection.offers(kind, "listChanged")
            for kind in ("tools", "resources", "prompts")
        },
        annotated=any(tool.annotated for tool in tools),
        transport=connection.channel.transport.kind,
        warnings=catalog.warnings,
    )
