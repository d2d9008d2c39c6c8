"""The web service as its users meet it: `clawspan ui`, a page's requests, and MCP over HTTP."""

import html
import itertools
import json
import re
from contextlib import contextmanager

import httpx

from tests.support.mcp_client import StdioClient
from tests.support.ports import free_port
from tests.support.waiting import GUARD, until

STATELESS = "2026-07-28"
OPENING = {"protocolVersion": "2025-11-25", "clientInfo": {"name": "test", "version": "1"}}


class Ui:
    """A running `clawspan ui`, which ends with its machine."""

    def __init__(self, machine, env=None):
        self.machine = machine
        self.process = machine.spawn("ui", "--no-open", "--port", free_port(), env=env)
        self.process.stdout.readline()
        self.url = self._read_link().partition("/signin")[0]

    def _read_link(self):
        return self.process.stdout.readline().decode().split()[-1]

    def link(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        return self._read_link()

    def owner(self):
        return Visitor(self.url).sign_in(code=self.link().partition("#")[2])


def create_token(machine, name, scopes, *options, env=None):
    return machine.json("token", "create", name, "--scope", scopes, *options, env=env)["token"]


def http_client(url, **headers):
    return httpx.Client(base_url=url, headers=headers, trust_env=False, verify=False, timeout=GUARD)


class Visitor:
    """Makes the requests that a page's script does."""

    def __init__(self, url):
        self.http = http_client(url)

    def sign_in(self, **credentials):
        self.http.headers["x-clawspan-proof"] = self.act("/signin", **credentials)["proof"]
        return self

    def page(self, path, **query):
        response = self.http.get(path, params=query or None)
        assert response.status_code == 200, response.text
        return response.text

    def post(self, path, /, **fields):
        return self.http.post(path, json=fields)

    def act(self, path, /, **fields):
        response = self.post(path, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    def editor(self):
        """The editor's text and revision."""
        page = self.page("/settings/mcp")
        text = re.search(r'<textarea id="section".*?>(.*?)</textarea>', page, re.DOTALL)[1]
        return html.unescape(text), re.search(r'name="revision" value="(.*?)"', page)[1]

    def save(self, section):
        return self.act("/settings/mcp/save", text=json.dumps(section), revision=self.editor()[1])

    def open_view(self, server, tool):
        reply = self.act("/settings/mcp/tools/call", server=server, tool=tool, arguments="")
        return re.search(r'data-view="(.*?)"', "".join(reply["swap"].values()))[1]


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def events_of(response):
    """The JSON of each server-sent event, as it arrives."""
    for line in response.iter_lines():
        assert not line.startswith(":"), "nothing came for so long that a keep-alive did"
        if line.startswith("data:"):
            yield json.loads(line[5:])


def messages_of(response):
    if response.headers.get("content-type") == "text/event-stream":
        return list(events_of(response))
    return [response.json()]


class HttpMcp:
    """A bare MCP client. Given several URLs, it sends each request to the next."""

    def __init__(self, urls, path, token):
        self._urls = itertools.cycle([urls] if isinstance(urls, str) else urls)
        self._ids = itertools.count(1)
        self.path = path
        accept = "application/json, text/event-stream"
        self.http = http_client("", authorization=f"Bearer {token}", accept=accept)

    @property
    def url(self):
        return next(self._urls) + self.path

    def message(self, method, params=None):
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params or {}}

    def post(self, message, **headers):
        return self.http.post(self.url, json={"jsonrpc": "2.0"} | message, headers=headers)

    def stream(self, message=None, **headers):
        return self.http.stream(
            "POST" if message else "GET", self.url, json=message, headers=headers
        )

    def initialize(self, **capabilities):
        response = self.post(self.message("initialize", OPENING | {"capabilities": capabilities}))
        assert response.status_code == 200, response.text
        self.http.headers["mcp-session-id"] = response.headers["mcp-session-id"]
        assert self.post({"method": "notifications/initialized"}).status_code == 202
        return self

    def request(self, method, params=None):
        answer = messages_of(self.post(self.message(method, params)))[-1]
        assert "result" in answer, answer
        return answer["result"]

    def calling(self, tool, /, **arguments):
        return self.message("tools/call", {"name": tool, "arguments": arguments})

    def data(self, tool, /, **arguments):
        result = self.request("tools/call", {"name": tool, "arguments": arguments})
        assert not result.get("isError"), result
        return result["structuredContent"]

    def tools(self):
        return [tool["name"] for tool in self.request("tools/list")["tools"]]


def stateless(message):
    """The message as the era without a handshake sends it, and the headers that go with it."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    headers = {"mcp-protocol-version": STATELESS, "mcp-method": message["method"]}
    if "name" in message["params"]:
        headers["mcp-name"] = message["params"]["name"]
    return message | {"params": message["params"] | {"_meta": meta}}, headers


@contextmanager
def ticket_for(machine, gateway, tool):
    """The ticket of the "Open App" action that a reply gains after `tool`, in a live session."""
    env = {"CLAWSPAN_PUBLIC_URL": "https://claws.example"}
    client = StdioClient(machine.spawn("hub", "--with-channels", env=env))
    client.initialize()
    chat = gateway.inject("hello")["session_key"]
    until(lambda: not client.call("conversation_get", session_key=chat).get("isError"), 60)
    client.call(tool)
    earlier = len(gateway.outbox())
    client.data("messages_send", session_key=chat, text="Here it is.")
    sent = gateway.wait_outbox("sendMessage", contains="/apps/open#", after=earlier)
    yield re.search(r"https://claws\.example/apps/open#([\w.]+)", str(sent["params"]))[1]
    client.close()
