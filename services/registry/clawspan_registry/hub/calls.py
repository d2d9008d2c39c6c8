"""A tool call, whoever makes it: through a session, a typed RPC or an App."""

from functools import partial
from typing import NamedTuple

from msgspec import Raw

from clawspan_common.audit import Action
from clawspan_common.errors import ClawspanError, NotFound
from clawspan_common.mcp.jsonrpc import Fields, Json
from clawspan_common.metrics import Counter
from clawspan_registry.hub import mirrored, utilities
from clawspan_registry.hub.toolbox import Server, Toolbox
from clawspan_registry.upstream.catalog import Item
from clawspan_registry.upstream.channel import Listener

CALLS = Counter("hub_calls", "Tool calls through the hub.", "server", "outcome")
UNKNOWN_TOOL = "UNKNOWN_TOOL"


class Outcome(NamedTuple):
    server: Server
    tool: Item
    result: Fields
    is_error: bool


def reports_error(result: Fields) -> bool:
    return result.get("isError") == Raw(b"true")


def audited(toolbox: Toolbox, name: str, via: str = "") -> Action:
    target = f"{toolbox.options.server}/{name}" if toolbox.options.server else name
    return toolbox.pool.audit.action(
        toolbox.caller, "tool.call", target, via=via or toolbox.client.name
    )


async def call_tool(
    toolbox: Toolbox,
    name: str,
    params: Json,
    listener: Listener | None = None,
    headers: dict[str, str] | None = None,
) -> Outcome:
    """`name` is the tool's name for this client. A tool that is not offered cannot be called."""
    with audited(toolbox, name) as action:
        server = toolbox.server_of(name)
        tool = None
        if server and server.runtime.catalog:
            tool = server.offer_of(server.runtime.catalog).tools.get(name)
        if not tool:
            await toolbox.refresh()  # It may have been saved since the last tick.
            server = toolbox.server_of(name)
        if server and not tool:
            tool = await _ask_for(server, name)
        if not server or not tool:
            raise await _unknown(toolbox, server, name)
        mirrored.require_agreement(tool, params, headers)
        return await run(server, tool, params, listener, action)


async def _ask_for(server: Server, name: str) -> Item | None:
    try:
        offer = await server.offer()
        if name not in offer.tools and not offer.hides(name):
            offer = server.offer_of(await server.runtime.confirmed())
    except ClawspanError:
        CALLS.add(server.name, "error")
        raise
    return offer.tools.get(name)


async def run(
    server: Server, tool: Item, params: Json, listener: Listener | None, action: Action
) -> Outcome:
    action.target, failed = f"{server.name}/{tool.key}", True
    try:
        if utilities.is_utility(tool):
            result = await server.runtime.run(partial(utilities.run, tool.key, params, listener))
        else:
            result = await server.runtime.call_tool(params | {"name": tool.key}, listener)
        if failed := reports_error(result):
            action.outcome = "tool_error"
        return Outcome(server, tool, result, failed)
    except ClawspanError as error:
        # One error may fail many calls, so it is not changed in place.
        raise type(error)(f"{server.name}: {error.message}", reason=error.reason) from None
    finally:
        CALLS.add(server.name, "error" if failed else "ok")


async def _unknown(toolbox: Toolbox, server: Server | None, name: str) -> ClawspanError:
    from difflib import get_close_matches

    if not server and (why := toolbox.why_left_out(name)):
        return why
    known = list((await server.offer()).tools) if server else []
    close = get_close_matches(name[:200], known, n=1, cutoff=0.75)
    advice = f'Did you mean "{close[0]}"?' if close else "List the tools to see what is offered."
    return NotFound(f'Unknown tool "{name[:200]}". {advice}', reason=UNKNOWN_TOOL)
