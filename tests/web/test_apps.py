"""The sandbox listener, and the routes behind an App's frame."""

import json
import socket
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import httpx
import pytest

from clawspan_cli.simulated.driver import SimulatedGateway
from clawspan_web.sandbox import policy
from tests.support.ports import free_port
from tests.support.upstream import entry
from tests.support.waiting import until
from tests.support.web import Ui, Visitor, http_client, ticket_for

ON = {"enabled": True}


def frame_of(visitor):
    return visitor.act("/apps/load", view=visitor.open_view("a", "show"))["frame"]


def refusal_of(visitor):
    return visitor.post("/apps/load", view=visitor.open_view("a", "show")).json()["error"]


def is_closed(url):
    try:
        return not http_client("").get(url)
    except httpx.TransportError:
        return True


def test_the_sandbox_serves_only_its_frame_and_only_while_apps_are_on(ui, owner, save):
    save({"a": entry(app={})}, apps=ON)
    frame = frame_of(owner)
    sandbox = http_client(frame.partition("/?")[0])
    sandbox.cookies = owner.http.cookies
    headers = sandbox.get(frame).headers
    assert "connect-src https://api.example; frame-src 'none'" in headers["content-security-policy"]
    assert headers["content-security-policy"].endswith(f"frame-ancestors {ui.url}")
    assert headers["permissions-policy"] == "camera=(), microphone=(), geolocation=()"
    others = ("/", "/?parent=https://a.example", "/settings/mcp", "/static/page.js", "/mcp/tools")
    assert {sandbox.get(path).status_code for path in others} == {404}
    save({"a": entry(app={})})
    assert "MCP Apps are off" in owner.page("/apps")
    assert "frame-src" not in owner.http.get("/apps/open").headers["content-security-policy"]
    assert is_closed(frame)


def test_the_sandbox_goes_where_the_config_says_but_not_onto_the_uis_origin(ui, owner, save):
    port = free_port()
    save(
        {"a": entry(app={})}, apps=ON | {"sandboxPort": port, "sandboxOrigin": "https://s.example"}
    )
    assert frame_of(owner).startswith("https://s.example/?")
    assert not is_closed(f"http://127.0.0.1:{port}")
    save({"a": entry(app={})}, apps=ON | {"sandboxOrigin": ui.url.upper() + "/"})
    assert "cannot share the Control UI's origin" in refusal_of(owner)
    with socket.create_server(("127.0.0.1", 0)) as gateways:
        save({"a": entry(app={})}, apps=ON | {"sandboxPort": gateways.getsockname()[1]})
        assert "CLAWSPAN_SANDBOX_PORT" in refusal_of(owner)


def test_on_loopback_the_sandbox_moves_if_the_next_port_is_taken(ui, owner, save):
    owner.page("/apps/open")  # Apps are off, so this closes an earlier test's sandbox.
    taken = owner.http.base_url.port + 1
    with ExitStack() as holding:
        with suppress(OSError):  # Somebody else's serves as well.
            holding.enter_context(socket.create_server(("127.0.0.1", taken)))
        save({"a": entry(app={})}, apps=ON)
        frame = frame_of(owner)
    assert urlsplit(frame).port != taken and not is_closed(frame)


def test_our_own_setting_replaces_the_keys_that_a_gateway_reads_too(machine):
    apps = ON | {"sandboxPort": free_port(), "sandboxOrigin": "https://gateways.example"}
    machine.write_config({"mcp": {"servers": {"a": entry(app={})}, "apps": apps}})
    port = free_port()
    ui = Ui(machine, {"CLAWSPAN_SANDBOX_PORT": str(port)})
    until(lambda: not is_closed(f"http://127.0.0.1:{port}"))
    owner = ui.owner()
    view = owner.open_view("a", "show")
    assert urlsplit(owner.act("/apps/load", view=view)["frame"]).netloc == f"127.0.0.1:{port}"

    machine.run("down")
    rebuilt = owner.act("/apps/load", view=view)
    assert (rebuilt["readOnly"], rebuilt["html"], rebuilt["result"]) == (True, "<p>board</p>", "")
    refused = owner.post("/apps/relay", view=view, method="tools/list")
    assert refused.status_code in (404, 422)


def test_a_ticket_opens_one_view_and_nothing_else(ui, owner, save):
    with SimulatedGateway(echo=False) as gateway:
        save({"a": entry(app={})}, gateway, apps=ON)
        with ticket_for(ui.machine, gateway, "a__show") as ticket:
            holder = Visitor(ui.url)
            assert holder.post("/apps/open/load", ticket=ticket + "0").status_code == 404
            view = holder.act("/apps/open/load", ticket=ticket)
            holder.http.headers["x-clawspan-grant"] = view["grant"]

            def call(tool, on=view["id"]):
                return holder.post(
                    "/apps/open/relay", view=on, method="tools/call", params={"name": tool}
                )

            assert json.loads(call("app_only").json()["result"])["structuredContent"]
            assert call("model_only").json()["failure"]
            assert call("app_only", on=owner.open_view("a", "show")).status_code == 401
            assert holder.post("/apps/load", view=view["id"]).status_code == 401
            assert not holder.http.cookies


@pytest.mark.parametrize(
    "source",
    ["*", "https:", "https://*", "https://*.com", "'unsafe-eval'", "data:", "https://a b",
     "http://a; script-src *", "https://a\n", "https://ä.example", "https://u@a", 7, None],
)  # fmt: skip
def test_only_origins_get_into_an_apps_policy(source):
    kept = ["https://*.a.example", "wss://b.example:8443"]
    declared = policy.declared_by({"csp": {"connectDomains": [source, *kept], "frameDomains": "x"}})
    assert declared == {"connectDomains": kept}
