"""The conformance suite's server scenarios, which start no listener, directly and through us."""

import asyncio
import json
import re
import sys
from contextlib import asynccontextmanager, suppress

import pytest

from tests.support import conformance_upstream
from tests.support.peers import peer
from tests.support.upstream_http import HttpUpstream
from tests.support.web import Ui, create_token

REQUEST_LINE = re.compile(rb"(?m)^[A-Z]+ /\S* HTTP/1\.1\r\n")


@asynccontextmanager
async def adding_token(url, token):
    """The suite cannot send a header, so a relay on loopback adds it. Yields the relay's URL."""
    header = f"authorization: Bearer {token}\r\n".encode()

    async def copy(source, sink, change):
        with suppress(OSError):
            while data := await source.read(1 << 16):
                sink.write(change(data))
        sink.close()

    async def relay(reader, writer):
        answers, requests = await asyncio.open_connection("127.0.0.1", url.rpartition(":")[2])
        await asyncio.gather(
            copy(reader, requests, lambda data: REQUEST_LINE.sub(lambda m: m[0] + header, data)),
            copy(answers, writer, bytes),
        )

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def failures(url, folder):
    """Each scenario's name, with the messages of its checks that failed."""
    command = [peer("conformance"), "server", "--url", url, "--suite", "all", "-o", folder]
    await (await asyncio.create_subprocess_exec(*command)).wait()
    return {
        re.fullmatch(r"server-(.*)-\d{4}-\d\d-.*", path.parent.name)[1]: [
            check.get("errorMessage", check["id"])
            for check in json.loads(path.read_text())
            if check["status"] == "FAILURE"
        ]
        for path in folder.glob("*/checks.json")
    }


@pytest.fixture
def http_upstream():
    with HttpUpstream("events") as server:
        server.upstream = conformance_upstream.ConformingUpstream()
        yield server


async def test_whatever_an_upstream_passes_directly_passes_through_the_hub(
    machine, http_upstream, tmp_path
):
    program = {"command": sys.executable, "args": ["-S", conformance_upstream.__file__]}
    machine.write_config({"mcp": {"servers": {"stdio": program, "http": http_upstream.entry()}}})
    direct = await failures(http_upstream.entry()["url"], tmp_path / "direct")
    assert len(direct) == 32
    assert [name for name, failed in direct.items() if failed] == ["dns-rebinding-protection"]
    async with adding_token(Ui(machine).url, create_token(machine, "suite", "call")) as url:
        for server in ("stdio", "http"):
            through = await failures(f"{url}/mcp/tools/{server}", tmp_path / server)
            assert through == {name: [] for name in direct}
