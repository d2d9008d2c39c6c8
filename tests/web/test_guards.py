"""Sign-in, and the checks of Host, Origin and CSRF."""

from urllib.parse import urlencode

import pytest
from starlette.routing import Route

from clawspan_web.addresses import Addresses, WebOrigin
from clawspan_web.cookies import SignIn
from clawspan_web.pages import activity, apps, editor, logins, servers, signin, tools
from clawspan_web.seal import Seal
from tests.support.waiting import until
from tests.support.web import Ui, Visitor, create_token, http_client

ROUTES: list[Route] = [
    route
    for part in (activity, apps, editor, logins, servers, signin, tools)
    for route in part.routes
]
PUBLIC = {"/signin", "/oauth/callback", "/apps/open", "/apps/open/load", "/", "/mcp", "/settings"}
ACTIONS = [r.path for r in ROUTES if "POST" in r.methods and r.path not in PUBLIC]
PAGES = [r.path for r in ROUTES if "GET" in r.methods and r.path not in PUBLIC]


def test_every_route_but_the_public_ones_needs_sign_in(ui):
    stranger = Visitor(ui.url)
    for route in (route for route in ROUTES if route.path not in PUBLIC):
        if "POST" in route.methods:
            assert stranger.post(route.path).status_code == 401, route.path
        else:
            response = stranger.http.get(route.path)
            assert response.headers["location"].startswith("/signin?next="), route.path
    assert stranger.page("/healthz") == "ok\n"
    assert stranger.http.get("/mcp").headers["location"] == "/settings/mcp"


def test_the_cookie_alone_can_neither_act_nor_read(owner):
    proof = owner.http.headers.pop("x-clawspan-proof")
    servers = owner.page("/settings/mcp", proof=proof)
    assert "MCP servers" in servers and proof not in servers
    (asks_for_proof,) = {owner.page(path) for path in PAGES}
    assert "/static/prove.js" in asks_for_proof
    assert {owner.post(path).status_code for path in ACTIONS} == {401}
    for guess in ({"proof": ""}, {"proof": "guess"}):
        assert {owner.http.post(path, params=guess).status_code for path in ACTIONS} == {401}
        for path in PAGES:
            response = owner.http.get(path, params=guess)
            assert response.headers["location"] == f"/signin?{urlencode({'next': path})}"


def test_a_cookie_made_without_tls_does_not_pass_for_one_made_with_it(machine):
    ui = Ui(machine, env={"CLAWSPAN_PUBLIC_URL": "https://claws.example"})
    (sealed,) = ui.owner().http.cookies.values()
    replayed = http_client(ui.url, host="claws.example", cookie=f"__Host-clawspan-443={sealed}")
    assert "/static/prove.js" in replayed.get("/settings/mcp").text


def test_a_link_works_once(ui):
    code = ui.link().partition("#")[2]
    Visitor(ui.url).sign_in(code=code)
    refused = Visitor(ui.url).post("/signin", code=code)
    assert (refused.status_code, "set-cookie" in refused.headers) == (401, False)


@pytest.mark.parametrize("token", ["", " ", "wrong", "ü\n"])
def test_a_bad_token_signs_nobody_in(ui, token):
    assert Visitor(ui.url).post("/signin", token=token).status_code == 401


def test_the_cookie_hides_the_token_and_dies_with_it(ui, save):
    token = create_token(ui.machine, "passing", "read")
    visitor = Visitor(ui.url)
    cookie = visitor.post("/signin", token=f" {token}\r\n").headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and token not in cookie
    assert token not in visitor.sign_in(token=token).page("/settings/mcp")
    ui.machine.run("token", "revoke", "passing")
    until(lambda: visitor.http.get("/settings/mcp").status_code == 303)


def test_a_cookie_kept_past_signing_out_is_refused(owner):
    kept = dict(owner.http.cookies)
    owner.act("/signout")
    owner.http.cookies.update(kept)
    assert owner.http.get("/settings/mcp").status_code == 303


@pytest.mark.parametrize(
    "wanted", ["//a.example", "/\\a.example", "/\t/a.example", "https://a.example"]
)
def test_signing_in_never_leads_to_another_site(ui, tokens, wanted):
    reply = Visitor(ui.url).act("/signin", token=tokens["reader"], next=wanted)
    assert reply["go"] == "/settings/mcp"


@pytest.mark.parametrize("path", ["/settings/mcp", "/signin", "/mcp/tools", "/static/page.js"])
def test_a_foreign_host_or_origin_is_refused(ui, owner, path):
    sandbox = f"http://127.0.0.1:{owner.http.base_url.port + 1}"
    foreign = [{"host": "a.example"}, {"host": "localhost.a.example"}, {"host": "localhost@a"}]
    foreign += [{"origin": origin} for origin in ("https://a.example", "null", sandbox)]
    assert {owner.http.get(path, headers=headers).status_code for headers in foreign} == {403}
    assert owner.http.get(path, headers={"origin": ui.url}).status_code != 403
    assert http_client(ui.url, host="a.example").get("/healthz").status_code == 200


@pytest.mark.parametrize("path", ["/settings/mcp", "/signin", "/apps/open", "/nowhere"])
def test_every_page_has_a_strict_policy(owner, path):
    headers = owner.http.get(path).headers
    policy = headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy and "*" not in policy
    assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")


def test_a_form_or_an_oversized_or_malformed_body_is_refused(ui, owner):
    assert owner.http.post("/signin", data={"token": "x"}).status_code == 400
    assert owner.post("/signin", token="x" * 20_000).status_code == 413
    assert owner.post("/settings/mcp/switch", server=1).status_code == 400
    assert owner.post("/settings/mcp/probe", server="").status_code == 400


@pytest.mark.parametrize(
    ("listen", "host", "origin"),
    [
        ("127.0.0.1", "LOCALHOST:9", "http://localhost:9"),
        ("127.0.0.1", "[::1]:9", "http://[::1]:9"),
        ("127.0.0.1", "claws.example", "https://claws.example"),
        ("127.0.0.1", "claws.example:443", "https://claws.example"),
        ("127.0.0.1", "web:80", "http://web"),
        ("0.0.0.0", "192.0.2.7:9", "http://192.0.2.7:9"),
        ("127.0.0.1", "192.0.2.7:9", "None"),
        ("0.0.0.0", "other.example", "None"),
        ("0.0.0.0", "localhost,localhost", "None"),
        ("0.0.0.0", "localhost:99999", "None"),
        ("0.0.0.0", "", "None"),
    ],
)
def test_which_hosts_are_ours(listen, host, origin):
    addresses = Addresses(listen, WebOrigin.parse("https://claws.example/"), frozenset(["web"]))
    assert str(addresses.own_origin("http", host)) == origin


def test_a_seal_opens_only_with_its_key_as_its_kind_and_in_time():
    seal, never = Seal(b"key"), 2.0**40
    sealed = seal.close(SignIn(never, "token", "proof", secure=False))
    assert seal.open(sealed, SignIn).token == "token"
    assert Seal(b"other").open(sealed, SignIn) is None
    assert seal.open(sealed, apps.Grant) is None
    assert seal.open(seal.close(apps.Grant(1.0, "view")), apps.Grant) is None
    assert seal.open("ü", SignIn) is None


def test_a_bad_setting_or_a_taken_port_is_explained(machine, ui):
    for name in ("PUBLIC_URL", "SANDBOX_ORIGIN", "SANDBOX_PORT"):
        env = {f"CLAWSPAN_{name}": "https://a.example/path"}
        done = machine.run("run", "web", "--listen", "127.0.0.1:0", env=env, check=False)
        assert (done.returncode, f"CLAWSPAN_{name}" in done.stderr) == (1, True)
    port = ui.url.rpartition(":")[2]
    assert "Cannot listen" in machine.run("ui", "--no-open", "--port", port, check=False).stderr
