"""A clock that is set back makes later messages look older. None is lost for that."""

import asyncio
import time
from contextlib import aclosing

import pytest

from clawspan.v1 import bridge_pb2 as pb
from clawspan.v1.bridge_gateways_pb2 import GatewayAddress, GatewaySelection
from clawspan_bridge.events import catchup, entry
from clawspan_bridge.gateway import connection
from clawspan_cli.compose import composed
from clawspan_cli.simulated import wire
from tests.support.waiting import GUARD

CLOCKS = {"ours": [connection, entry], "the Gateway's": [wire]}
CLOCKS["both, on one host"] = [*CLOCKS["ours"], wire]


class SetBack:
    """Stands in for the module `time`."""

    monotonic = staticmethod(time.monotonic)

    def time(self):
        return time.time() - 600

    def time_ns(self):
        return time.time_ns() - 600 * 10**9


async def next_texts(stream, count):
    found = []
    while len(found) < count:
        found += [event.message.text for event in (await anext(stream)).events]
    return found


@pytest.mark.parametrize("whose", CLOCKS)
async def test_what_is_written_in_a_break_after_a_clock_was_set_back(whose, quiet, monkeypatch):
    selection = GatewaySelection(address=GatewayAddress(url=quiet.url, token=quiet.token))
    request = pb.WatchEventsRequest(selection=selection)
    more_than_a_page = [f"missed {number}" for number in range(catchup.FIRST_PAGE + 10)]
    async with (
        composed() as context,
        aclosing(context.peers.client(pb).WatchEvents(request)) as stream,
        asyncio.timeout(GUARD),
    ):
        await anext(stream)
        quiet.write("before")
        assert await next_texts(stream, 1) == ["before"]
        quiet.stop(kill=True)
        for module in CLOCKS[whose]:
            monkeypatch.setattr(module, "time", SetBack())
        quiet.write(*more_than_a_page)
        quiet.write("in a new session", session_key="agent:main:new")
        quiet.start()
        missed = await next_texts(stream, len(more_than_a_page) + 1)
        assert sorted(missed) == sorted([*more_than_a_page, "in a new session"])
