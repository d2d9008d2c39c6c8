"""A servicer of our own behind real contracts, so that only the plumbing is under test."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from clawspan.v1 import bridge_gateways_pb2 as gateways
from clawspan.v1 import registry_audit_pb2 as audit
from clawspan.v1 import session_pb2
from clawspan_common.errors import Unauthenticated
from clawspan_common.rpc.access import ROOT, Caller, Scope, requires
from clawspan_common.rpc.endpoints import Endpoint
from clawspan_common.rpc.peers import Peers
from clawspan_common.rpc.server import Server
from clawspan_common.rpc.service import Service
from tests.support.machine import ROOT_TOKEN

LIST, ADD = gateways.ListGatewaysRequest(), gateways.AddGatewayRequest()
WATCH = audit.WatchAuditEntriesRequest()


class Tokens:
    def __init__(self):
        self.known = {ROOT_TOKEN: ROOT, "reader": Caller("reader", frozenset({Scope.READ}))}
        self.outage, self.asked = None, 0

    async def identify(self, token):
        self.asked += 1
        if self.outage:
            raise self.outage
        if token not in self.known:
            raise Unauthenticated("No such token.")
        return self.known[token]

    async def close(self):
        pass


class Puppet(Service):
    """Records its callers, waits until `go` is set, and raises `error` if there is one."""

    def __init__(self):
        self.callers, self.error, self.go = [], None, asyncio.Event()
        self.go.set()

    def servicer(self, contract):
        return self

    async def _act(self, caller):
        self.callers.append(caller)
        await self.go.wait()
        if self.error:
            raise self.error

    @requires(Scope.READ)
    async def ListGateways(self, request, caller):
        await self._act(caller)
        return gateways.ListGatewaysResponse()

    @requires(Scope.ADMIN)
    async def AddGateway(self, request, caller):
        await self._act(caller)
        return gateways.AddGatewayResponse()

    @requires(Scope.READ)
    async def WatchAuditEntries(self, request, caller):
        yield audit.WatchAuditEntriesResponse()
        await self._act(caller)

    def __getattr__(self, name):
        async def undeclared(request, caller):
            raise AssertionError("a method without a scope was called")

        return undeclared


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack, monkeypatch):
    """Starts a `Puppet`, which gains `address`, `server` and `tokens`."""
    monkeypatch.setenv("CLAWSPAN_ROOT_TOKEN", ROOT_TOKEN)

    async def serve(address="127.0.0.1:0"):
        puppet = Puppet()
        puppet.peers = Peers(lambda _: puppet)
        puppet.tokens = puppet.peers.authenticator = Tokens()
        puppet.server = Server(
            dict.fromkeys((gateways, audit, session_pb2), puppet), puppet.peers, [address]
        )
        stack.push_async_callback(puppet.peers.close)
        stack.push_async_callback(puppet.server.stop, 0)
        (puppet.address,) = await puppet.server.start()
        return puppet

    return serve


@pytest.fixture
def connect(stack):
    def connect(address, contract=gateways, token=ROOT_TOKEN):
        peers = Peers(lambda service: Endpoint(service, address, token))
        stack.push_async_callback(peers.close)
        client = peers.client(contract)
        client.peers = peers
        return client

    return connect
