"""Reading, paging, searching and listing at size, through stdio, gRPC and the CLI."""

import json

import grpc

from clawspan.v1 import bridge_pb2 as pb
from clawspan.v1.bridge_gateways_pb2 import GatewayAddress, GatewaySelection
from clawspan.v1.bridge_pb2_grpc import BridgeServiceStub
from clawspan_cli.simulated.driver import OWNER_CHAT, SimulatedGateway
from tests.bench.rows import Row, median_ms
from tests.bench.serving import PEER, serving

SIZES = (500, 5000)
WHERE = {"session_key": OWNER_CHAT}


def read_everything(client, expected):
    page, count = {"next_before": ""}, 0
    while "next_before" in page:
        page = client.data("messages_read", **WHERE, limit=200, before=page["next_before"])
        count += len(page["messages"])
    assert count == expected


def list_everything(client, expected):
    page, count = {"next_page_token": ""}, 0
    while "next_page_token" in page:
        page = client.data("conversations_list", limit=500, page_token=page["next_page_token"])
        count += len(page["conversations"])
    assert count == expected


def at_size(size):
    with (
        SimulatedGateway(echo=False) as gateway,
        serving(gateway, ours=True) as (machine, start),
        serving(gateway, ours=False) as (_, start_theirs),
    ):
        gateway.add_sessions(1, channel="slack")
        gateway.add_sessions(size - 2)
        gateway.write(*(f"message {number} of a long talk" for number in range(size)))
        theirs, ours = start_theirs(), start()
        ours.call("permissions_list_open")  # Returns once every session is subscribed to.

        def row(work, action, repeats=20):
            return Row(f"{size:,}: {work}", median_ms(action, repeats), "ms")

        def beside(work, tool, **arguments):
            times = [median_ms(lambda c=c: c.call(tool, **arguments), 30) for c in (ours, theirs)]
            return Row(f"{size:,}: {work}", times[0], "ms", times[1], PEER)

        yield beside("read 20 messages", "messages_read", **WHERE)
        yield beside("read 200 messages", "messages_read", **WHERE, limit=200)
        yield beside("list 50 conversations", "conversations_list")
        yield beside("list 500 conversations", "conversations_list", limit=500)
        yield row("page through the transcript", lambda: read_everything(ours, size), 3)
        yield row("page through the conversations", lambda: list_everything(ours, size), 3)
        yield row(
            "find the oldest by channel",
            lambda: ours.call("conversations_list", channel="slack"),
            3,
        )
        yield row("search", lambda: ours.call("messages_search", query="123"))

        selection = GatewaySelection(address=GatewayAddress(url=gateway.url, token=gateway.token))
        with grpc.insecure_channel(f"unix:{machine.state}/run/bridge.sock") as channel:
            stub, request = (
                BridgeServiceStub(channel),
                pb.ReadMessagesRequest(selection=selection, **WHERE),
            )
            yield row("read 20 messages by gRPC", lambda: stub.ReadMessages(request))
        yield row("`chat read`", lambda: machine.run("chat", "read", OWNER_CHAT), 5)
        yield beside("send", "messages_send", **WHERE, text="On my way.")
        if size == SIZES[-1]:
            lists = [json.loads(c.request("tools/list"))["result"] for c in (ours, theirs)]
            mine, other = (len(json.dumps(each, separators=(",", ":"))) for each in lists)
            yield Row("The tool list: 14 tools beside 9", mine, "bytes", other, PEER)


def measure():
    for size in SIZES:
        yield from at_size(size)
