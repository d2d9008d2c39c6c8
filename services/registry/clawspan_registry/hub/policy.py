"""OpenClaw's tool policy (`tools.profile`, `.allow`, `.alsoAllow`, `.deny`), as it bears on MCP."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from clawspan_registry.agents import agent_entries, as_object
from clawspan_registry.upstream.filters import any_matches
from clawspan_registry.upstream.names import SEPARATOR

#: The words of a policy that stand for every MCP tool.
_EVERY_TOOL = ("bundle-mcp", "group:plugins")
Patterns = tuple[str, ...]


class Policy(NamedTuple):
    """It judges `server__tool` names, ignoring case."""

    deny: Patterns = ()
    #: A name must match each of these lists.
    allow: tuple[Patterns, ...] = ()

    def denies(self, name: str) -> bool:
        return bool(self.deny) and any_matches(self.deny, name.lower())

    def allows(self, name: str) -> bool:
        if self.allow and not all(any_matches(patterns, name.lower()) for patterns in self.allow):
            return False
        return not self.denies(name)

    def admits_server(self, server_part: str) -> bool:
        """False if no tool of it could pass, so that it need not be started to find that out."""
        prefix = server_part.lower() + SEPARATOR
        if any_matches([pattern for pattern in self.deny if pattern.endswith("*")], prefix):
            return False
        return all(any(_may_match(p, prefix) for p in patterns) for patterns in self.allow)


def policy_of(config: Mapping[str, Any], agent: str) -> Policy:
    """An agent's profile replaces the global one; its lists narrow the global lists."""
    layers = [
        as_object(part.get("tools"))
        for part in (config, agent_entries(config).get(agent.lower(), {}))
    ]
    extra = [_patterns(layer, "alsoAllow") for layer in layers]
    allow = [
        listed + also
        for layer, also in zip(layers, extra, strict=True)
        if (listed := _patterns(layer, "allow"))
    ]
    if layers[1].get("profile", layers[0].get("profile")) == "minimal":
        allow.append(extra[1] or extra[0])
    return Policy(_patterns(layers[0], "deny") + _patterns(layers[1], "deny"), tuple(allow))


def _patterns(layer: Mapping[str, Any], key: str) -> Patterns:
    """A lone word counts as a list of one, so that a slip in `deny` opens nothing."""
    value = layer.get(key) or []
    words = [str(word).strip().lower() for word in (value if isinstance(value, list) else [value])]
    return tuple("*" if word in _EVERY_TOOL else word for word in words if word)


def _may_match(pattern: str, prefix: str) -> bool:
    start, star, _ = pattern.partition("*")
    return start.startswith(prefix) or (bool(star) and prefix.startswith(start))
