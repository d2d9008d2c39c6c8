"""The pump's side."""

import socket
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from io import BufferedReader, BufferedWriter
from pathlib import Path

from clawspan.v1.session_pb2 import AttachResponse
from clawspan_cli.direct.wire import (
    END,
    GREETING,
    HEADER,
    SEND_BUFFER,
    end_record,
    error_in,
    record,
)
from clawspan_common.errors import Unavailable
from clawspan_common.mcp.parcels import Inbound, Outbound

GREETING_SECONDS = 5.0


def connect(path: Path) -> socket.socket | None:
    """None if no daemon answers there."""
    link = socket.socket(socket.AF_UNIX)
    with suppress(OSError):
        link.setsockopt(*SEND_BUFFER)
        link.settimeout(GREETING_SECONDS)
        link.connect(str(path))
        if link.recv(1) == GREETING:
            link.settimeout(None)
            return link
    link.close()
    return None


def attach(link: socket.socket, parcels: Iterator[Inbound]) -> Generator[Outbound, None, None]:
    """As with gRPC, another thread takes the `parcels`."""
    with link, link.makefile("rb") as reader:
        sending = (link, link.makefile("wb"), parcels)
        threading.Thread(target=_send, args=sending, daemon=True).start()
        try:
            while True:
                message_size, rest_size = HEADER.unpack(_read(reader, HEADER.size))
                if message_size == END:
                    break
                response = AttachResponse.FromString(_read(reader, message_size))
                yield Outbound(response, _read(reader, rest_size))
            if rest_size:
                raise error_in(_read(reader, rest_size))
        finally:
            with suppress(OSError):  # Frees that thread if it is in the middle of a write.
                link.shutdown(socket.SHUT_RDWR)


def _send(link: socket.socket, writer: BufferedWriter, parcels: Iterator[Inbound]) -> None:
    """`writer` keeps the descriptor open, so that it cannot become the next stream's."""
    with suppress(OSError), writer:  # The reading side reports a break.
        try:
            for request, data in parcels:
                writer.writelines(record(request, b"\n".join(data)))
                writer.flush()
                del data  # It may be large, and the next far off.
            writer.writelines(end_record())
        except Exception:
            link.shutdown(socket.SHUT_WR)
            raise


def _read(reader: BufferedReader, size: int) -> bytes:
    with suppress(ConnectionError):
        if len(data := reader.read(size)) == size:
            return data
    raise Unavailable("The daemon has gone. `clawspan logs` may say why.")
