"""Each side sends records: its messages, then an end. A close without an end is a break."""

import json
import socket
from struct import Struct

from google.protobuf.message import Message

from clawspan_common.errors import ClawspanError, rebuilt

#: The daemon's first byte. Change it with the format: a pump that gets another uses gRPC.
GREETING = b"1"
#: The sizes of the record's two parts: a message, and its frames as lines.
HEADER = Struct("!iI")
#: In place of a message's size. The second part is then the error, if there is one.
END = -1
#: A large frame then leaves in one write. The system caps this, and reserves nothing for it.
SEND_BUFFER = (socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)

Record = tuple[bytes, bytes]


def record(message: Message, frames: bytes) -> Record:
    body = message.SerializeToString()
    return HEADER.pack(len(body), len(frames)) + body, frames


def end_record(error: ClawspanError | None = None) -> Record:
    fields = error and [error.status, error.message, error.reason, error.details]
    said = json.dumps(fields).encode() if fields else b""
    return HEADER.pack(END, len(said)), said


def error_in(end: bytes) -> ClawspanError:
    return rebuilt(*json.loads(end))
