"""A client of a service in another process, made from the contract's descriptor."""

from collections.abc import AsyncIterator, Callable
from functools import cache, partial
from types import ModuleType, SimpleNamespace
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from clawspan_common.rpc.channel import async_channel, bearer
from clawspan_common.rpc.endpoints import Endpoint
from clawspan_common.rpc.service import described
from clawspan_common.rpc.status import error_of

#: For a unary call that names none: above the longest wait that an RPC offers.
DEFAULT_DEADLINE = 330.0


class Remote:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._channel = async_channel(endpoint)
        self._calls = cache(self._make_calls)

    def client(self, contract: ModuleType, token: str) -> Any:
        metadata = bearer(token or self._endpoint.token)
        calls = self._calls(contract)
        return SimpleNamespace(**{name: partial(call, metadata) for name, call in calls.items()})

    async def close(self) -> None:
        await self._channel.close()

    def _make_calls(self, contract: ModuleType) -> dict[str, Callable[..., Any]]:
        return {method.name: self._make_call(method) for method in described(contract).methods}

    def _make_call(self, method: MethodDescriptor) -> Callable[..., Any]:
        start = getattr(self._channel, call_kind(method))(
            f"/{method.containing_service.full_name}/{method.name}",
            request_serializer=GetMessageClass(method.input_type).SerializeToString,
            response_deserializer=GetMessageClass(method.output_type).FromString,
        )

        async def unary(metadata: Any, request: object, timeout: float = DEFAULT_DEADLINE) -> Any:
            try:
                return await start(request, metadata=metadata, timeout=timeout)
            except grpc.RpcError as failure:
                raise error_of(failure, self._endpoint) from None

        async def stream(
            metadata: Any, request: object, timeout: float | None = None
        ) -> AsyncIterator[Any]:
            call = start(request, metadata=metadata, timeout=timeout)
            try:
                async for response in call:
                    yield response
            except grpc.RpcError as failure:
                raise error_of(failure, self._endpoint) from None
            finally:
                call.cancel()

        return stream if method.server_streaming else unary


def call_kind(method: MethodDescriptor) -> str:
    """`unary_unary`, `unary_stream` and so on, as grpc's functions are named."""
    sides = (method.client_streaming, method.server_streaming)
    return "_".join("stream" if streaming else "unary" for streaming in sides)
