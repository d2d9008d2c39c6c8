"""Headless Chromium, which talks to nothing but the pages that it is sent to."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.peers import program

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=OFFLINE)
        yield browser
        browser.close()


def signed_in(browser, ui, **options):
    """A page on the servers. Its `faults` are uncaught errors, dialogs and our CSP's refusals."""
    page = browser.new_context(base_url=ui.url, **options).new_page()
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(str(error)))
    page.on("dialog", lambda dialog: (page.faults.append(dialog.type), dialog.accept()))
    page.on("console", lambda said: "'self'" in said.text and page.faults.append(said.text))
    page.goto(ui.link())
    page.wait_for_url("**/settings/mcp")
    return page


def app_in(page):
    """The inner one of an App's two frames."""
    return page.frame_locator(".app iframe").frame_locator("iframe")
