"""Definitions in the user's own `openclaw.json`, edited in place under OpenClaw's lock."""

import json
import os
import time
import zlib
from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from clawspan_common import files
from clawspan_common.errors import Conflict, FailedPrecondition
from clawspan_common.issues import Issue, invalid
from clawspan_common.openclaw.config import Config, load_config
from clawspan_common.openclaw.paths import locate
from clawspan_common.openclaw.variables import dotenv_paths
from clawspan_registry.definitions import hub_entries
from clawspan_registry.definitions.snapshot import Change, Host, Section, Snapshot

#: File times are coarse: a second edit within this long of the first may not move them.
SETTLED_NS = 50_000_000
#: An editor, which takes no lock, may save between our read and our write.
ATTEMPTS = 5


class FileStore:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._snapshot: Snapshot | None = None
        self._config: Config | None = None
        self._stamps: dict[Path, tuple[int, ...]] = {}

    async def load(self) -> Snapshot:
        if not self._snapshot or not self._stamps or _stamps(self._stamps) != self._stamps:
            return self._read()[1]
        return self._snapshot

    async def update(self, change: Change) -> tuple[Snapshot, Snapshot]:
        return await self.write(lambda before: (change(before), {}))

    async def write(self, change: hub_entries.Republish) -> tuple[Snapshot, Snapshot]:
        """Like `update`, for a change that also sets or removes the hub entries in front."""
        from clawspan_registry.definitions.config_lock import locked

        path = locate(self._host.origin).config
        for switch in ("OPENCLAW_CONFIG_READONLY", "OPENCLAW_NIX_MODE"):
            if self._host.origin.env.get(switch, "").strip() == "1":
                raise FailedPrecondition(f"{switch} is set, so {path} is left as it is.")
        async with locked(path):
            for _ in range(ATTEMPTS):
                config, before = self._read()
                texts = _edited_texts(config, *change(before))
                async with AsyncExitStack() as locks:
                    for included in sorted(texts.keys() - {path}):
                        await locks.enter_async_context(locked(included))
                    if all(files.read_text(file) == config.texts.get(file) for file in texts):
                        _save(config, texts)
                        return before, self._read()[1]
        raise Conflict(f"{path} keeps changing, so nothing was written. Try again.")

    def _read(self) -> tuple[Config, Snapshot]:
        began = time.time_ns()
        config = load_config(self._host.origin)
        if config != self._config or not self._snapshot:
            self._config, self._snapshot = config, _snapshot(config, self._host)
        watched = [config.path, *config.texts, *dotenv_paths(self._host.origin, config.state_dir)]
        self._stamps = _stamps(watched)
        if any(stamp and stamp[0] > began - SETTLED_NS for stamp in self._stamps.values()):
            self._stamps = {}
        return config, self._snapshot


def _stamps(paths: Iterable[Path]) -> dict[Path, tuple[int, ...]]:
    def stamp(path: Path) -> tuple[int, ...]:
        try:
            found = os.stat(path)  # noqa: PTH116 (this runs before every tool call)
        except OSError:
            return ()
        return found.st_ctime_ns, found.st_size, found.st_ino

    return {path: stamp(path) for path in paths}


def _snapshot(config: Config, host: Host) -> Snapshot:
    saved = config.raw.get("mcp", {})
    if not isinstance(saved, dict) or not isinstance(saved.get("servers", {}), dict):
        place = "mcp.servers" if isinstance(saved, dict) else "mcp"
        raise invalid(f"{config.path} is not usable", [Issue(place, "must be an object")])
    data = json.dumps(saved).encode()
    return Snapshot(
        location=str(config.path),
        revision=f"{len(data):x}-{zlib.crc32(data):08x}",
        section=hub_entries.originals(saved),
        host=host if host.remote else replace(host, variables=config.variables),
        config=config.raw,
    )


def _edited_texts(config: Config, section: Section, fronts: hub_entries.Fronts) -> dict[Path, str]:
    from clawspan_common.json5.editing import rewrite, same
    from clawspan_registry.definitions import placement

    saved = config.raw.get("mcp", {})
    section = hub_entries.behind_fronts(section, saved, fronts)
    if same(section, saved):
        return {}
    steps = [section]
    if "servers" in saved and "servers" not in section:
        # Emptied first, so that the comments around the last entry stay. A file of its own stays.
        emptied: Section = section | {"servers": {}}
        steps = (
            [emptied] if placement.keeps_include(config, "mcp", "servers") else [emptied, section]
        )
    texts: dict[Path, str] = {}
    for step in steps:
        wanted: dict[str, Any] = config.raw | {"mcp": step}
        if not step:
            del wanted["mcp"]
        for path, document in placement.place(config, wanted).items():
            texts[path] = rewrite(texts.get(path, config.texts.get(path, "")), document)
    return texts


def _save(config: Config, texts: dict[Path, str]) -> None:
    from clawspan_registry.definitions.backups import back_up, would_be_rolled_back

    for path, text in texts.items():
        if path in config.texts:
            back_up(path, config.texts[path])
            if path == config.path and would_be_rolled_back(config, text):
                back_up(path, text)  # So that restoring `.bak` changes nothing.
        files.replace_text(path, text)
