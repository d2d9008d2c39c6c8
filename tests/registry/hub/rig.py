"""The registry in this process, a config file for it, and MCP clients of its hub."""

import asyncio
import itertools
import json
import os
import uuid

import psutil

from clawspan.v1 import session_pb2
from clawspan.v1.origin_pb2 import Origin
from clawspan.v1.registry_session_pb2 import HubSession
from clawspan_common.mcp import revisions
from clawspan_common.mcp.outlet import Outlet
from clawspan_common.mcp.session import Link
from clawspan_common.rpc.access import LOCAL
from clawspan_registry.definitions.store import open_definitions
from clawspan_registry.upstream.probe import probe
from tests.support.waiting import GUARD, eventually


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Rig:
    def __init__(self, context, folder):
        self.context, self.folder = context, folder
        self.config_path = folder / "openclaw.json"
        self.env = {
            "HOME": str(folder),
            "PATH": os.environ["PATH"],
            "OPENCLAW_CONFIG_PATH": str(self.config_path),
        }
        self._clients = []

    def save(self, servers, mcp=None, **sections):
        draft = self.folder / "draft"
        draft.write_text(json.dumps({"mcp": {"servers": servers, **(mcp or {})}, **sections}))
        draft.replace(self.config_path)

    def origin(self, cwd=None, **env):
        return Origin(cwd=str(cwd or self.folder), env=self.env | env)

    def servicer(self, contract):
        return self.context.peers.servicer(self.context.peers.place("registry"), contract)

    async def probe(self, entry, **env):
        self.save({"s": entry})
        snapshot = await open_definitions(self.context, self.origin(**env), LOCAL).load()
        return await probe(snapshot.servers["s"], snapshot, self.context, LOCAL)

    async def connect(self, able=None, *, stateless=False, caller=LOCAL, state=b"", **options):
        opening = session_pb2.Open(session_id=uuid.uuid4().hex, state=state)
        opening.options.Pack(HubSession(**{"origin": self.origin()} | options))
        session = await self.servicer(session_pb2).open(Link(opening, caller, Outlet()))
        client = Client(session, able or {}, stateless)
        self._clients.append(client)
        if not stateless and not state:
            params = {"protocolVersion": "2025-11-25", "capabilities": able or {}}
            params["clientInfo"] = {"name": "tester", "version": "1"}
            client.introduction = await client.request("initialize", params)
            await client.send({"method": "notifications/initialized"})
        return client

    async def aclose(self):
        for client in self._clients:
            await client.close()


class Client:
    def __init__(self, session, able, stateless):
        self.session = session
        self.heard, self.notices, self.state = [], [], b""
        self._envelope = {revisions.VERSION_KEY: "2026-07-28", revisions.CAPABILITIES_KEY: able}
        self._stateless = stateless
        self._numbers, self._answers = itertools.count(1), {}
        self.read_again()

    def stop_reading(self):
        self._reader.cancel()

    def read_again(self):
        self._reader = asyncio.create_task(self._read())

    async def _read(self):
        while batch := await self.session.outlet.take():
            self.notices += batch.response.notices
            self.state = batch.response.state or self.state
            for message in map(json.loads, batch.frames.splitlines()):
                if "method" in message:
                    self.heard.append(message)
                else:
                    self._answers[message["id"]].set_result(message)

    async def send(self, message, repeated=False):
        frame = json.dumps({"jsonrpc": "2.0"} | message).encode()
        await self.session.receive(frame, next(self._numbers), repeated=repeated)

    async def start(self, method, params=None, repeated=False):
        """Send a request and return its id, for `response`."""
        request_id, params = next(self._numbers), params or {}
        if self._stateless:
            params = params | {"_meta": self._envelope | params.get("_meta", {})}
        self._answers[request_id] = asyncio.Future()
        await self.send({"id": request_id, "method": method, "params": params}, repeated)
        return request_id

    async def start_call(self, tool, /, **arguments):
        return await self.start("tools/call", {"name": tool, "arguments": arguments})

    async def response(self, request_id):
        async with asyncio.timeout(GUARD):
            return await self._answers[request_id]

    async def request(self, method, params=None):
        response = await self.response(await self.start(method, params))
        assert "result" in response, response
        return response["result"]

    async def refusal(self, method, params=None):
        return (await self.response(await self.start(method, params)))["error"]

    async def tools(self):
        return [tool["name"] for tool in (await self.request("tools/list"))["tools"]]

    async def call(self, tool, /, **arguments):
        return await self.request("tools/call", {"name": tool, "arguments": arguments})

    async def data(self, tool, /, **arguments):
        result = await self.call(tool, **arguments)
        assert not result.get("isError"), result
        return result["structuredContent"]

    async def error(self, tool, /, **arguments):
        result = await self.call(tool, **arguments)
        assert result.get("isError"), result
        return result["content"][0]["text"]

    async def pid(self, server):
        return (await self.data(f"{server}__about"))["pid"]

    def received(self, method):
        return [message for message in self.heard if message["method"] == method]

    async def hears(self, method):
        """The first such message, which is then forgotten."""
        message = (await eventually(lambda: self.received(method)))[0]
        self.heard.remove(message)
        return message

    async def close(self):
        self._reader.cancel()
        await self.session.close()
