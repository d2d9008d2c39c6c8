"""Replicas behind one DNS name, as the chart's headless Services have them."""

import json
import re

from tests.support.containers import Container, Network
from tests.support.machine import ROOT_TOKEN
from tests.support.waiting import until
from tests.support.web import OPENING

ENV = {"HOME": "/tmp", "CLAWSPAN_MESH_TLS": "true"}
ENV |= dict.fromkeys(("CLAWSPAN_ROOT_TOKEN", "CLAWSPAN_TOKEN"), ROOT_TOKEN)


def start(network, service, **env):
    command = ["clawspan", "run", service, "--listen", "0.0.0.0:7700"]
    home = {"/tmp": (network.folder(), True)}
    pod = network.create(Container(service, command, env=ENV | env, mounts=home))
    pod.start()
    until(lambda: "is listening" in pod.log.read_text(), 90)
    return pod


def post(web, method, params, session=""):
    """The status and the headers of the response."""
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    headers = (f"Authorization: Bearer {ROOT_TOKEN}", "Accept: */*", f"Mcp-Session-Id: {session}")
    options = ["-si", "--json", message, *(f"-H{header}" for header in headers)]
    return web.run("curl", *options, "http://127.0.0.1:7700/mcp/tools").stdout


def new_session(web):
    return re.search(r"mcp-session-id: (\S+)", post(web, "initialize", OPENING))[1]


def test_an_old_web_replica_finds_a_session_on_a_registry_that_came_later(tmp_path):
    with Network(tmp_path) as network:
        start(network, "registry")
        old = start(network, "web", CLAWSPAN_REGISTRY="registry:7700")
        first_replica = new_session(old).partition(".")[0]
        start(network, "registry")
        new = start(network, "web", CLAWSPAN_REGISTRY="registry:7700")
        session = until(lambda: not (s := new_session(new)).startswith(first_replica) and s)
        until(lambda: post(old, "ping", {}, session).startswith("HTTP/1.1 200"))
