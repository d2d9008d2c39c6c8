"""A stream's messages with their frames beside them: in and out of protobuf is five copies."""

from typing import NamedTuple

from clawspan.v1.session_pb2 import AttachRequest, AttachResponse


class Inbound(NamedTuple):
    request: AttachRequest
    #: The `data` of each of its frames.
    data: list[bytes]


class Outbound(NamedTuple):
    response: AttachResponse
    frames: bytes
