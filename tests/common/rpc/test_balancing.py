import asyncio
import itertools
import random
import socket
from unittest.mock import AsyncMock

import pytest

from clawspan.v1 import bridge_gateways_pb2 as gateways
from clawspan.v1 import registry_audit_pb2 as audit
from clawspan_common import errors
from clawspan_common.rpc import balancer
from clawspan_common.rpc.channel import async_channel, bearer, blocking_channel
from clawspan_common.rpc.endpoints import Endpoint, split_address
from clawspan_common.rpc.health import Health
from clawspan_common.rpc.server import Server
from clawspan_common.rpc.service import described
from tests.common.rpc.conftest import ADD, LIST, WATCH
from tests.support.machine import ROOT_TOKEN
from tests.support.ports import free_port
from tests.support.waiting import eventually


async def until_all_were_called(client, puppets):
    async def called():
        await client.ListGateways(LIST)
        return all(puppet.callers for puppet in puppets)

    await eventually(called)
    for puppet in puppets:
        puppet.callers.clear()


async def test_calls_take_turns_over_a_list_and_pass_over_the_dead_and_the_silent(serve, connect):
    first, second = await serve(), await serve()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        others = f"127.0.0.1:{free_port()},127.0.0.1:{silent.getsockname()[1]}"
        by_name = second.address.replace("127.0.0.1", "localhost")
        client = connect(f"{others}, {first.address},{by_name}")
        await until_all_were_called(client, (first, second))
        for _ in range(10):
            await client.AddGateway(ADD)
    assert (len(first.callers), len(second.callers)) == (5, 5)


async def test_calls_are_spread_over_the_addresses_of_a_name(serve, connect):
    """`localhost` is a name with two addresses."""
    first = await serve()
    port = split_address(first.address)[1]
    try:
        second = await serve(f"[::1]:{port}")
    except errors.FailedPrecondition:
        pytest.xfail("this machine has no IPv6 loopback")
    await until_all_were_called(connect(f"localhost:{port}"), (first, second))


async def test_a_name_is_connected_to_anew_only_for_an_address_not_seen_lately(monkeypatch):
    answers, opened = list("aababc"), []

    async def look_up(*_):
        return [(answers.pop(0) if answers else "c",)]

    def open_channel(*_):
        opened.append(len(answers))
        return AsyncMock()

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", look_up)
    monkeypatch.setattr(balancer, "async_channel", open_channel)
    monkeypatch.setattr(balancer, "LOOKUP_SECONDS", 0)
    replicas = balancer.Balancer(Endpoint("bridge", "localhost:1"))
    while answers:
        await replicas.pick()
        await asyncio.sleep(0)
    await replicas.close()
    assert opened == [6, 3, 0]


async def test_a_replaced_channel_is_closed_once_its_calls_have_ended(serve, connect, monkeypatch):
    replicas, opened = itertools.count(), []

    async def look_up(*_):
        return [(next(replicas),)]

    def open_channel(*arguments):
        opened.append(async_channel(*arguments))
        opened[-1].close = AsyncMock(wraps=opened[-1].close)
        return opened[-1]

    async def has_closed(number):
        await client.ListGateways(LIST)
        return len(opened) > number and opened[number].close.called

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", look_up)
    monkeypatch.setattr(balancer, "async_channel", open_channel)
    monkeypatch.setattr(balancer, "LOOKUP_SECONDS", 0)
    client = connect((await serve()).address)
    stream = client.peers.client(audit, service="bridge").WatchAuditEntries(WATCH)
    await anext(stream)
    await eventually(lambda: has_closed(2))
    assert not opened[0].close.called
    assert [response async for response in stream] == []
    await eventually(lambda: has_closed(0))


@pytest.mark.parametrize("read_only", [True, False])
async def test_only_a_read_is_made_again_when_its_replica_dies(read_only, serve, connect):
    puppets = [await serve(), await serve()]
    client = connect(",".join(puppet.address for puppet in puppets))
    await until_all_were_called(client, puppets)
    for puppet in puppets:
        puppet.go.clear()
    call = asyncio.ensure_future(client.ListGateways(LIST) if read_only else client.AddGateway(ADD))
    (dying,) = await eventually(lambda: [puppet for puppet in puppets if puppet.callers])
    puppets.remove(dying)
    puppets[0].go.set()
    await dying.server.stop(0)
    (outcome,) = await asyncio.gather(call, return_exceptions=True)
    assert isinstance(outcome, gateways.ListGatewaysResponse if read_only else errors.Unavailable)
    assert len(puppets[0].callers) == read_only


async def test_a_list_of_dead_replicas_is_named_in_the_error(connect):
    address = f"127.0.0.1:{free_port()},127.0.0.1:{free_port()}"
    with pytest.raises(errors.Unavailable, match=f"bridge service at {address} is not reachable"):
        await connect(address).ListGateways(LIST)


async def test_the_pumps_channel_goes_to_the_replica_that_is_ready(serve, stack):
    puppet, addresses = await serve(), [f"127.0.0.1:{free_port()}"]
    for ready in (False, True):
        server, health = (
            Server({gateways: puppet} if ready else {}, puppet.peers, ["127.0.0.1:0"]),
            Health(None),
        )
        health.offer(server, [])
        await (health.check() if ready else health.stop())
        addresses += await server.start()
        stack.push_async_callback(server.stop, 0)

    def call():
        with blocking_channel(Endpoint("bridge", ",".join(addresses))) as channel:
            listing = channel.unary_unary(f"/{described(gateways).full_name}/ListGateways")
            listing(b"", metadata=bearer(ROOT_TOKEN))

    for _ in range(8):
        await asyncio.to_thread(call)
    assert len(puppet.callers) == 8


@pytest.mark.parametrize(
    "address",
    ["host", ":1", "h:", "h:65536", "h:-1", "h:²", "::1:80", "http://h:1", "a b:1", "a:1,"],
)
def test_a_bad_address_is_refused(address):
    with pytest.raises(errors.InvalidArgument, match="HOST:PORT"):
        Endpoint("bridge", address).replicas()


def test_any_address_is_refused_or_read_back_unchanged():
    rng, accepted = random.Random(6), 0
    for _ in range(5000):
        address = "".join(
            rng.choices(["a", "1", "80", ":", ":7", ".", "[", "]", ",", " ", "é"], k=4)
        )
        try:
            replicas = Endpoint("bridge", address).replicas()
        except errors.InvalidArgument:
            continue
        accepted += 1
        assert replicas == [part.strip() for part in address.split(",")]
    assert accepted > 50
