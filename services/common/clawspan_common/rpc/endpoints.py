"""Where a service is, and the limits that both ends of a connection agree on."""

from typing import NamedTuple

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


def configured_endpoint(service: str) -> Endpoint | None:
    """Where the settings put `service`; None means on this machine."""
    address = setting(service.upper()) or setting("REMOTE")
    return Endpoint(service, address, secret_setting("TOKEN")) if address else None
