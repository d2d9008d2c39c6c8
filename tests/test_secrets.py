"""Plants known secrets, drives the whole product to success and failure, and looks for them."""

import base64
import json
import sys
from contextlib import ExitStack
from urllib.parse import quote

import httpx
import pytest
import redis

from clawspan_cli.simulated.driver import OWNER_CHAT, SimulatedGateway
from tests.support.machine import ROOT_TOKEN
from tests.support.mcp_client import StdioClient
from tests.support.oidc_mock import MockProvider
from tests.support.oidc_site import CLIENT_ID, CLIENT_SECRET, authorization_url, reply
from tests.support.ports import free_port
from tests.support.sentinel import RedisNode
from tests.support.upstream import entry
from tests.support.upstream_http import HttpUpstream
from tests.support.waiting import until
from tests.support.web import HttpMcp, Visitor

#: They have the shape of no known token, so only knowing them can hide them.
KINDS = "gateway refused named variable env header argument query password redis key"
PLANTED = {kind: f"planted{kind}0123456789abcdefghijklmnop" for kind in KINDS.split()}
#: Refuses its handshake or a call, quoting what it was given.
TELLTALE = """
import json, os, sys
told = " ".join([os.environ["PLAIN"], os.environ["API_KEY"], os.environ["OTHER"], sys.argv[-1]])
print(told, flush=True), print(told, file=sys.stderr, flush=True)
if sys.argv[1] == "exit": sys.exit(1)
for message in filter(lambda m: "id" in m, map(json.loads, sys.stdin)):
    body = {"result": {"tools": [{"name": "echo"}], "protocolVersion": "2025-11-25"}}
    if message["method"] == sys.argv[1]: body = {"error": {"code": 1, "message": told}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | body), flush=True)
"""


class Tour:
    def __init__(self, machine, stack):
        self.machine, self.stack = machine, stack
        self.secrets = PLANTED | {"root": ROOT_TOKEN, "client": CLIENT_SECRET}
        #: Everything that was shown, and everything that is stored, by where it was found.
        self.seen = []
        self.stderr = stack.enter_context((machine.root / "stderr").open("wb"))
        self.redis = self.web = self.metrics = None
        machine.env["MY_TOKEN"] = PLANTED["variable"]

    def deploy(self):
        node = self.stack.enter_context(RedisNode(self.machine.root))
        node.ask("CONFIG", "SET", "requirepass", PLANTED["redis"])
        url = f"redis://:{PLANTED['redis']}@127.0.0.1:{node.port}"
        self.redis = self.stack.enter_context(redis.Redis.from_url(url))
        env = {"CLAWSPAN_REDIS_URL": url, "CLAWSPAN_SECRET_KEY": PLANTED["key"]}
        env |= {"CLAWSPAN_ALLOW_STDIO": "true", "CLAWSPAN_EXPAND_VARS": "MY_TOKEN"}
        listen = ("--metrics-listen", "127.0.0.1:0")
        served = self.machine.serve("all", *listen, env=env, stderr=self.stderr)
        self.web, self.metrics = (served.stdout.readline().decode().split()[-1] for _ in "ab")
        for wrong in (url.replace("//:", "//nobody:"), url.replace(str(node.port), "port")):
            self.fail("secret", "list", env={"CLAWSPAN_REDIS_URL": wrong})
        self.machine.env |= {"CLAWSPAN_REMOTE": served.address, "CLAWSPAN_TOKEN": ROOT_TOKEN}

    def run(self, *arguments, **options):
        done = self.machine.run(*arguments, **options)
        self.seen.append((f"`{' '.join(arguments[:2])}`", (done.stdout + done.stderr).encode()))
        return done

    def fail(self, *arguments, **options):
        assert self.run(*arguments, check=False, **options).returncode == 1

    def attach(self, *arguments, **options):
        client = StdioClient(self.machine.spawn(*arguments, "-v", stderr=self.stderr, **options))
        self.note(arguments[0], client.initialize())
        return client

    def note(self, where, value):
        self.seen.append((where, json.dumps(value).encode()))

    def leaks(self):
        files = [path for path in self.machine.state.rglob("*") if path.is_file()]
        found = [(path.name, path.read_bytes()) for path in (*files, self.machine.root / "stderr")]
        return {
            (kind, where)
            for where, data in (*self.seen, *found, *self._in_redis())
            for kind, secret in self.secrets.items()
            if any(form in data for form in _forms(secret))
        }

    def _in_redis(self):
        readers = {b"string": ["GET"], b"hash": ["HGETALL"], b"stream": ["XRANGE", "-", "+"]}
        readers |= {b"zset": ["ZRANGE", 0, -1], b"set": ["SMEMBERS"], b"list": ["LRANGE", 0, -1]}
        for key in self.redis.keys() if self.redis else ():
            command, *words = readers.get(self.redis.type(key), ["GET"])
            value = self.redis.execute_command(command, key, *words)
            for field, part in value.items() if isinstance(value, dict) else [(b"", value)]:
                yield f"Redis {key} {field}", repr((key, field, part)).encode()


def _forms(secret):
    """As it is, in a URL, and in Base64 at each alignment."""
    data = secret.encode()
    return [data, quote(secret).encode(), *(base64.b64encode(data[n:])[:-4] for n in range(3))]


def use_logins(tour, provider):
    tour.run("set", "docs", json.dumps(provider.entry()))
    given = ("--client-id", CLIENT_ID, "--client-secret-file", "client-secret")
    (tour.machine.root / "client-secret").write_text(CLIENT_SECRET)
    url = authorization_url(tour.run("login", "docs", *given).stdout)
    tour.run("login", "docs", "--code", provider.approve(url))
    provider.drop_access_tokens()
    tour.run("call", "docs", "whoami")
    tour.fail("call", "docs", "write")
    for path, status in (("/mcp", 500), ("/token", 400)):
        provider.drop_access_tokens()
        provider.overrides = {path: lambda r, status=status: _quoting(r, status)}
        tour.fail("call", "docs", "whoami")
    provider.overrides = {}


def _quoting(request, status):
    told = f"{request.headers.get('authorization', '').split()[-1:]} {list(request.form.values())}"
    return reply(status, {"error": "invalid_request", "error_description": told})


def save_servers(tour, web):
    tour.run("secret", "set", "key", input=PLANTED["named"])
    env = {"PLAIN": "${secret:key}", "API_KEY": PLANTED["env"], "OTHER": "${MY_TOKEN}"}
    servers = {"sound": entry(instructions="Keyed by ${secret:key}") | {"env": env}}
    for name, step in (("exits", "exit"), ("greets", "initialize"), ("calls", "tools/call")):
        words = ["-SIc", TELLTALE, step, "--token", PLANTED["argument"]]
        servers[name] = {"command": sys.executable, "args": words, "env": env}
    for name, port in (("refuses", web.server_port), ("absent", free_port())):
        url = f"http://me:{PLANTED['password']}@127.0.0.1:{port}/mcp?api_key={PLANTED['query']}"
        servers[name] = web.entry(url=url, headers={"X-Api-Key": PLANTED["header"]})
    web.refusal = 403, " ".join(PLANTED[kind] for kind in ("password", "query", "header"))
    (tour.machine.root / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    tour.run("import", "servers.json")
    tour.fail("set", "broken", json.dumps(servers["absent"])[:-1])
    tour.fail("add", "new", "--url", servers["refuses"]["url"], "--transport", "streamable-http",
              "--header", f"X-Api-Key={PLANTED['header']}")  # fmt: skip


def use_servers(tour):
    for command in ("list", "show", "status", "doctor", "probe"):
        tour.run(command, check=False)
        tour.run(command, "--json", check=False)
    tour.run("config", "get", "mcp.servers")
    tour.run("export", "claude")
    tour.fail("call", "calls", "echo")
    client = tour.attach("hub")
    tour.note("hub", client.request("tools/list"))
    for name in ("sound", "exits", "greets", "calls", "refuses", "absent"):
        call = client.start("tools/call", {"name": f"{name}__echo"})
        tour.note(f"hub {name}", response := client.response(call))
        assert ("structuredContent" in response.get("result", {})) == (name == "sound")
    child_env = client.data("sound__about")["env"]
    assert (child_env.pop("PLAIN"), child_env.pop("API_KEY"), child_env.pop("OTHER")) == tuple(
        PLANTED[kind] for kind in ("named", "env", "variable")
    )
    tour.note("a child's environment", child_env)
    client.close()


def use_gateways(tour, gateway):
    tour.run("gateway", "add", "home", "--url", gateway.url, "--token", PLANTED["gateway"])
    refused = ("--url", gateway.url, "--token", PLANTED["refused"])
    tour.run("gateway", "add", "other", *refused, check=False)
    client = tour.attach("serve", "--gateway", "home")
    client.data("events_poll")
    gateway.write("hello", session_key=OWNER_CHAT)
    tour.note("serve", client.data("events_wait"))
    tour.note("serve", client.data("messages_send", session_key=OWNER_CHAT, text="hi"))
    client.close()
    tour.note("serve", tour.attach("serve", *refused).error("conversations_list"))
    tour.run("gateway", "list", "--json")
    tour.run("publish", "--dry-run", "--gateway", "home", "--hub", "https://a.example", check=False)


def use_tokens(tour):
    created = tour.machine.json("token", "create", "ci", "--scope", "read,call")
    token = tour.secrets["created"] = created["token"]
    tour.run("token", "list", "--json")
    if tour.web:
        tour.note("HTTP", HttpMcp(tour.web, "/mcp/tools", token).initialize().tools())
        visitor = Visitor(tour.web).sign_in(token=ROOT_TOKEN)
        tour.note("the UI", [visitor.page("/settings/mcp"), list(visitor.http.cookies.values())])
        tour.fail("secret", "unset", "key", env={"CLAWSPAN_TOKEN": token})
    tour.run("token", "revoke", "ci")
    if tour.web:
        tour.fail("list", env={"CLAWSPAN_TOKEN": token})
        tour.note("metrics", httpx.get(f"{tour.metrics}/metrics", trust_env=False).text)


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_no_planted_secret_is_shown_logged_or_stored_in_the_clear(machine, store):
    with ExitStack() as stack:
        tour, provider = Tour(machine, stack), stack.enter_context(MockProvider())
        if store == "redis":
            tour.deploy()
        use_logins(tour, provider)
        save_servers(tour, stack.enter_context(HttpUpstream()))
        use_servers(tour)
        use_gateways(tour, stack.enter_context(SimulatedGateway(token=PLANTED["gateway"])))
        use_tokens(tour)
        tour.run("secret", "list", "--json")
        tour.run("security", "audit", check=False)
        until(lambda: "token.revoke" in tour.run("audit", "--json").stdout)
        tour.secrets |= {f"OAuth token {n}": token for n, token in enumerate(provider.issued)}
        assert tour.leaks() == set()
        tour.run("show", "refuses", "--reveal")
        assert ("header", "`show refuses`") in tour.leaks()
