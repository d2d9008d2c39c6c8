"""Which MCP server a URL stands for."""

from typing import NamedTuple
from urllib.parse import parse_qsl

from google.protobuf.any_pb2 import Any as Packed

from clawspan.v1.bridge_session_pb2 import BridgeSession
from clawspan.v1.registry_session_pb2 import HubSession
from clawspan_common.errors import InvalidArgument, NotFound
from clawspan_common.rpc.access import Scope
from clawspan_web.site import Site

CHANNELS, TOOLS = "/mcp/channels", "/mcp/tools"
_OPTIONS = {
    "bridge": ("gateway", "read-only"),
    "registry": ("only", "agent", "search", "with-channels", "gateway", "read-only"),
}


class Target(NamedTuple):
    path: str
    query: str

    @property
    def service(self) -> str:
        if self.path.rstrip("/") == CHANNELS:
            return "bridge"
        if f"{self.path}/".startswith(f"{TOOLS}/"):
            return "registry"
        raise NotFound(f"MCP is served at {CHANNELS}, {TOOLS} and {TOOLS}/NAME.")

    @property
    def scope(self) -> Scope:
        return Scope.READ if self.service == "bridge" else Scope.CALL

    def options(self, site: Site) -> Packed:
        given = dict(pairs := parse_qsl(self.query, keep_blank_values=True))
        known = _OPTIONS[self.service]
        if set(given) - set(known):  # Not echoed: it may be a token, put where it does not belong.
            raise InvalidArgument(f"This URL takes only the options {', '.join(known)}.")
        if len(pairs) > len(given):
            raise InvalidArgument("Give each option once, and several names as in ?only=a,b.")
        if given.get("agent") == "":  # It would mean the global policy, which allows more.
            raise InvalidArgument("The option agent needs an id, as in ?agent=main.")
        channels = BridgeSession(
            selection=site.gateways(*_names(given, "gateway")), read_only=_flag(given, "read-only")
        )
        if self.service == "bridge":
            return _pack(channels)
        hub = HubSession(
            origin=site.origin(),
            server=self.path[len(TOOLS) + 1 :],
            only=_names(given, "only"),
            agent=given.get("agent", ""),
            search=_flag(given, "search"),
            channels=_pack(channels) if _flag(given, "with-channels") else None,
        )
        if hub.server and hub.only:
            raise InvalidArgument("Name servers either in the path or in ?only=, not in both.")
        return _pack(hub)


def _names(given: dict[str, str], option: str) -> list[str]:
    names = [name for name in given.get(option, "").split(",") if name]
    if option in given and not names:  # An empty list would mean all of them.
        raise InvalidArgument(f"The option {option} needs names, as in ?{option}=a,b.")
    return names


def _flag(given: dict[str, str], option: str) -> bool:
    value = given.get(option, "false")
    if value not in ("", "1", "true", "0", "false"):
        raise InvalidArgument(f"The option {option} takes true or false.")
    return value not in ("0", "false")


def _pack(message: BridgeSession | HubSession) -> Packed:
    packed = Packed()
    packed.Pack(message)
    return packed
