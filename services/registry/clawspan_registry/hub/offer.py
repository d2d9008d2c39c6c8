"""What of a server's catalog a client gets, and under which names."""

from functools import cached_property
from typing import NamedTuple

from msgspec import Raw

from clawspan_registry.hub import utilities
from clawspan_registry.hub.policy import Policy
from clawspan_registry.upstream.catalog import PROMPTS, TOOLS, Catalog, Item, Listing
from clawspan_registry.upstream.filters import ToolFilter, any_matches
from clawspan_registry.upstream.names import SEPARATOR, qualified_names

#: The utility tool that does what each method does.
_COUNTERPARTS = {
    "resources/list": "resources_list",
    "resources/templates/list": "resources_list",
    "resources/read": "resources_read",
    "prompts/list": "prompts_list",
    "prompts/get": "prompts_get",
}


class Rules(NamedTuple):
    server_part: str
    #: The servers' parts that hold the separator, and so could be taken for a tool's name.
    rivals: tuple[str, ...]
    prefixed: bool
    filter: ToolFilter
    policy: Policy

    def permits(self, method: str) -> bool:
        """To exclude or deny a utility tool closes the same door in MCP proper."""
        name = _COUNTERPARTS[method]
        denied = self.policy.denies(self.server_part + SEPARATOR + name)
        return not denied and not any_matches(self.filter.exclude, name)


class Offer:
    def __init__(self, catalog: Catalog, rules: Rules) -> None:
        self.catalog, self._rules = catalog, rules

    @cached_property
    def tools(self) -> dict[str, Item]:
        """By the name that the client calls."""
        own = [tool for tool in self.catalog.of(TOOLS) if tool.for_model]
        return self._permitted(own, [utilities.ITEMS[name] for name in self.catalog.utilities()])

    @cached_property
    def app_tools(self) -> dict[str, Item]:
        """What an App may call, by the server's own names."""
        hidden = [tool for tool in self.catalog.of(TOOLS) if not tool.for_model]
        permitted = (*self.tools.values(), *self._permitted(hidden, []).values())
        return {tool.key: tool for tool in permitted if tool.for_app}

    @cached_property
    def prompts(self) -> dict[str, Item]:
        prompts = self.catalog.of(PROMPTS)
        names = self._qualified(prompts, []) if self._rules.prefixed else [p.key for p in prompts]
        return dict(zip(names, prompts, strict=True))

    def hides(self, name: str) -> bool:
        """For a name that is not offered: whether the server is known to have that tool."""
        own = name.removeprefix(self._rules.server_part + SEPARATOR)
        return own in utilities.ITEMS or any(tool.key == own for tool in self.catalog.of(TOOLS))

    def listed(self, listing: Listing) -> list[Raw]:
        """The tools or the prompts."""
        if listing is PROMPTS and not self._rules.permits(listing.method):
            return []
        named = self.tools if listing is TOOLS else self.prompts
        return [item.as_json(listing.identity, name) for name, item in named.items()]

    def _qualified(self, own: list[Item], extra: list[Item]) -> list[str]:
        names, more = ([item.key for item in items] for items in (own, extra))
        return qualified_names(self._rules.server_part, names, more, self._rules.rivals)

    def _permitted(self, own: list[Item], extra: list[Item]) -> dict[str, Item]:
        rules, named = self._rules, dict[str, Item]()
        own, extra = ([t for t in tools if rules.filter.allows(t.key)] for tools in (own, extra))
        for name, tool in zip(self._qualified(own, extra), (*own, *extra), strict=True):
            if rules.policy.allows(name):
                named.setdefault(name if rules.prefixed else tool.key, tool)
        return named
