"""The typed RPCs, through the stock generated stubs and two replicas on one Redis."""

import grpc
import pytest

from clawspan.v1 import bridge_gateways_pb2 as gateways
from clawspan.v1 import bridge_pb2 as pb
from clawspan.v1.bridge_gateways_pb2_grpc import GatewayServiceStub
from clawspan.v1.bridge_pb2_grpc import BridgeServiceStub
from clawspan_cli.simulated.driver import SimulatedGateway
from tests.bridge.support import OWNER_CHAT
from tests.support.machine import ROOT_TOKEN
from tests.support.waiting import until

AUTH = {"metadata": [("authorization", f"Bearer {ROOT_TOKEN}")], "timeout": 30}


def texts_of(stream, count):
    found = []
    while len(found) < count:
        response = next(stream)
        found += [event.message.text for event in response.events]
    return found, response.next_cursor


def test_replicas_pair_once_follow_together_and_resume_each_others_streams(machine, redis_env):
    env = redis_env | {"CLAWSPAN_SECRET_KEY": "0123456789abcdef" * 4}
    oauth = machine.serve("oauth", env=env)
    replicas = [
        machine.serve("bridge", env=redis_env | {"CLAWSPAN_OAUTH": oauth.address}) for _ in range(2)
    ]
    channels = [grpc.insecure_channel(replica.address) for replica in replicas]
    first, second = map(BridgeServiceStub, channels)
    with SimulatedGateway(echo=False, remote=True) as gateway:
        address = gateways.GatewayAddress(url=gateway.url, token=gateway.token)
        added = GatewayServiceStub(channels[0]).AddGateway(
            gateways.AddGatewayRequest(name="a", address=address), **AUTH
        )
        assert added.gateway.state == gateways.GATEWAY_STATE_PAIRING_NEEDED
        GatewayServiceStub(channels[1]).ListGateways(gateways.ListGatewaysRequest(), **AUTH)
        assert len(gateway.approve_pairing()) == 1
        until(lambda: gateway.followers() == 2)

        stream = first.WatchEvents(pb.WatchEventsRequest(), **AUTH)
        assert next(stream).next_cursor
        gateway.write("one", "two")
        texts, cursor = texts_of(stream, 2)
        assert texts == ["one", "two"]

        send = pb.SendMessageRequest(session_key=OWNER_CHAT, text="three", idempotency_key="k")
        sent = first.SendMessage(send, **AUTH)
        replicas[0].kill()
        assert second.SendMessage(send, **AUTH) == sent and len(gateway.outbox()) == 1
        gateway.write("four")
        resumed = second.WatchEvents(pb.WatchEventsRequest(after_cursor=cursor), **AUTH)
        assert texts_of(resumed, 2)[0] == ["three", "four"]
        polled = second.PollEvents(pb.PollEventsRequest(after_cursor=1), **AUTH)
        assert [event.message.text for event in polled.events] == ["one", "two", "three", "four"]

        with pytest.raises(grpc.RpcError, match="not one of ours"):
            next(second.WatchEvents(pb.WatchEventsRequest(after_cursor=2**53), **AUTH))
        with pytest.raises(grpc.RpcError) as failure:
            second.ReadMessages(pb.ReadMessagesRequest(session_key="agent:main:nope"), **AUTH)
        assert failure.value.code() == grpc.StatusCode.NOT_FOUND
