"""Channel settings, the same for the pump's blocking channel and for asyncio's."""

from typing import Any

import grpc

from clawspan_common.rpc.endpoints import MAX_MESSAGE_BYTES, Endpoint

SIZE_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
]


def _options() -> list[tuple[str, Any]]:
    return [
        *SIZE_OPTIONS,
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
    ]


def blocking_channel(endpoint: Endpoint) -> grpc.Channel:
    return grpc.insecure_channel(endpoint.address, _options())


def async_channel(endpoint: Endpoint) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(endpoint.address, _options())


def bearer(token: str) -> tuple[tuple[str, str], ...]:
    return (("authorization", f"Bearer {token}"),) if token else ()
