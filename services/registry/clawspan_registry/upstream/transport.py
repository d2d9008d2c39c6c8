"""What a connection needs of a transport, and what it offers one."""

from collections.abc import Mapping
from typing import Protocol

from clawspan_common.errors import ClawspanError, FailedPrecondition, LimitExceeded
from clawspan_common.rpc.endpoints import MAX_FRAME_BYTES

#: The reason of a request that was not carried out, because the server has ended its session.
SESSION_EXPIRED = "SESSION_EXPIRED"


class NotSse(FailedPrecondition):
    """The URL answers, but not as an SSE server does."""


class Receiver(Protocol):
    def received(self, frame: bytes, about: int | None = None) -> None:
        """`about` is our request on whose stream the frame came, where a transport knows that."""

    def awaits(self, request_id: int) -> bool: ...

    def failed(self, request_id: int, error: ClawspanError) -> None: ...

    def lost(self, error: ClawspanError) -> None:
        """The transport can carry nothing more."""

    def retire(self, error: ClawspanError) -> None:
        """It can carry no new request, but those in flight may still be answered."""


class Transport:
    #: As `transport` is spelled in a definition.
    kind: str

    async def open(self) -> None: ...

    def send(self, frame: bytes, request_id: int | None, headers: Mapping[str, str]) -> None:
        """Never waits: a failure goes to the receiver."""
        raise NotImplementedError

    def abandon(self, request_id: int) -> None:
        """Nobody waits for this request any more."""

    async def settle(self) -> None:
        """Wait until the server has the notifications sent so far."""

    def listen(self, headers: Mapping[str, str]) -> None:
        """The handshake is done, so take what the server says unasked."""

    def processor_time(self) -> float:
        """The seconds that the server has used on this machine."""
        return 0.0

    def last_words(self) -> str:
        """What the server said outside the protocol, as a sentence to end an error with."""
        return ""

    async def close(self) -> None:
        raise NotImplementedError


def too_large() -> LimitExceeded:
    return LimitExceeded(
        f"The server sent a message of over {MAX_FRAME_BYTES >> 20} MiB. Ask it for less."
    )
