"""Starting and stopping: `clawspan ui`, `run web` and `run all`."""

import html
import re
import signal
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.certificates import Authority
from tests.support.machine import ROOT_TOKEN
from tests.support.upstream import entry
from tests.support.waiting import until
from tests.support.web import HttpMcp, Visitor, http_client


def test_ui_opens_a_browser_without_the_code_in_its_arguments_and_stops_cleanly(machine):
    browser, seen = machine.root / "browser", machine.root / "seen"
    browser.write_text(f'#!/bin/sh\necho "$@" > {seen}\n')
    browser.chmod(0o700)
    process = machine.spawn("ui", "--port", 0, env={"BROWSER": str(browser)}, stderr=-1)
    opened = Path(urlsplit(until(lambda: seen.exists() and seen.read_text()).strip()).path)
    assert opened.parent.stat().st_mode & 0o077 == 0
    link = html.unescape(re.search(r'url=(.*?)"', opened.read_text())[1])
    url, _, code = link.partition("/signin#")
    with Visitor(url).sign_in(code=code).http.stream("GET", "/audit/live") as response:
        process.send_signal(signal.SIGINT)
        response.read()
    assert (process.wait(20), process.stderr.read(), opened.exists()) == (0, b"", False)


def test_run_all_serves_pages_mcp_and_the_sandbox_over_tls(machine):
    machine.write_config({"mcp": {"servers": {"a": entry(app={})}, "apps": {"enabled": True}}})
    env = Authority(machine.root).settings("127.0.0.1") | {"CLAWSPAN_ALLOW_STDIO": "true"}
    url = machine.serve("all", env=env).stdout.readline().decode().split()[-1]
    cookie = Visitor(url).post("/signin", token=ROOT_TOKEN).headers["set-cookie"]
    assert cookie.startswith("__Host-") and "Secure" in cookie
    reader = http_client(url, cookie=cookie.partition(";")[0])
    assert "MCP servers" in reader.get("/settings/mcp").text  # With TLS, a page needs no proof.
    admin = Visitor(url).sign_in(token=ROOT_TOKEN)
    frame = admin.act("/apps/load", view=admin.open_view("a", "show"))["frame"]
    assert frame.startswith("https://") and "<script>" in admin.page(frame)
    assert HttpMcp(url, "/mcp/tools", ROOT_TOKEN).initialize().data("a__echo")


def test_a_service_that_is_away_is_named(machine):
    oauth = machine.serve("oauth")
    web = machine.serve("web", env={"CLAWSPAN_REMOTE": oauth.address})
    admin = Visitor(web.address).sign_in(token=ROOT_TOKEN)
    oauth.kill()
    oauth.wait()
    page = admin.http.get("/settings/mcp")
    assert (page.status_code, "registry service" in page.text) == (503, True)
    client = HttpMcp(web.address, "/mcp/tools", ROOT_TOKEN)
    assert client.post(client.message("initialize")).status_code == 503
