"""Prints events as they come, and carries on from its cursor after a break."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from clawspan.v1 import bridge_pb2 as pb
from clawspan_cli import oneshot, output
from clawspan_cli.chat import calling, showing
from clawspan_cli.invocation import warn
from clawspan_common.errors import Unavailable
from clawspan_common.rpc.peers import Peers

if TYPE_CHECKING:
    from clawspan.v1.bridge_pb2_grpc import BridgeServiceAsyncStub

RETRY_SECONDS = 1.0


class Tail:
    def __init__(
        self, request: pb.WatchEventsRequest, gateways: list[str] | None, as_json: bool
    ) -> None:
        self._request, self._gateways, self._as_json = request, gateways, as_json
        self._began = self._connected = False
        self._outages: list[pb.Outage] = []

    def run(self) -> None:
        while True:
            try:
                oneshot.run(self._watch)
            except Unavailable as error:
                if not self._began:
                    raise
                if self._connected:
                    warn(f"{error.message} Reconnecting.")
            self._connected = False
            time.sleep(RETRY_SECONDS)

    async def _watch(self, peers: Peers) -> None:
        stub: BridgeServiceAsyncStub = peers.client(pb)
        self._request.selection.CopyFrom(calling.selection(peers, self._gateways))
        async for batch in stub.WatchEvents(self._request):
            if not self._connected:
                warn("Waiting for events. Ctrl-C ends this.")
            self._began = self._connected = True
            self._show(batch)
            self._request.after_cursor = batch.next_cursor

    def _show(self, batch: pb.WatchEventsResponse) -> None:
        showing.report_outages(o for o in batch.unavailable if o not in self._outages)
        self._outages = list(batch.unavailable)
        if batch.HasField("gap"):
            warn(" ".join(["Some events are missing here.", *batch.gap.causes]))
            if self._as_json:
                output.print_json_line({"type": "gap", **showing.document(batch.gap)})
        for event in batch.events:
            if self._as_json:
                output.print_json_line(showing.document(event))
            else:
                print(showing.event_text(event), flush=True)
