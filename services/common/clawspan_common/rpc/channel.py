"""Opens channels, the same way for the pump's blocking one and for asyncio's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import grpc

from clawspan_common.errors import InvalidArgument
from clawspan_common.rpc.endpoints import MAX_MESSAGE_BYTES, Endpoint, is_loopback, split_address
from clawspan_common.settings import setting, switch

if TYPE_CHECKING:
    from clawspan_common.rpc.tls import Certificates

Options = list[tuple[str, Any]]

SIZE_OPTIONS: Options = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
]
#: Across TCP, a peer is pinged after this long and given up if it stays silent for as long again.
KEEPALIVE_MS = 5000
#: How long the pump waits for one replica of a list to say that it is ready.
PROBE_SECONDS = 0.5

_ONE_REPLICA = '{"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": true}}]}'
_ALL_REPLICAS = '{"loadBalancingConfig": [{"round_robin": {}}]}'
_HEALTH_CHECK, _SERVING = "/grpc.health.v1.Health/Check", b"\x08\x01"


def keepalive_options(milliseconds: int) -> Options:
    return [
        ("grpc.keepalive_time_ms", milliseconds),
        ("grpc.keepalive_timeout_ms", milliseconds),
        ("grpc.http2.ping_timeout_ms", milliseconds),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
    ]


def client_certificates(endpoint: Endpoint) -> Certificates | None:
    """None for plain text, which is only for loopback and for a mesh, and never beside a CA."""
    if endpoint.local:
        return None
    from clawspan_common.rpc.tls import CA, Certificates

    on_loopback = all(is_loopback(split_address(a)[0]) for a in endpoint.replicas())
    return Certificates(CA) if setting(CA) or not (on_loopback or switch("MESH_TLS")) else None


def _open(api: Any, address: str, certificates: Certificates | None, balancing: str) -> Any:
    options: Options = [
        *SIZE_OPTIONS,
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
    ]
    if address.startswith("unix:"):
        return api.insecure_channel(address, options)
    options += [
        *keepalive_options(KEEPALIVE_MS),
        ("grpc.min_reconnect_backoff_ms", KEEPALIVE_MS),  # Despite its name, the connect timeout.
        ("grpc.dns_min_time_between_resolutions_ms", 500),
        ("grpc.service_config", balancing),
        ("grpc.service_config_disable_resolution", 1),
    ]
    if not certificates:
        return api.insecure_channel(f"dns:///{address}", options)
    if name := setting("TLS_SERVER_NAME"):
        options.append(("grpc.ssl_target_name_override", name))
    cert, key, ca = certificates.pems
    return api.secure_channel(
        f"dns:///{address}", grpc.ssl_channel_credentials(ca, key, cert), options
    )


def async_channel(address: str, certificates: Certificates | None) -> grpc.aio.Channel:
    """Spreads calls over all the addresses that a DNS name has."""
    channel: grpc.aio.Channel = _open(grpc.aio, address, certificates, _ALL_REPLICAS)
    return channel


def blocking_channel(endpoint: Endpoint) -> grpc.Channel:
    """A channel for one long stream, to a ready replica picked at random."""
    addresses, certificates = endpoint.replicas(), client_certificates(endpoint)
    if len(addresses) > 1:
        import random

        random.shuffle(addresses)
    while True:
        channel: grpc.Channel = _open(grpc, addresses.pop(), certificates, _ONE_REPLICA)
        if not addresses or _is_ready(channel):
            return channel
        channel.close()


def _is_ready(channel: grpc.Channel) -> bool:
    check: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_HEALTH_CHECK)
    try:
        return check(b"", timeout=PROBE_SECONDS) == _SERVING
    except grpc.RpcError:
        return False


def bearer(token: str) -> tuple[tuple[str, str], ...]:
    if not (token.isascii() and token.isprintable()):
        raise InvalidArgument("A token is one line of ASCII. Check CLAWSPAN_TOKEN or its file.")
    return (("authorization", f"Bearer {token}"),) if token else ()
