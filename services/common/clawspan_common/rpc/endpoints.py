"""Where a service is, and the limits that both ends of a connection agree on."""

from typing import NamedTuple

from clawspan_common.errors import InvalidArgument
from clawspan_common.settings import secret_setting, setting

#: The largest JSON-RPC message in either direction.
MAX_FRAME_BYTES = 64 << 20
#: A gRPC message holds a batch of small frames and at most one large one.
MAX_MESSAGE_BYTES = MAX_FRAME_BYTES + (4 << 20)

GRPC_SERVICES = ("bridge", "registry", "oauth")


class Endpoint(NamedTuple):
    service: str
    #: `unix:PATH`, or `HOST:PORT`, several with commas.
    address: str
    token: str = ""

    @property
    def local(self) -> bool:
        return self.address.startswith("unix:")

    def replicas(self) -> list[str]:
        """Each address of the list. A DNS name among them may stand for many more."""
        if self.local:
            return [self.address]
        addresses = [address.strip() for address in self.address.split(",")]
        return ["{}:{}".format(*split_address(address)) for address in addresses]


def configured_endpoint(service: str) -> Endpoint | None:
    """Where the settings put `service`; None means on this machine."""
    address = setting(service.upper()) or setting("REMOTE")
    return Endpoint(service, address, secret_setting("TOKEN")) if address else None


def split_address(address: str) -> tuple[str, int]:
    """An IPv6 host keeps its brackets."""
    host, _, port = address.rpartition(":")
    bracketed = host.startswith("[") and host.endswith("]")
    name = host[1:-1].replace(":", "0") if bracketed else host
    named = name.isascii() and name.translate(_PUNCTUATION).isalnum()
    if not (named and port.isdecimal() and len(port) <= 5 and int(port) < 1 << 16):
        shown = address.rpartition("@")[2]  # A URL given by mistake may hold a password.
        raise InvalidArgument(f"{shown!r} is not an address. Give HOST:PORT, as in 127.0.0.1:7700.")
    return host, int(port)


_PUNCTUATION = str.maketrans("", "", ".-_")


def is_loopback(host: str) -> bool:
    import ipaddress

    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
