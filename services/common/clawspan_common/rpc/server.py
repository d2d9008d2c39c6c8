"""Serves servicers over gRPC: who calls, whether they may, and errors as statuses."""

import ipaddress
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from types import ModuleType
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from clawspan_common.errors import ClawspanError, FailedPrecondition, InvalidArgument
from clawspan_common.rpc.access import LOCAL, Caller, authorize
from clawspan_common.rpc.authenticator import Authenticator
from clawspan_common.rpc.channel import SIZE_OPTIONS
from clawspan_common.rpc.remote import call_kind
from clawspan_common.rpc.service import described
from clawspan_common.settings import secret_setting

log = logging.getLogger(__name__)
CallContext = grpc.aio.ServicerContext[Any, Any]


class Server:
    def __init__(self, servicers: Mapping[ModuleType, object], identities: Authenticator) -> None:
        self._identities = identities
        self._calls = 0
        self._last_call_ended = time.monotonic()
        self._server = grpc.aio.server(options=[*SIZE_OPTIONS, ("grpc.so_reuseport", 0)])
        for contract, servicer in servicers.items():
            service = described(contract)
            handlers = {
                m.name: self._handler(m, getattr(servicer, m.name)) for m in service.methods
            }
            self._server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(service.full_name, handlers)]
            )

    async def start(self, addresses: Sequence[str]) -> list[str]:
        """Listen on `unix:PATH` and `HOST:PORT` addresses. Returns them with port 0 filled in."""
        bound = [self._listen(address) for address in addresses]
        await self._server.start()
        return bound

    async def stop(self, grace: float) -> None:
        await self._server.stop(grace)

    def idle_seconds(self) -> float:
        return 0.0 if self._calls else time.monotonic() - self._last_call_ended

    def _listen(self, address: str) -> str:
        on_tcp = not address.startswith("unix:")
        if on_tcp:
            _check_tcp_listener(address)
        try:
            port = self._server.add_insecure_port(address)
        except RuntimeError:
            raise FailedPrecondition(
                f"Cannot listen on {address}. Is it in use? Choose another with --listen."
            ) from None
        return f"{address.rpartition(':')[0]}:{port}" if on_tcp else address

    async def _caller(self, context: CallContext) -> Caller:
        header = next(
            (v for k, v in context.invocation_metadata() or () if k == "authorization"), ""
        )
        if not header and context.peer().startswith("unix:"):
            return LOCAL
        return await self._identities.identify(str(header).removeprefix("Bearer "))

    def _handler(self, rpc: MethodDescriptor, method: Callable[..., Any]) -> Any:
        async def handle(request: object, context: CallContext) -> Any:
            self._calls += 1
            try:
                caller = await self._caller(context)
                authorize(method, caller)
                if not rpc.server_streaming:
                    return await method(request, caller)
                async with aclosing(method(request, caller)) as responses:
                    async for response in responses:
                        await context.write(response)
            except Exception as error:
                await _abort(context, error, rpc.name)
            finally:
                self._calls -= 1
                self._last_call_ended = time.monotonic()

        return getattr(grpc, f"{call_kind(rpc)}_rpc_method_handler")(
            handle,
            request_deserializer=GetMessageClass(rpc.input_type).FromString,
            response_serializer=GetMessageClass(rpc.output_type).SerializeToString,
        )


async def _abort(context: CallContext, error: Exception, rpc: str) -> None:
    from clawspan_common.rpc.status import abort

    if isinstance(error, grpc.aio.BaseError):  # The caller has gone.
        return
    if not isinstance(error, ClawspanError):
        log.error("%s failed", rpc, exc_info=error)
        error = ClawspanError(f"{rpc} failed inside the service. Its log has the details.")
    await abort(context, error)


def _check_tcp_listener(address: str) -> None:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal():
        raise InvalidArgument(f"--listen takes HOST:PORT, such as 127.0.0.1:7700, not {address!r}.")
    if not secret_setting("ROOT_TOKEN"):
        raise FailedPrecondition("A TCP listener needs a token. Set CLAWSPAN_ROOT_TOKEN.")
    if not is_loopback(host):
        raise FailedPrecondition(f"{host} is beyond loopback, which needs TLS.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
