"""One WebSocket to a Gateway, from its handshake to its end."""

from __future__ import annotations

import asyncio
import hashlib
import itertools
import logging
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from clawspan_bridge.gateway import protocol
from clawspan_bridge.gateway.address import Address
from clawspan_bridge.gateway.device import Device
from clawspan_bridge.gateway.protocol import MALFORMED, Frame, Setback, State
from clawspan_common.errors import FailedPrecondition, LimitExceeded, Unavailable
from clawspan_common.mcp.jsonrpc import Json, encode

log = logging.getLogger(__name__)
Shape = TypeVar("Shape")

HANDSHAKE_TIMEOUT = 15.0
CALL_TIMEOUT = 180.0
CLOCK_JUMP = 5.0
#: The Gateway drops a client once it has 50 MiB queued for it, so no frame is larger.
MAX_FRAME_BYTES = 64 << 20
#: Reported in place of the events that a hole in `seq` stands for.
SKIPPED = "clawspan.skipped"


class ConnectFailed(Exception):
    def __init__(self, setback: Setback) -> None:
        super().__init__(setback.message)
        self.setback = setback


class Unanswered(Unavailable):
    """The request may have reached the Gateway, but its answer will not reach us."""


class _connect(connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        return exc  # The credential is for this address alone.


class Connection:
    def __init__(self, socket: ClientConnection, address: Address, hello: Json, skew: int) -> None:
        self.address = address
        self.version: str = hello["server"].get("version", "")
        self.boot_id: str = hello["server"].get("bootId", "")
        #: The Gateway's clock minus ours, in milliseconds.
        self.skew = skew
        self.certificate = _certificate(socket)
        self.closed = False
        self._socket = socket
        self._max_request: int = hello["policy"].get("maxPayload", MAX_FRAME_BYTES)
        self._silence_limit: float = 2 * hello["policy"].get("tickIntervalMs", 30_000) / 1000
        self._heard = 0
        self._ids = itertools.count(1)
        self._calls: dict[str, asyncio.Future[Frame | None]] = {}

    async def call(self, method: str, params: Json) -> Any:
        return await self.call_as(object, method, params)

    async def call_as(self, shape: type[Shape], method: str, params: Json) -> Shape:
        """Params that are None are left out, since the Gateway refuses nulls."""
        request_id = str(next(self._ids))
        given = {name: value for name, value in params.items() if value is not None}
        request = encode({"type": "req", "id": request_id, "method": method, "params": given})
        if len(request) > self._max_request:
            raise LimitExceeded(
                f"The Gateway takes {self._max_request >> 20} MiB at most. Send less."
            )
        answer = self._calls[request_id] = asyncio.Future()
        try:
            async with asyncio.timeout(CALL_TIMEOUT):
                await self._socket.send(request, text=True)
                frame = None if self.closed else await answer
        except (ConnectionClosed, TimeoutError):
            frame = None
        finally:
            del self._calls[request_id]
        if frame is None:
            raise Unanswered(
                f"The Gateway at {self.address.shown} is unreachable: it did not answer {method}. "
                "clawspan reconnects by itself; try again.",
                reason="GATEWAY_UNREACHABLE",
            )
        if not frame.ok:
            raise protocol.call_error(method, frame.error or protocol.Refusal())
        try:
            return msgspec.json.decode(frame.payload, type=shape)
        except MALFORMED as error:
            raise FailedPrecondition(
                f"OpenClaw {self.version} answered {method} in a form that clawspan does not know "
                f"({error}). Upgrade clawspan."
            ) from None

    async def listen(self, on_event: Callable[[str, Raw], None]) -> str:
        """Read until the connection ends, and return why it did."""
        watchdog = asyncio.create_task(self._watch())
        expected = 1
        try:
            while True:
                data = await self._socket.recv(decode=False)
                self._heard += 1
                try:
                    frame = protocol.parse_frame(data)
                except MALFORMED:
                    frame = protocol.stand_in(data)
                if frame.type == "event":
                    if frame.seq is not None:
                        if frame.seq > expected:
                            on_event(SKIPPED, frame.payload)
                        expected = frame.seq + 1
                    on_event(frame.event, frame.payload)
                elif (answer := self._calls.get(frame.id)) and not answer.done():
                    answer.set_result(frame)
        except ConnectionClosed as closing:
            return watchdog.result() if watchdog.done() else str(closing)
        finally:
            watchdog.cancel()
            self.closed = True
            for answer in self._calls.values():
                if not answer.done():
                    answer.set_result(None)

    def drop(self) -> None:
        self._socket.transport.abort()

    async def _watch(self) -> str:
        """Ends a connection on which two ticks in a row were due and nothing came.

        Also one that our clock has jumped under, as on waking: it may be dead, and `skew` is wrong.
        """
        quiet, origin = 0, _clock_origin()
        while quiet < 4 and abs(_clock_origin() - origin) < CLOCK_JUMP:
            heard = self._heard
            await asyncio.sleep(self._silence_limit / 4)
            quiet = quiet + 1 if heard == self._heard else 0
        self.drop()
        return "it went silent" if quiet == 4 else "this host slept, or its clock was set"


def _clock_origin() -> float:
    return time.time() - time.monotonic()


@asynccontextmanager
async def open_connection(
    address: Address, device: Device, scopes: tuple[str, ...]
) -> AsyncIterator[Connection]:
    """Raises `ConnectFailed`. Calls are answered only while `listen` runs."""
    socket = None
    try:
        try:
            async with asyncio.timeout(HANDSHAKE_TIMEOUT):
                dialled = time.time()
                socket = await _dial(address)
                connection = await _sign_in(socket, address, device, scopes, dialled)
        except (OSError, WebSocketException, *MALFORMED) as error:
            raise ConnectFailed(Setback(State.UNREACHABLE, _explain(error, address))) from error
        yield connection
    finally:
        if socket:
            await socket.close()


async def _dial(address: Address) -> ClientConnection:
    secure = address.url.startswith("wss:")
    return await _connect(
        address.url,
        ssl=_tls_context(pinned=bool(address.fingerprint)) if secure else None,
        max_size=MAX_FRAME_BYTES,
        max_queue=256,
        compression=None,
        proxy=None,
        open_timeout=None,
        close_timeout=0.5,
        ping_timeout=None,  # A ping makes a dead peer's host reset us; only ticks judge silence.
        user_agent_header=None,
    )


@cache
def _tls_context(*, pinned: bool) -> ssl.SSLContext:
    if not pinned:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # `_sign_in` checks the pin.
    return context


def _certificate(socket: ClientConnection) -> bytes:
    tls = socket.transport.get_extra_info("ssl_object")
    return bytes(tls.getpeercert(True)) if tls else b""


async def _sign_in(
    socket: ClientConnection,
    address: Address,
    device: Device,
    scopes: tuple[str, ...],
    dialled: float,
) -> Connection:
    found = hashlib.sha256(_certificate(socket)).hexdigest()
    if address.fingerprint and found != address.fingerprint:
        text = (
            f"The certificate of {address.shown} has the fingerprint {found}, not the pinned one, "
            "so nothing was sent. If it was renewed, update tlsFingerprint."
        )
        raise ConnectFailed(Setback(State.REFUSED, text))
    challenge = msgspec.json.decode(protocol.parse_frame(await socket.recv(decode=False)).payload)
    # The challenge was stamped between dialling and now; a stamp in that span means no skew.
    stamped, now = challenge["ts"], time.time() * 1000
    skew = 0 if dialled * 1000 - 1 <= stamped <= now else int(stamped - now)
    params = protocol.connect_params(device, address.token, address.password, scopes, challenge)
    request = {"type": "req", "id": "connect", "method": "connect", "params": params}
    await socket.send(encode(request), text=True)
    while (answer := protocol.parse_frame(await socket.recv(decode=False))).type != "res":
        pass
    if not answer.ok:
        refusal = answer.error or protocol.Refusal()
        raise ConnectFailed(protocol.handshake_setback(refusal, address.shown))
    hello = msgspec.json.decode(answer.payload)
    granted = set(hello["auth"]["scopes"])
    if "operator.admin" not in granted and not granted & {"operator.read", "operator.write"}:
        text = f"The Gateway at {address.shown} grants us no scope. See `openclaw devices list`."
        raise ConnectFailed(Setback(State.REFUSED, text))
    return Connection(socket, address, hello, skew)


def _explain(error: Exception, address: Address) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"The certificate of {address.shown} is not trusted ({error.verify_message}). If it is "
            "self-signed, pin it with gateway.remote.tlsFingerprint or `gateway add "
            "--tls-fingerprint`."
        )
    if isinstance(error, TimeoutError):
        cause = f"no handshake within {HANDSHAKE_TIMEOUT:.0f} s"
    elif isinstance(error, InvalidStatus):
        cause = f"it answers HTTP {error.response.status_code}"
    elif isinstance(error, OSError):
        cause = error.strerror or type(error).__name__
    else:
        cause = "what answers there does not speak its protocol"
    return (
        f"The Gateway at {address.shown} is unreachable ({cause}). Check it with `openclaw gateway "
        "status`; clawspan keeps trying."
    )
