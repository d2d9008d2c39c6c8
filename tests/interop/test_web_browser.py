"""The Control UI and MCP Apps in Chromium, with a real provider, App and Gateway."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from clawspan_cli.simulated.driver import SimulatedGateway
from tests.support.browser import app_in, chromium, signed_in
from tests.support.oidc import OidcProvider
from tests.support.peers import peer
from tests.support.upstream import entry, logged
from tests.support.upstream_http import HttpUpstream
from tests.support.waiting import until
from tests.support.web import Ui, ticket_for

MARKUP = "<img src=x onerror=alert(1)>"
INSTANT = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")


@pytest.fixture
def browser():
    with chromium() as started:
        yield started


def configure(machine, gateway, servers, **settings):
    remote = {"mode": "remote", "remote": {"url": gateway.url, "token": gateway.token}}
    machine.write_config({"gateway": remote, "mcp": {"servers": servers, **settings}})


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def add_server(page, name, launch, *, oauth=False):
    button(page, "Add server").click()
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("URL or command").fill(launch)
    page.get_by_label("It needs an OAuth login").set_checked(oauth)
    button(page, "Add").click()
    row = page.locator(".server", has=page.get_by_role("heading", name=name))
    row.wait_for()
    return row


def edit(page, change):
    section = json.loads(page.locator("#section").input_value())
    change(section)
    page.locator("#section").fill(json.dumps(section, indent=2))


def call_first_tool(page, server):
    page.goto(f"/settings/mcp/tools?server={server}")
    page.locator(".tool summary").first.click()
    button(page, "Call").first.click()


def use_basic_react(page):
    app = app_in(page)
    first = app.get_by_text(INSTANT).inner_text()
    button(app, "Get Server Time").click()
    expect(app.get_by_text(INSTANT)).not_to_have_text(first)


@pytest.mark.timeout(300)  # It may be the one that starts and stops the shared Gateway.
def test_an_operator_adds_logs_in_probes_publishes_and_uses_an_app(browser, machine, real_gateway):
    configure(machine, real_gateway, {})
    ui = Ui(machine)
    page = signed_in(browser, ui)
    with OidcProvider() as provider:
        docs = add_server(page, "web-docs", provider.mcp_url, oauth=True)
        button(docs, "Log in").click()
        page.locator("[name=login]").fill("alice")
        page.locator("[name=password]").fill("any")
        button(page, "Sign-in").click()
        button(page, "Continue").click()
        expect(docs).to_contain_text("OAuth: logged in")
        button(docs, "Probe").click()
        expect(docs).to_contain_text("connected 2 tools")

        add_server(page, "web-react", f"{peer('mcp-server-basic-react')} --stdio")
        edit(page, lambda section: section.update(apps={"enabled": True}))
        button(page, "Save & Publish").click()
        expect(page.locator("#outcome")).to_contain_text("Published to default", timeout=90_000)
        probe = [peer("openclaw"), "mcp", "probe", "web-docs", "--json"]
        probed = subprocess.run(probe, env=real_gateway.env, capture_output=True, text=True)
        assert "web-docs__whoami" in probed.stdout, probed.stdout + probed.stderr

    call_first_tool(page, "web-react")
    use_basic_react(page)
    with ticket_for(machine, real_gateway, "web-react__get-time") as ticket:
        phone = browser.new_context(base_url=ui.url).new_page()
        phone.goto(f"/apps/open#{ticket}")
        use_basic_react(phone)

    page.goto("/settings/mcp")  # Other tests share this Gateway, so take the entries off it.
    edit(page, dict.clear)
    button(page, "Save & Publish").click()
    expect(page.locator("#outcome")).to_contain_text("Removed web-docs", timeout=90_000)
    assert page.faults == []


def tab_to(page, target):
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError("Tab never got there")


def press(page, target, key="Enter"):
    tab_to(page, target)
    page.keyboard.press(key)


def test_all_of_it_works_by_keyboard_and_markup_stays_text(browser, machine):
    with SimulatedGateway(echo=False) as gateway:
        configure(machine, gateway, {MARKUP: entry(tools=[{"name": "t", "description": MARKUP}])})
        page = signed_in(browser, Ui(machine), permissions=["clipboard-read", "clipboard-write"])
        press(page, page.get_by_text("Commands"))
        press(page, button(page, "Copy").first)
        expect(page.locator("#notice")).to_have_text("Copied.")
        assert page.evaluate("navigator.clipboard.readText()") == f"clawspan probe '{MARKUP}'"
        switch = page.get_by_role("switch", name=f"Enable {MARKUP}")
        for checked in (False, True):
            press(page, switch, "Space")
            expect(switch).to_be_checked(checked=checked)
            expect(switch).to_be_focused()

        press(page, page.get_by_role("link", name="Tools"))
        press(page, page.locator("summary", has_text=MARKUP))
        press(page, button(page, "Call"))
        expect(page.locator(".result")).to_contain_text('"name": "t"')

        press(page, page.get_by_role("link", name="Gateways"))
        expect(page.locator("#gateways")).to_contain_text("connected")
        press(page, page.get_by_role("link", name="Events"))
        page.locator("#pulse.good").wait_for()
        gateway.inject(MARKUP)
        expect(page.locator(".said")).to_have_text(MARKUP)

        press(page, page.get_by_role("link", name="Approvals"))
        page.wait_for_url("**/approvals")
        approval = gateway.raise_approval(MARKUP)
        press(page, button(page, "Allow once"))
        expect(page.locator(".entry", has_text=MARKUP)).to_contain_text("Allowed once")
        assert gateway.decision(approval) == "allow-once"
        press(page, page.get_by_role("link", name="Audit"))
        expect(page.get_by_role("row", name="approval.answer")).to_be_visible()
        press(page, button(page, "Sign out"))
        page.wait_for_url("**/signin")
    assert page.faults == []


def set_hidden(page, hidden):
    """Headless Chromium shows every tab."""
    page.evaluate(
        """value => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        hidden,
    )


def test_hidden_tabs_leave_the_browser_its_connections_and_catch_up(browser, machine):
    with SimulatedGateway(echo=False) as gateway:
        configure(machine, gateway, {})
        page = signed_in(browser, Ui(machine))
        page.goto("/events")
        page.locator("[data-live][data-after]").wait_for()
        set_hidden(page, True)
        gateway.inject("while hidden")
        for _ in range(6):
            tab = page.context.new_page()
            tab.goto("/audit")
            expect(tab.locator("#pulse")).to_have_text("Live")
            set_hidden(tab, True)
        set_hidden(page, False)
        expect(page.get_by_text("while hidden")).to_be_visible()


def test_the_editor_marks_a_fault_and_keeps_the_text_through_a_conflict(browser, machine):
    machine.write_config({"mcp": {"servers": {"a": {"command": "x"}}}})
    page = signed_in(browser, Ui(machine))
    edit(page, lambda section: section["servers"]["a"].update(args=7))
    button(page, "Save").click()
    expect(page.locator(".gutter mark")).to_have_text("5")
    expect(page.locator("#section")).to_be_focused()

    edit(page, lambda section: section["servers"]["a"].update(args=["mine"]))
    page.get_by_role("switch").click()
    expect(page.locator("#notice")).to_contain_text("Disabled a")
    button(page, "Save").click()
    expect(page.locator("#outcome")).to_contain_text("changed elsewhere")
    expect(page.locator("#section")).to_have_value(re.compile("mine"))
    button(page, "Discard").click()
    expect(page.locator("#section")).to_have_value(re.compile('"enabled": false'))
    assert page.faults == []


def test_pages_need_the_proof_which_stays_out_of_the_address_bar(browser, machine):
    machine.write_config({"mcp": {"servers": {f"s{n}": {"command": "x"} for n in range(20)}}})
    ui = Ui(machine)
    page = signed_in(browser, ui)
    page.goto("/audit")
    page.locator("#pulse.good").wait_for()
    page.goto("/settings/mcp?a=%20b#configuration")
    expect(page.locator("#section")).to_be_in_viewport()
    expect(page).to_have_url(re.compile(r"/settings/mcp\?a=(\+|%20)b#configuration$"))
    page.go_back()
    expect(page).to_have_url(f"{ui.url}/audit")
    page.locator("#pulse.good").wait_for()

    copy = browser.new_context(base_url=ui.url)
    copy.add_cookies(page.context.cookies())
    elsewhere = copy.new_page()
    elsewhere.goto("/audit")
    expect(elsewhere).to_have_url(f"{ui.url}/signin?next=%2Faudit")
    assert page.faults == []


#: What an App does to speak to its host.
ASKING = """([method, params]) => new Promise((resolve) => {
  const id = String(Math.random());
  addEventListener("message", ({data}) => data.id === id && resolve(data));
  parent.postMessage({jsonrpc: "2.0", id, method, params}, "*");
})"""


def test_an_app_is_held_in_its_frame(browser, machine, tmp_path):
    log = tmp_path / "log"
    servers = {"a": entry(log, tools=["wait"], app={}), "b": entry(tools=["elsewhere"])}
    machine.write_config({"mcp": {"servers": servers, "apps": {"enabled": True}}})
    ui = Ui(machine)
    page = signed_in(browser, ui)
    page.goto(f"/apps/view?id={ui.owner().open_view('a', 'show')}")
    expect(app_in(page).locator("p")).to_have_text("board")
    inner = app_in(page).locator("body")

    def run(script, argument=None):
        return inner.evaluate(f"(_, argument) => ({script})(argument)", argument)

    def call(tool):
        return run(ASKING, ["tools/call", {"name": tool}])

    assert run("() => origin") == "null"
    for forbidden in ("parent.document", "top.document", "document.cookie", "localStorage"):
        assert (
            run(f"() => {{ try {{ {forbidden} }} catch (e) {{ return e.name }} }}")
            == "SecurityError"
        )
    assert run("() => [typeof RTCPeerConnection, document.compatMode]") == [
        "undefined",
        "CSS1Compat",
    ]
    allowed = run("() => document.featurePolicy.allowedFeatures()")
    assert not {"camera", "microphone", "geolocation"} & set(allowed)
    with HttpUpstream() as undeclared:
        reach = "(url) => fetch(url, {mode: 'no-cors'}).then(() => 'reached', () => 'blocked')"
        assert (run(reach, undeclared.base), undeclared.requests) == ("blocked", [])

    assert "result" in call("app_only")
    assert "error" in call("model_only") and "error" in call("b__elsewhere")
    assert run(ASKING, ["ui/open-link", {"url": "javascript:1"}])["result"] == {"isError": True}

    # A call in flight is cancelled when the App closes.
    send = "(message) => parent.postMessage({jsonrpc: '2.0', ...message}, '*')"
    run(send, {"id": 1, "method": "tools/call", "params": {"name": "wait"}})
    until(lambda: "wait" in logged(log, "call"))
    run(send, {"method": "ui/notifications/request-teardown"})
    expect(page.locator(".app")).to_have_text("This App has closed.")
    until(lambda: logged(log, "cancelled"))


def test_an_app_that_a_new_result_replaces_loses_its_calls(browser, machine, tmp_path):
    log = tmp_path / "log"
    servers = {"a": entry(log, tools=["wait"], app={}) | {"supportsParallelToolCalls": True}}
    machine.write_config({"mcp": {"servers": servers, "apps": {"enabled": True}}})
    page = signed_in(browser, Ui(machine))
    page.goto("/settings/mcp/tools?server=a")
    tool = page.locator(".tool", has_text="show")
    tool.locator("summary").click()
    button(tool, "Call").click()
    waiting = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "wait"}}
    app_in(page).locator("p").evaluate("(_, message) => parent.postMessage(message, '*')", waiting)
    until(lambda: "wait" in logged(log, "call"))
    button(tool, "Call").click()
    until(lambda: logged(log, "cancelled"))
