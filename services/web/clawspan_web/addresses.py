"""The names under which this service may be reached, and so which requests are its own."""

import ipaddress
import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from clawspan_common.errors import InvalidArgument
from clawspan_common.rpc.endpoints import is_loopback
from clawspan_common.settings import PREFIX, setting

_AUTHORITY = r"(?P<host>[a-z0-9._-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?"
_ORIGIN = re.compile(rf"(?P<scheme>https?)://{_AUTHORITY}/?")
_DEFAULT_PORTS = {"http": 80, "https": 443}


class WebOrigin(NamedTuple):
    """A browser's idea of an origin. As text it is spelled the way browsers do."""

    scheme: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self | None:
        if not (found := _ORIGIN.fullmatch(text.lower())):
            return None
        port = int(found["port"] or _DEFAULT_PORTS[found["scheme"]])
        return cls(found["scheme"], found["host"], port) if port < 1 << 16 else None

    def __str__(self) -> str:
        port = "" if self.port == _DEFAULT_PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{self.host}{port}"


def configured_origin(text: str, named_by: str) -> WebOrigin | None:
    origin = WebOrigin.parse(text)
    if text and not origin:
        raise InvalidArgument(
            f"{named_by} must be an origin with no path, such as https://mcp.example.com."
        )
    return origin


@dataclass(frozen=True)
class Addresses:
    #: The host in `--listen`.
    listen_host: str
    #: What people type, where a proxy or an ingress stands in front.
    public: WebOrigin | None = None
    more_hosts: frozenset[str] = frozenset()

    @classmethod
    def from_settings(cls, listen: str) -> Self:
        public = configured_origin(setting("PUBLIC_URL"), f"{PREFIX}PUBLIC_URL")
        more = frozenset(setting("WEB_HOSTS").lower().replace(",", " ").split())
        return cls(listen.rpartition(":")[0].lower(), public, more)

    def own_origin(self, scheme: str, host_header: str) -> WebOrigin | None:
        """The origin that a request was sent to; None if that is not ours, as in DNS rebinding.

        Ports are not compared, since forwarding changes them and rebinding needs a name.
        """
        if self.public and WebOrigin.parse(f"{self.public.scheme}://{host_header}") == self.public:
            return self.public
        origin = WebOrigin.parse(f"{scheme}://{host_header}")
        return origin if origin and self.is_ours(origin.host) else None

    def is_ours(self, host: str) -> bool:
        named = host in self.more_hosts or host == self.listen_host
        if named or is_loopback(host) or (self.public and host == self.public.host):
            return True
        return not is_loopback(self.listen_host) and _is_ip_address(host)


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return True
