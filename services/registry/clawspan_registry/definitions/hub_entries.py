"""Entries that lead to our own hub.

Where a Gateway reads the very file that holds a definition, `publish` puts such an entry in front
of it, and the original moves under the entry's `clawspan` key.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePath
from typing import Any
from urllib.parse import quote, urlencode

from clawspan.v1.registry_clients_pb2 import HubRoute
from clawspan_common.openclaw.references import SECRET
from clawspan_registry.definitions.definition import OURS, STDIO, STREAMABLE_HTTP, Definition, Entry
from clawspan_registry.definitions.schema import OURS_VERSION
from clawspan_registry.definitions.snapshot import Section, Snapshot, secret_names
from clawspan_registry.upstream.environment import INHERITED

ORIGINAL = "original"
#: OpenClaw applies these itself, so a hub entry repeats them.
MIRRORED = ("enabled", "requestTimeoutMs", "supportsParallelToolCalls", "toolFilter", "codex")
#: By server: the hub entry to put in front of it, or None to take it away.
Fronts = Mapping[str, Entry | None]
Republish = Callable[[Snapshot], tuple[Section, Fronts]]

_PROGRAM = re.compile(r"clawspan(_cli|[@=<>~].*)?")
_HUB_URL = re.compile(r"https?://[^/?#]+/mcp/tools(/[^/?#]*)?/?([?#].*)?")


def hub_entry(
    route: HubRoute, server: str, agent: str = "", token: str = "${CLAWSPAN_TOKEN}"
) -> Entry:
    """For one `server`, or for all if it is empty. `token` is used over HTTP."""
    if route.url:
        path = f"/{quote(server, safe='')}" * bool(
            server
        ) + f"?{urlencode({'agent': agent})}" * bool(agent)
        return {
            "url": f"{route.url.rstrip('/')}/mcp/tools{path}",
            "transport": STREAMABLE_HTTP,
            "headers": {"Authorization": f"Bearer {token}"},
        }
    options = ["--agent", agent] * bool(agent) + ["--"] * server.startswith("-")
    args = [*route.args, "hub", *options, *[server] * bool(server)]
    return {"command": route.command, "args": args, "env": dict(sorted(route.env.items()))}


def forwarding(entry: Entry, variables: Iterable[str]) -> Entry:
    """A client gives a child few of its variables, so a hub's entry names those that it needs."""
    if "env" not in entry:
        return entry
    wanted = (name for name in variables if not name.startswith(SECRET) and name not in INHERITED)
    return entry | {"env": {name: f"${{{name}}}" for name in wanted} | entry["env"]}


def needs_our_secrets(definition: Definition) -> bool:
    return definition.uses_oauth or bool(secret_names(definition))


def points_at_hub(definition: Definition) -> bool:
    """Also through a launcher, as in `uvx clawspan hub` or `sh -c "clawspan hub"`."""
    if definition.transport != STDIO:
        return bool(_HUB_URL.fullmatch(definition.url))
    words = [word for part in (definition.command, *definition.args) for word in part.split()]
    ours = [at for at, word in enumerate(words) if _PROGRAM.fullmatch(PurePath(word).name)]
    return any(_command_in(words[at + 1 :]) == "hub" for at in ours)


def _command_in(words: list[str]) -> str:
    for before, word in zip(("", *words), words, strict=False):
        if word != "mcp" and not word.startswith("-") and before not in ("--profile", "--context"):
            return word
    return ""


def mirrored(entry: Entry) -> Entry:
    return {key: entry[key] for key in MIRRORED if key in entry}


def front_of(saved: Any) -> Entry | None:
    """The hub entry in front of a definition, without what it repeats, if there is one."""
    ours = saved.get(OURS) if isinstance(saved, dict) else None
    if not isinstance(ours, dict) or ours.get("version") != OURS_VERSION:
        return None
    if not isinstance(ours.get(ORIGINAL), dict):
        return None
    return {key: value for key, value in saved.items() if key not in (*MIRRORED, OURS)}


def originals(saved: Section) -> Section:
    """The section as our commands show and edit it."""

    def original(entry: Any) -> Any:
        if front_of(entry) is None:
            return entry
        # OpenClaw's commands edit the front, so its word on these keys is the later one.
        behind = entry[OURS][ORIGINAL]
        kept = {k: v for k, v in behind.items() if k not in MIRRORED or k in entry}
        return kept | mirrored(entry)

    if "servers" not in saved:
        return saved
    return saved | {"servers": {name: original(e) for name, e in saved["servers"].items()}}


def behind_fronts(section: Section, saved: Section, fronts: Fronts) -> Section:
    """`section` as it is written: behind the hub entries that `saved` has, changed by `fronts`."""

    def written(name: str, entry: Any) -> Any:
        front = fronts.get(name, front_of(saved.get("servers", {}).get(name)))
        if front is None:
            return entry
        return front | mirrored(entry) | {OURS: {"version": OURS_VERSION, ORIGINAL: entry}}

    if "servers" not in section:
        return section
    return section | {"servers": {n: written(n, e) for n, e in section["servers"].items()}}
