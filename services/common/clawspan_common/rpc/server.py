"""Serves servicers over gRPC: who calls, whether they may, and errors as statuses."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from clawspan_common.errors import ClawspanError, FailedPrecondition, Unavailable
from clawspan_common.metrics import Counter, Gauge, Histogram
from clawspan_common.rpc.access import LOCAL, Caller, authorize
from clawspan_common.rpc.channel import KEEPALIVE_MS, SIZE_OPTIONS, keepalive_options
from clawspan_common.rpc.endpoints import configured_endpoint
from clawspan_common.rpc.listeners import cannot_listen, check_listener
from clawspan_common.rpc.peers import Peers
from clawspan_common.rpc.remote import call_kind
from clawspan_common.rpc.service import described, is_read_only
from clawspan_common.rpc.tls import Certificates, server_certificates
from clawspan_common.settings import secret_setting

log = logging.getLogger(__name__)
CallContext = grpc.aio.ServicerContext[Any, Any]

CALLS = Counter("rpc_calls", "Calls that have ended, by gRPC status.", "method", "status")
DURATION = Histogram("rpc_seconds", "How long unary calls took.", "method")
IN_FLIGHT = Gauge("rpc_in_flight", "Calls and streams that are open.")

#: At a drain, a read-only call that runs longer is waiting, which it can do on another replica.
READ_GRACE = 1.0
TCP_OPTIONS = [
    *keepalive_options(4 * KEEPALIVE_MS),
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 2),
    # This is how clients behind a load balancer's one address come to use new replicas. Streams
    # on the old connection carry on.
    ("grpc.max_connection_age_ms", 5 * 60_000),
]


class Server:
    def __init__(
        self, servicers: Mapping[ModuleType, object], peers: Peers, addresses: Sequence[str]
    ) -> None:
        self._peers, self._addresses = peers, addresses
        self._calls = 0
        self._last_call_ended = time.monotonic()
        on_tcp = any(not address.startswith("unix:") for address in addresses)
        options = [*SIZE_OPTIONS, ("grpc.so_reuseport", 0), *TCP_OPTIONS * on_tcp]
        self.grpc = grpc.aio.server(options=options)
        for contract, servicer in servicers.items():
            self.add(contract, servicer)
        IN_FLIGHT.follow(lambda: self._calls)

    def add(self, contract: ModuleType, servicer: object) -> None:
        service = described(contract)
        handlers = {m.name: self._handler(m, getattr(servicer, m.name)) for m in service.methods}
        self.grpc.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service.full_name, handlers)]
        )

    async def start(self) -> list[str]:
        """Listen on `unix:PATH` and `HOST:PORT` addresses. Returns them with port 0 filled in."""
        bound = [self._listen(address) for address in self._addresses]
        await self.grpc.start()
        return bound

    async def stop(self, grace: float) -> None:
        """Take no new calls, and give those in flight `grace` seconds."""
        error = Unavailable("The service is stopping. Try again.", reason="DRAINING")
        cutting = asyncio.get_running_loop().call_later(
            min(READ_GRACE, grace / 2), self._peers.calls.cut_read_only, error
        )
        await self.grpc.stop(grace)
        cutting.cancel()

    @contextmanager
    def occupied(self) -> Iterator[None]:
        """Around each call, however it arrives."""
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            self._last_call_ended = time.monotonic()

    def idle_seconds(self) -> float:
        return 0.0 if self._calls else time.monotonic() - self._last_call_ended

    def _listen(self, address: str) -> str:
        try:
            if address.startswith("unix:"):
                self.grpc.add_insecure_port(address)
                return address
            host, _ = check_listener(address)
            _require_tokens()
            if certificates := server_certificates():
                return f"{host}:{self.grpc.add_secure_port(address, _credentials(certificates))}"
            return f"{host}:{self.grpc.add_insecure_port(address)}"
        except RuntimeError:
            raise cannot_listen(address) from None

    async def _identify(self, token: str, *, local: bool) -> Caller:
        """The owner-only socket needs no token, but one that is shown there still limits."""
        if local and not token:
            return LOCAL
        caller = await self._peers.authenticator.identify(token)
        return replace(caller, local=True) if local else caller

    def _handler(self, rpc: MethodDescriptor, method: Callable[..., Any]) -> Any:
        read_only = is_read_only(rpc)

        async def respond(request: object, caller: Caller, context: CallContext) -> Any:
            if not rpc.server_streaming:
                return await method(request, caller)
            async with aclosing(method(request, caller)) as responses:
                async for response in responses:
                    await context.write(response)
            return None

        async def admit(request: object, context: CallContext) -> Any:
            token = _bearer_token(context)
            try:
                caller = await self._identify(token, local=context.peer().startswith("unix:"))
                authorize(method, caller)
            except ClawspanError:
                if rpc.client_streaming:
                    await _await_first_message(context)
                raise
            if not (read_only or rpc.server_streaming):
                return await respond(request, caller, context)
            with self._peers.calls.open(token, read_only=read_only) as call:
                return await call.unless_cut(partial(respond, request, caller, context))

        async def handle(request: object, context: CallContext) -> Any:
            began, status = time.monotonic(), "CANCELLED"
            try:
                with self.occupied():
                    response = await admit(request, context)
                status = "OK"
                return response
            except grpc.aio.BaseError:  # The caller has gone.
                return None
            except Exception as failure:
                from clawspan_common.rpc.status import abort

                error = presentable(failure, rpc.name)
                status = error.status
                await abort(context, error)
            finally:
                CALLS.add(rpc.name, status)
                if not rpc.server_streaming:
                    DURATION.observe(time.monotonic() - began, rpc.name)

        return getattr(grpc, f"{call_kind(rpc)}_rpc_method_handler")(
            handle,
            request_deserializer=GetMessageClass(rpc.input_type).FromString,
            response_serializer=GetMessageClass(rpc.output_type).SerializeToString,
        )


async def _await_first_message(context: CallContext) -> None:
    """An asyncio client whose write meets a closed stream loses the status that closed it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(1):
            await context.read()


def _bearer_token(context: CallContext) -> str:
    header = next((v for k, v in context.invocation_metadata() or () if k == "authorization"), "")
    return str(header).rpartition(" ")[2]


def presentable(error: Exception, rpc: str) -> ClawspanError:
    if isinstance(error, ClawspanError):
        return error
    log.error("%s failed", rpc, exc_info=error)
    return ClawspanError(f"{rpc} failed inside the service. Its log has the details.")


def _require_tokens() -> None:
    if not (secret_setting("ROOT_TOKEN") or configured_endpoint("oauth")):
        raise FailedPrecondition(
            "A TCP listener needs a token. Set CLAWSPAN_ROOT_TOKEN to a long random one, or "
            "CLAWSPAN_OAUTH to the oauth service that verifies tokens."
        )


def _credentials(certificates: Certificates) -> grpc.ServerCredentials:
    def current() -> grpc.ServerCertificateConfiguration:
        cert, key, client_ca = certificates.pems
        assert cert and key
        return grpc.ssl_server_certificate_configuration([(key, cert)], client_ca)

    return grpc.dynamic_ssl_server_credentials(
        current(),
        lambda: current() if certificates.refresh() else None,  # type: ignore[arg-type,return-value]
        require_client_authentication=certificates.pems.ca is not None,
    )
