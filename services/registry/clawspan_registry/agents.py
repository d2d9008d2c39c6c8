"""OpenClaw's agents, as its config describes them."""

import re
from collections.abc import Mapping
from typing import Any

Config = Mapping[str, Any]


def as_object(value: object) -> Config:
    return value if isinstance(value, dict) else {}


def agent_entries(config: Config) -> dict[str, Config]:
    """By their ids in lower case."""
    agents = as_object(config.get("agents"))
    entries = as_object(agents.get("entries")).items()
    listed = agents["list"] if isinstance(agents.get("list"), list) else []
    named = [(str(as_object(entry).get("id", "")), entry) for entry in listed]
    return {name.lower(): as_object(entry) for name, entry in (*entries, *named) if name}


def default_agent(config: Config) -> str:
    defaults = as_object(as_object(config.get("agents")).get("defaults"))
    if system := as_object(defaults.get("systemAgent")).get("agentId"):
        return str(system)
    entries = agent_entries(config)
    marked = [name for name, entry in entries.items() if entry.get("default") is True]
    candidates = marked or list(entries)
    return candidates[0] if len(candidates) == 1 else "main"


def agent_folder(config: Config, agent: str) -> tuple[str, str]:
    """The agent's `agentDir`, which may be empty, and its usual folder in OpenClaw's state."""
    name = (agent or default_agent(config)).strip().lower()
    configured = str(agent_entries(config).get(name, {}).get("agentDir") or "").strip()
    return configured, f"agents/{re.sub(r'[^a-z0-9_-]+', '-', name)}/agent"
