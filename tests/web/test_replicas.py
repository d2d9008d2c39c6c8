"""Two web replicas in front of two registries, with each request going to the other one."""

import httpx
import psutil
import pytest

from tests.support.machine import ROOT_TOKEN
from tests.support.upstream import entry, logged
from tests.support.waiting import until
from tests.support.web import HttpMcp, Visitor, events_of, messages_of, stateless

WEB_TOKEN = "the-web-services-own-token-0123456789"


class Deployment:
    def __init__(self, machine, redis_env, log):
        env = redis_env | {"CLAWSPAN_SECRET_KEY": "k" * 32, "CLAWSPAN_WEB_TOKEN": WEB_TOKEN}
        env["CLAWSPAN_OAUTH"] = machine.serve("oauth", env=env).address
        env |= {"CLAWSPAN_ALLOW_STDIO": "true", "CLAWSPAN_PUBLIC_URL": "https://claws.example"}
        self.registries = [machine.serve("registry", env=env) for _ in range(2)]
        own = {
            "CLAWSPAN_OAUTH": env["CLAWSPAN_OAUTH"],
            "CLAWSPAN_REGISTRY": ",".join(registry.address for registry in self.registries),
            "CLAWSPAN_TOKEN": WEB_TOKEN,
            "CLAWSPAN_ROOT_TOKEN": "",
        }
        self.webs = [machine.serve("web", env=own) for _ in range(2)]
        self.urls = [web.address for web in self.webs]
        self.admin = Visitor(self.urls[0]).sign_in(token=ROOT_TOKEN)
        self.admin.save({"servers": {"a": entry(log, app={})}, "apps": {"enabled": True}})

    def client(self):
        return HttpMcp(self.urls, "/mcp/tools/a", ROOT_TOKEN)


def holder_of(pid, registries):
    parents = [parent.pid for parent in psutil.Process(pid).parents()]
    return next(registry for registry in registries if registry.pid in parents)


def test_sessions_views_and_sign_ins_need_no_sticky_routing(machine, redis_env, tmp_path):
    log = tmp_path / "log"
    deployment = Deployment(machine, redis_env, log)
    clients = [deployment.client().initialize(elicitation={}) for _ in range(6)]
    pids = [{client.data("about")["pid"] for _ in range(4)} for client in clients]
    assert [len(seen) for seen in pids] == [1] * 6
    holders = [holder_of(min(seen), deployment.registries) for seen in pids]
    assert len(set(holders)) == 2

    # A question comes through one web replica, and its answer goes through the other.
    client = clients[0]
    with client.stream(client.calling("ask", method="elicitation/create")) as response:
        events = events_of(response)
        client.post({"id": next(events)["id"], "result": {"action": "cancel"}})
        assert "result" in next(events)

    modern = deployment.client()
    about, headers = stateless(modern.calling("about"))
    answers = [messages_of(modern.post(about, **headers))[-1] for _ in range(4)]
    assert len({answer["result"]["structuredContent"]["pid"] for answer in answers}) == 1

    # The second replica honours the first one's cookie, and finds the registry that has the view.
    admin = deployment.admin
    view = admin.open_view("a", "show")
    admin.http.headers["host"] = admin.http.base_url.netloc.decode()
    admin.http.base_url = deployment.urls[1]
    for _ in range(4):
        assert admin.act("/apps/load", view=view)["readOnly"] is False
        assert admin.act("/apps/relay", view=view, method="tools/list")["result"]

    # Signing out of one replica ends a copy of the cookie on the other.
    kept = dict(admin.http.cookies)
    admin.act("/signout")
    admin.http.cookies.update(kept)
    admin.http.base_url = deployment.urls[0]
    assert admin.http.get("/settings/mcp").status_code == 303

    # Losing a registry is reported to the call in flight, and ends only its own sessions.
    with client.stream(client.calling("wait")) as response:
        until(lambda: "wait" in logged(log, "call"))
        holders[0].kill()
        (lost,) = events_of(response)
    assert "was not repeated" in lost["error"]["message"]
    assert logged(log, "call").count("wait") == 1
    for other, holder in zip(clients, holders, strict=True):
        pings = [other.post(other.message("ping")) for _ in range(4)]
        answered = ["result" in messages_of(ping)[-1] for ping in pings]
        assert answered == [holder is not holders[0]] * 4
        # A web replica may learn of the loss only from its first ping.
        assert {ping.status_code for ping in pings[2:]} == {404 if holder is holders[0] else 200}

    # Losing a web replica loses no session, and one that is told to stop finishes its calls.
    survivor = clients[holders.index(next(h for h in holders if h is not holders[0]))]
    alone = HttpMcp(deployment.urls[0], survivor.path, ROOT_TOKEN)
    alone.http.headers.update(survivor.http.headers)
    deployment.webs[1].kill()
    with alone.stream(alone.calling("wait", path=str(tmp_path / "go"))) as response:
        deployment.webs[0].terminate()
        with pytest.raises(httpx.TransportError):
            until(lambda: not Visitor(deployment.urls[0]).page("/healthz"))
        (tmp_path / "go").touch()
        assert "result" in next(events_of(response))
    assert deployment.webs[0].wait(20) == 0
