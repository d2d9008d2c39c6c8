import asyncio
import json

import pytest

from clawspan.v1.session_pb2 import Open
from clawspan_common.mcp import revisions
from clawspan_common.mcp.outlet import Outlet
from clawspan_common.mcp.session import Link, Session
from clawspan_common.rpc.access import LOCAL


class Plain(Session):
    def capabilities(self):
        return {"tools": {}}

    async def answer(self, request):
        if request.message.method == "hang":
            await asyncio.Future()
        return {"tools": [1 / (request.message.method != "crash")]}


def plain(state=b""):
    return Plain(Link(Open(state=state), LOCAL, Outlet()))


async def exchange(session, method, request_id=1, **params):
    frame = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
    await session.receive(json.dumps(frame).encode(), 1)
    while not (batch := await session.outlet.take()).frames:
        pass
    return json.loads(batch.frames)


def envelope(revision="2026-07-28"):
    return {"_meta": {revisions.VERSION_KEY: revision, revisions.CAPABILITIES_KEY: {}}}


@pytest.mark.parametrize(("asked", "agreed"), [("2024-11-05",) * 2, ("1999-01-01", "2025-11-25")])
async def test_the_handshake_agrees_on_a_revision_that_a_new_stream_goes_on_with(asked, agreed):
    session = plain()
    assert "error" in await exchange(session, "tools/list")
    assert (await exchange(session, "initialize", protocolVersion=asked))["result"][
        "protocolVersion"
    ] == agreed
    session.checkpoint()
    resumed = plain((await session.outlet.take()).response.state)
    assert (await exchange(resumed, "tools/list"))["result"] == {"tools": [1]}


async def test_the_stateless_era_needs_its_envelope_and_stamps_its_results():
    session = plain()
    assert (await exchange(session, "tools/list", 1, **envelope("2030-01-01")))["error"][
        "code"
    ] == -32022
    result = (await exchange(session, "tools/list", 2, **envelope()))["result"]
    assert (result["resultType"], result["cacheScope"]) == ("complete", "private")
    assert (await exchange(session, "initialize", 3, protocolVersion="2025-11-25"))["error"][
        "code"
    ] == -32022


async def test_an_id_is_free_again_as_soon_as_it_is_answered_and_no_sooner():
    session = plain()
    await exchange(session, "initialize", protocolVersion="2025-11-25")
    assert "result" in await exchange(session, "ping")
    await session.receive(b'{"jsonrpc":"2.0","id":1,"method":"hang"}', 2)
    assert (await exchange(session, "ping"))["error"]["code"] == -32600
    await session.close()


async def test_a_fault_of_ours_is_an_error_without_details():
    session = plain()
    await exchange(session, "initialize", protocolVersion="2025-11-25")
    error = (await exchange(session, "crash", 2))["error"]
    assert (error["code"], "division" in error["message"]) == (-32603, False)
