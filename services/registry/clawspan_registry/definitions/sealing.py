"""Keeps the entries that hold literal secrets in the oauth service's vault, and out of Redis."""

import json
import os
from contextlib import suppress
from typing import Any

from clawspan_common.errors import ClawspanError
from clawspan_common.rpc.peers import Peers
from clawspan_common.settings import secret_setting
from clawspan_common.vault import REGISTRY_ITEMS, Vault
from clawspan_registry.definitions.masking import masked
from clawspan_registry.definitions.snapshot import Section

#: The item that was read last. None ever changes, so the oauth service is asked once for each.
_latest: dict[str, bytes] = {}


class Sealer:
    def __init__(self, peers: Peers) -> None:
        self._peers, self._vault = peers, Vault(peers)

    async def seal(self, section: Section) -> tuple[Section, str]:
        """The section with its secrets masked, and the new item that has them; "" if none does."""
        # A key that is generated on this machine would lock out the other replicas.
        if self._peers.is_local("oauth") and not secret_setting("SECRET_KEY"):
            return section, ""
        servers = section.get("servers", {})
        shown = {name: masked(entry) for name, entry in servers.items()}
        if not (hidden := {name: entry for name, entry in servers.items() if entry != shown[name]}):
            return section, ""
        item = f"{REGISTRY_ITEMS}{os.urandom(16).hex()}"
        await self._vault.keep_first(item, json.dumps(hidden).encode())
        return section | {"servers": shown}, item

    async def open(self, section: Section, item: str) -> Section | None:
        """None if the item is gone."""
        if not (value := _latest.get(item) or await self._vault.get(item)):
            return None
        _latest.clear()
        _latest[item] = value
        hidden: dict[str, Any] = json.loads(value)
        return section | {"servers": section["servers"] | hidden}

    async def discard(self, item: str) -> None:
        if item:
            with suppress(ClawspanError):  # One that is left behind is encrypted, and never read.
                await self._vault.delete(item)
