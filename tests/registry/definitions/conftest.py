import json
from pathlib import Path

import pytest

from clawspan.v1 import registry_pb2 as pb
from clawspan.v1.origin_pb2 import Origin
from clawspan_cli.compose import composed
from clawspan_common.rpc.access import LOCAL


class Registry:
    """The servicer, called as `caller` from a folder with a home of its own."""

    def __init__(self, context, folder: Path):
        self.context, self.caller = context, LOCAL
        self.path = folder / ".openclaw" / "openclaw.json"
        self.path.parent.mkdir()
        self.origin = Origin(cwd=str(folder), env={"HOME": str(folder), "PATH": "/usr/bin:/bin"})
        self.servicer = context.peers.place("registry").servicer(pb)

    async def call(self, rpc, **fields):
        request = getattr(pb, f"{rpc}Request")(origin=self.origin, **fields)
        return await getattr(self.servicer, rpc)(request, self.caller)

    async def set(self, name, **entry):
        return await self.call("SetServer", name=name, entry_json=json.dumps(entry))

    async def servers(self, reveal=True):
        return json.loads((await self.call("ListServers", reveal=reveal)).servers_json)

    async def findings(self, name):
        (server,) = (await self.call("CheckServers", name=name)).servers
        return [finding.code for finding in server.findings]


@pytest.fixture
async def on_file(tmp_path):
    async with composed() as context:
        yield Registry(context, tmp_path)


@pytest.fixture
async def registry(tmp_path, store_env, monkeypatch):
    """Repeats a test on the config file and on Redis."""
    for name, value in store_env.items():
        monkeypatch.setenv(name, value)
    async with composed() as context:
        yield Registry(context, tmp_path)
