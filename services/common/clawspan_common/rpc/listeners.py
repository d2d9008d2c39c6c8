"""What every TCP listener must satisfy, whether it speaks gRPC or HTTP."""

from clawspan_common.errors import FailedPrecondition
from clawspan_common.rpc.endpoints import is_loopback, split_address
from clawspan_common.rpc.tls import serves_tls
from clawspan_common.settings import switch


def check_listener(address: str) -> tuple[str, int]:
    """The host and the port, if it is safe to listen there."""
    host, port = split_address(address)
    if not (is_loopback(host) or serves_tls() or switch("MESH_TLS")):
        raise FailedPrecondition(
            f"{host} is beyond loopback, which needs TLS. Set CLAWSPAN_TLS_CERT_FILE and "
            "CLAWSPAN_TLS_KEY_FILE, or CLAWSPAN_MESH_TLS=true if a service mesh encrypts for you."
        )
    return host, port


def cannot_listen(address: str, cause: str = "Is it in use?") -> FailedPrecondition:
    return FailedPrecondition(f"Cannot listen on {address}. {cause} Choose another address.")
