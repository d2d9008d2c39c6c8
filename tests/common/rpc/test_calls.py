import asyncio
import tempfile

import grpc
import pytest
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status

from clawspan.v1 import bridge_gateways_pb2 as gateways
from clawspan.v1 import bridge_gateways_pb2_grpc, session_pb2
from clawspan.v1 import registry_audit_pb2 as audit
from clawspan_common import errors
from clawspan_common.rpc import calls
from clawspan_common.rpc.access import LOCAL
from clawspan_common.rpc.channel import bearer
from clawspan_common.rpc.service import described
from tests.common.rpc.conftest import ADD, LIST, WATCH
from tests.support.machine import ROOT_TOKEN
from tests.support.waiting import eventually

StockStub = getattr(bridge_gateways_pb2_grpc, f"{described(gateways).name}Stub")


@pytest.mark.parametrize("kind", [errors.ClawspanError, *errors.BY_STATUS.values()])
async def test_an_error_comes_back_as_the_same_class_with_its_reason_and_details(
    kind, serve, connect
):
    puppet = await serve()
    puppet.error = kind("Größe 100% falsch.\nTry 🦀.", reason="WHY", field="a\nb")
    with pytest.raises(errors.ClawspanError) as raised:
        await connect(puppet.address).AddGateway(ADD)
    assert type(raised.value) is kind
    assert vars(raised.value) == vars(puppet.error)


async def test_a_stock_stub_sees_the_status_and_an_error_info(serve):
    puppet = await serve()
    puppet.error = errors.NotFound("No such Gateway.", reason="NO_GATEWAY", name="eu")
    async with grpc.aio.insecure_channel(puppet.address) as channel:
        with pytest.raises(grpc.aio.AioRpcError) as raised:
            await StockStub(channel).ListGateways(LIST, metadata=bearer(ROOT_TOKEN))
    assert (raised.value.code(), raised.value.details()) == (
        grpc.StatusCode.NOT_FOUND,
        "No such Gateway.",
    )
    info = ErrorInfo()
    assert rpc_status.from_call(raised.value).details[0].Unpack(info)
    assert (info.domain, info.reason, dict(info.metadata)) == (
        "clawspan",
        "NO_GATEWAY",
        {"name": "eu"},
    )


async def test_a_huge_error_is_cut_but_keeps_its_class_and_whole_details(serve, connect):
    puppet = await serve()
    puppet.error = errors.InvalidArgument("é" * 50_000, huge="x" * 50_000, issues="y" * 1000)
    for _ in range(10):  # Between its soft and its hard limit, gRPC refuses at random.
        with pytest.raises(errors.InvalidArgument, match=r"é…$") as raised:
            await connect(puppet.address).AddGateway(ADD)
        assert raised.value.details == {"issues": "y" * 1000}


async def test_an_unexpected_exception_is_logged_and_not_shown(serve, connect, caplog):
    puppet = await serve()
    puppet.error = KeyError("hunter2")
    with pytest.raises(errors.ClawspanError, match="failed inside the service") as raised:
        await connect(puppet.address).ListGateways(LIST)
    assert "hunter2" not in raised.value.message
    assert "hunter2" in caplog.text


async def test_an_error_in_mid_stream_follows_what_was_sent(serve, connect):
    puppet = await serve()
    puppet.error = errors.DataLoss("Gone.")
    stream = connect(puppet.address, audit).WatchAuditEntries(WATCH)
    assert await anext(stream) == audit.WatchAuditEntriesResponse()
    with pytest.raises(errors.DataLoss, match="Gone"):
        await anext(stream)


@pytest.mark.parametrize("token", ["", "wrong"])
async def test_tcp_needs_a_token_even_on_loopback(token, serve, connect):
    puppet = await serve()
    with pytest.raises(errors.Unauthenticated):
        await connect(puppet.address, token=token).ListGateways(LIST)
    assert not puppet.callers


async def test_a_token_that_cannot_be_a_header_is_refused_without_being_shown(connect):
    with pytest.raises(errors.InvalidArgument, match="one line of ASCII") as raised:
        connect("127.0.0.1:1", token="two\nlines")
    assert "lines" not in raised.value.message


async def test_a_missing_or_undeclared_scope_is_denied(serve, connect):
    puppet = await serve()
    with pytest.raises(errors.PermissionDenied, match="scope admin"):
        await connect(puppet.address, token="reader").AddGateway(ADD)
    with pytest.raises(errors.PermissionDenied, match="declares no scope"):
        await connect(puppet.address).RemoveGateway(gateways.RemoveGatewayRequest())


async def test_only_callers_on_the_unix_socket_are_local(serve, connect, stack):
    own = await serve(f"unix:{stack.enter_context(tempfile.TemporaryDirectory())}/s")
    await connect(own.address, token="").ListGateways(LIST)
    await connect(own.address, token="reader").ListGateways(LIST)
    assert own.callers[0] == LOCAL
    assert (own.callers[1].name, own.callers[1].local) == ("reader", True)
    tcp = await serve()
    await connect(tcp.address).ListGateways(LIST)
    assert not tcp.callers[0].local


@pytest.mark.parametrize("remote", [True, False])
async def test_a_deadline_ends_a_call(remote, serve, connect):
    puppet = await serve()
    puppet.go.clear()
    client = connect(puppet.address) if remote else puppet.peers.client(gateways)
    with pytest.raises(errors.DeadlineExceeded, match="in time"):
        await client.ListGateways(LIST, timeout=0.05)


@pytest.mark.parametrize("remote", [True, False])
async def test_revoking_ends_an_idle_stream_and_an_outage_does_not(
    remote, serve, connect, monkeypatch
):
    monkeypatch.setattr(calls, "RECHECK_SECONDS", 0.01)
    puppet = await serve()
    puppet.go.clear()
    far, near = connect(puppet.address, audit, "reader"), puppet.peers.client(audit, token="reader")
    stream = (far if remote else near).WatchAuditEntries(WATCH)
    await anext(stream)
    waiting = asyncio.ensure_future(anext(stream))
    puppet.tokens.outage, puppet.tokens.asked = errors.Unavailable("Away."), 0
    await eventually(lambda: puppet.tokens.asked > 3)
    assert not waiting.done()
    puppet.tokens.outage = None
    del puppet.tokens.known["reader"]
    with pytest.raises(errors.Unauthenticated):
        await waiting


async def test_a_drain_cuts_waiting_reads_and_lets_changes_finish(serve, connect):
    puppet = await serve()
    puppet.go.clear()
    stream = connect(puppet.address, audit).WatchAuditEntries(WATCH)
    await anext(stream)
    change = asyncio.ensure_future(connect(puppet.address).AddGateway(ADD))
    await eventually(lambda: len(puppet.callers) == 2)
    stopping = asyncio.ensure_future(puppet.server.stop(60))
    with pytest.raises(errors.Unavailable) as raised:
        await anext(stream)
    assert raised.value.reason == "DRAINING"
    puppet.go.set()
    assert await change == gateways.AddGatewayResponse()
    await stopping


async def test_only_an_answered_change_counts_as_one(serve, connect):
    puppet = await serve()
    client = connect(puppet.address)
    await client.ListGateways(LIST)
    puppet.error = errors.AlreadyExists("No.")
    with pytest.raises(errors.AlreadyExists):
        await client.AddGateway(ADD)
    assert client.peers.changed() == []
    puppet.error = None
    await client.AddGateway(ADD)
    assert [endpoint.address for endpoint in client.peers.changed()] == [puppet.address]


async def test_a_refused_two_way_stream_reports_the_refusal_and_not_its_failed_write(
    serve, connect
):
    async def requests():
        yield session_pb2.AttachRequest()
        await asyncio.Future()

    client = connect((await serve()).address, session_pb2, token="wrong")
    for _ in range(300):
        with pytest.raises(errors.Unauthenticated):
            await anext(client.Attach(requests()))
