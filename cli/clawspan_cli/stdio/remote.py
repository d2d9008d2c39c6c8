"""The pump's stream over gRPC."""

from collections.abc import Generator, Iterator

import grpc

from clawspan.v1.session_pb2 import AttachRequest, AttachResponse
from clawspan_common.mcp.parcels import Inbound, Outbound
from clawspan_common.rpc.channel import bearer, blocking_channel
from clawspan_common.rpc.endpoints import Endpoint

ATTACH = "/clawspan.v1.SessionService/Attach"


def attach(endpoint: Endpoint, parcels: Iterator[Inbound]) -> Generator[Outbound, None, None]:
    with blocking_channel(endpoint) as channel:
        call: grpc.StreamStreamMultiCallable[AttachRequest, AttachResponse]
        call = channel.stream_stream(
            ATTACH, AttachRequest.SerializeToString, AttachResponse.FromString
        )
        try:
            for response in call(map(_packed, parcels), metadata=bearer(endpoint.token)):
                yield Outbound(response, response.frames)
        except grpc.RpcError as failure:
            from clawspan_common.rpc.status import error_of

            raise error_of(failure, endpoint) from None


def _packed(parcel: Inbound) -> AttachRequest:
    for frame, data in zip(parcel.request.frames, parcel.data, strict=True):
        frame.data = data
    return parcel.request
