"""A client of a service in another process, made from the contract's descriptor."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from functools import cache, lru_cache, partial
from types import ModuleType, SimpleNamespace
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from clawspan_common.errors import ClawspanError
from clawspan_common.rpc.balancer import Balancer
from clawspan_common.rpc.channel import bearer
from clawspan_common.rpc.endpoints import Endpoint
from clawspan_common.rpc.service import described, is_read_only

#: For a unary call that names none: above the longest wait that an RPC offers.
DEFAULT_DEADLINE = 330.0
#: The pauses before a read-only call goes to another replica, when its own has gone.
RETRY_PAUSES = (0.01, 0.1)


class Remote:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        #: Whether a call that changes something has been answered.
        self.changed = False
        self._balancer = Balancer(endpoint)
        self._calls = cache(self._make_calls)
        self._starter = lru_cache(_starter)  # Bounded, since channels come and go.

    def client(self, contract: ModuleType, token: str) -> Any:
        metadata = bearer(token or self.endpoint.token)
        calls = self._calls(contract)
        return SimpleNamespace(**{name: partial(call, metadata) for name, call in calls.items()})

    async def close(self) -> None:
        await self._balancer.close()

    def _make_calls(self, contract: ModuleType) -> dict[str, Callable[..., Any]]:
        return {
            rpc.name: partial(self._stream if rpc.server_streaming else self._unary, rpc)
            for rpc in described(contract).methods
        }

    async def _unary(
        self, rpc: MethodDescriptor, metadata: Any, request: object, timeout: float | None = None
    ) -> Any:
        deadline = time.monotonic() + (timeout or DEFAULT_DEADLINE)
        pauses = list(RETRY_PAUSES if is_read_only(rpc) else ())
        while True:
            channel = await self._balancer.pick()
            start, left = self._starter(channel, rpc), deadline - time.monotonic()
            try:
                with self._balancer.carrying(channel):
                    response = await start(request, metadata=metadata, timeout=left)
            except grpc.RpcError as failure:
                error = self._explain(failure)
                if not pauses or error.reason not in ("SERVICE_UNREACHABLE", "DRAINING"):
                    raise error from None
                await asyncio.sleep(pauses.pop(0))
            else:
                self._note_change(rpc, request)
                return response

    async def _stream(
        self, rpc: MethodDescriptor, metadata: Any, request: object, timeout: float | None = None
    ) -> AsyncIterator[Any]:
        channel = await self._balancer.pick()
        start = self._starter(channel, rpc)
        call = start(None if rpc.client_streaming else request, metadata=metadata, timeout=timeout)
        # Given the requests, grpc would go on waiting for the next one after the call has ended.
        writer = asyncio.create_task(_write(call, request)) if rpc.client_streaming else None
        try:
            with self._balancer.carrying(channel):
                async for response in call:
                    yield response
        except grpc.RpcError as failure:
            raise self._explain(failure) from None
        finally:
            call.cancel()
            if writer:
                writer.cancel()
        if not rpc.client_streaming:
            self._note_change(rpc, request)

    def _note_change(self, rpc: MethodDescriptor, request: object) -> None:
        self.changed |= not (is_read_only(rpc) or getattr(request, "dry_run", False))

    def _explain(self, failure: grpc.RpcError) -> ClawspanError:
        from clawspan_common.rpc.status import error_of

        return error_of(failure, self.endpoint)


async def _write(call: Any, requests: Any) -> None:
    try:
        async for request in requests:
            await call.write(request)
        await call.done_writing()
    except (grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError):
        pass  # The call has ended, and its reader learns why.
    except Exception:
        call.cancel()
        raise


def _starter(channel: grpc.aio.Channel, rpc: MethodDescriptor) -> Any:
    return getattr(channel, call_kind(rpc))(
        f"/{rpc.containing_service.full_name}/{rpc.name}",
        request_serializer=GetMessageClass(rpc.input_type).SerializeToString,
        response_deserializer=GetMessageClass(rpc.output_type).FromString,
    )


def call_kind(rpc: MethodDescriptor) -> str:
    """`unary_unary`, `unary_stream` and so on, as grpc's functions are named."""
    sides = (rpc.client_streaming, rpc.server_streaming)
    return "_".join("stream" if streaming else "unary" for streaming in sides)
