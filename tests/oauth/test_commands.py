"""`login`, `logout` and `secret`, with the commands that they affect."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from clawspan.v1.oauth_pb2 import LoginTarget
from clawspan_oauth.openclaw.sessions import store_key
from tests.oauth.openclaw_state import put_row, session
from tests.support.machine import ROOT_TOKEN
from tests.support.oidc_site import CLIENT_ID, CLIENT_SECRET, authorization_url, reply
from tests.support.ports import free_port
from tests.support.waiting import GUARD, until


def save(machine, **servers):
    machine.write_config({"mcp": {"servers": servers}})


def auth_status(machine, **options):
    return machine.json("status", **options)["servers"][0]["authStatus"]


def whoami(machine, **options):
    return machine.run("call", "docs", "whoami", **options).stdout.strip()


def visit(url):
    return httpx.get(url, trust_env=False, verify=False, timeout=GUARD)


@pytest.fixture
def listening(provider):
    return provider.entry(redirectUrl=f"http://127.0.0.1:{free_port()}/oauth/callback")


def waiting_login(machine, **options):
    login = machine.spawn("login", "docs", stderr=subprocess.PIPE, text=True, **options)
    return login, authorization_url(login.stdout.readline() + login.stdout.readline())


def test_a_server_is_left_out_until_its_login_and_again_after_logout(machine, provider):
    entry = provider.entry() | {"headers": {"Authorization": "Bearer static"}}
    save(machine, docs=entry)
    assert "clawspan login docs" in machine.run("probe", "--json", check=False).stdout
    assert "clawspan login docs" in machine.run("doctor").stdout
    shown = provider.log_in(machine, "docs")
    assert "clawspan publish" in shown.stdout
    assert auth_status(machine)["state"] == "authorized"
    assert "docs__whoami" in machine.run("probe", "--json").stdout
    assert "Bearer static" not in [r.headers.get("authorization") for r in provider.requests]
    stored = b"".join(path.read_bytes() for path in machine.state.glob("*.sqlite*"))
    assert not any(token.encode() in stored for token in provider.issued)
    save(machine, docs={"url": provider.mcp_url, "headers": {"X-Key": "${secret:gone}"}})
    assert "revoked" in machine.run("logout", "docs").stdout
    assert not any(map(provider.holder, provider.issued))


def test_the_command_catches_the_redirect_although_the_service_is_remote(
    machine, provider, listening
):
    save(machine, docs=listening)
    remote = {"CLAWSPAN_REMOTE": machine.serve("all").address, "CLAWSPAN_TOKEN": ROOT_TOKEN}
    login, url = waiting_login(machine, env=remote)
    callback = provider.approve(url)
    assert visit(callback.replace("state=", "state=x")).status_code == 400
    assert visit(callback.replace("/oauth/", "/other/")).status_code == 404
    with socket.create_connection(("127.0.0.1", httpx.URL(callback).port)):
        assert "Logged in" in visit(callback).text
        assert login.wait(GUARD) == 0
    assert "Traceback" not in login.stderr.read()
    assert whoami(machine, env=remote) == "alice"


def test_a_second_terminal_finds_the_port_busy_and_its_code_ends_the_wait(
    machine, provider, listening
):
    save(machine, docs=listening)
    login, _ = waiting_login(machine)
    second = machine.run("login", "docs")
    assert "Cannot listen" in second.stderr
    machine.run("login", "docs", "--code", provider.approve(authorization_url(second.stdout)))
    assert login.wait(GUARD) == 0


def test_on_a_terminal_the_browser_opens_and_a_refusal_ends_the_command(
    machine, provider, listening
):
    save(machine, docs=listening)
    browser, opened = machine.root / "browser", machine.root / "opened"
    browser.write_text(f'#!/bin/sh\nprintf %s "$1" > {opened}\n')
    browser.chmod(0o700)
    ours, theirs = pty.openpty()
    env = {"BROWSER": str(browser)}
    login = machine.spawn("login", "docs", env=env, stdout=theirs, stderr=subprocess.PIPE)
    callback = provider.approve(until(lambda: opened.exists() and opened.read_text()))
    assert visit(callback.replace("code=", "error=access_denied&x=")).status_code == 400
    assert login.wait(GUARD) == 1 and b"access_denied" in login.stderr.read()
    for descriptor in (ours, theirs):
        os.close(descriptor)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("login", "local"), "stdio server"),
        (("logout", "local"), "stdio server"),
        (("login", "plain"), "--auth oauth"),
        (("login", "dosc"), 'Did you mean "docs"'),
        (("login", "docs", "--code", ""), "--code takes"),
        (("login", "docs", "--client-id", "a", "--client-secret-file", "none"), "Cannot read"),
        (("secret", "set", "A=hunter2"), "name has up to"),
        (("secret", "set", "A"), "is empty"),
        (("secret", "unset", "A"), "No secret is named"),
    ],
)
def test_what_cannot_work_is_refused_with_the_cause(machine, provider, arguments, said):
    save(machine, docs=provider.entry(), local={"command": "x"}, plain={"url": provider.mcp_url})
    done = machine.run(*arguments, check=False)
    assert done.returncode == 1 and said in done.stderr and "hunter2" not in done.stderr


def test_a_url_that_the_shell_cut_off_can_be_given_again(machine, provider):
    save(machine, docs=provider.entry())
    callback = provider.approve(authorization_url(machine.run("login", "docs").stdout))
    cut = machine.run("login", "docs", "--code", callback.partition("&")[0], check=False)
    assert "in quotes" in cut.stderr
    machine.run("login", "docs", "--code", callback)


def test_an_unattended_client_logs_in_and_steps_up(machine, provider):
    save(machine, docs=provider.entry())
    (machine.root / "secret").write_text(f"\ufeff{CLIENT_SECRET}\r\n")
    client = ("--client-id", CLIENT_ID, "--client-secret-file", "secret")
    machine.run("login", "docs", *client, "--client-credentials")
    assert "clawspan login docs" in machine.run("call", "docs", "write", check=False).stderr
    assert auth_status(machine)["state"] == "requires-authorization"
    machine.run("login", "docs")
    assert machine.run("call", "docs", "write").stdout.strip() == CLIENT_ID
    assert CLIENT_SECRET not in machine.config_path.read_text()


def test_each_token_holder_has_a_login_of_their_own_and_never_the_shared_one(machine, provider):
    save(machine, docs=provider.entry())
    provider.log_in(machine, "docs", account="operator")
    remote = {"CLAWSPAN_REMOTE": machine.serve("all").address}
    tokens = (machine.run("token", "create", n, "--scope", "call").stdout for n in ("ann", "bob"))
    ann, bob = (remote | {"CLAWSPAN_TOKEN": token.strip()} for token in tokens)
    assert whoami(machine, env=bob) == "operator"
    assert "scope admin" in machine.run("logout", "docs", env=bob, check=False).stderr
    save(machine, docs=provider.entry(identity="per-requester") | {"clawspan": {"shared": True}})
    provider.log_in(machine, "docs", account="ann", env=ann)
    assert whoami(machine, env=ann) == "ann"
    assert "needs a login" in machine.run("call", "docs", "whoami", env=bob, check=False).stderr
    assert machine.json("status")["servers"][0]["connectedPrincipals"] == 1


def test_doctor_imports_the_retired_store_and_unset_ends_the_login(machine, provider):
    save(machine, docs=provider.entry())
    folder, stored = machine.config_path.with_name("mcp-oauth"), session(provider)
    folder.mkdir()
    key = store_key(LoginTarget(server="docs", url=provider.mcp_url))
    (folder / f"{key}.json").write_text(json.dumps(stored))
    assert "--fix" in machine.run("doctor").stdout
    machine.run("doctor", "--fix")
    assert auth_status(machine)["state"] == "authorized"
    machine.run("unset", "docs")
    assert not provider.holder(stored["tokens"]["access_token"])


def test_publish_leaves_a_server_to_which_only_openclaw_is_logged_in(machine, provider):
    own = {"port": free_port(), "auth": {"token": "t"}}
    machine.write_config({"gateway": own, "mcp": {"servers": {"docs": provider.entry()}}})
    key = store_key(LoginTarget(server="docs", url=provider.mcp_url))
    database = machine.config_path.parent / "state/openclaw.sqlite"
    put_row(database, "mcp_oauth_stores", key, session(provider))
    (report,) = machine.json("publish")["gateways"]
    assert not report["changes"] and "login docs --from-openclaw" in report["notes"][1]
    provider.log_in(machine, "docs")
    (report,) = machine.json("publish")["gateways"]
    assert [change["name"] for change in report["changes"]] == ["docs"]


def test_unset_ends_the_login_of_an_entry_that_has_broken_since(machine, provider):
    save(machine, docs=provider.entry())
    provider.log_in(machine, "docs")
    save(machine, docs=provider.entry() | {"toolFilter": {"include": []}})
    machine.run("unset", "docs")
    assert not any(map(provider.holder, provider.issued))


def test_a_command_that_is_told_to_stop_in_mid_refresh_stores_the_new_tokens(machine, provider):
    save(machine, docs=provider.entry())
    provider.log_in(machine, "docs")
    provider._access.clear()
    gate = provider.gate(after_rotation=True)
    call = machine.spawn("call", "docs", "whoami")
    gate.wait()
    call.terminate()
    gate.open()
    assert call.wait(GUARD) == -signal.SIGTERM
    assert whoami(machine) == "alice"


def test_a_failed_refresh_is_reported_once(machine, provider):
    save(machine, docs=provider.entry())
    provider.log_in(machine, "docs")
    provider._access.clear()
    provider.overrides["/token"] = reply(500)
    (said,) = machine.run("call", "docs", "whoami", check=False).stderr.splitlines()
    assert said.startswith("clawspan: ") and "could not be refreshed" in said


@pytest.mark.parametrize("command", ["logout", "unset"])
def test_a_revocation_that_failed_is_reported(machine, provider, command):
    save(machine, docs=provider.entry())
    provider.log_in(machine, "docs")
    provider.overrides["/token/revocation"] = reply(500)
    assert "did not revoke" in machine.run(command, "docs").stderr


def test_a_login_outlives_the_move_of_its_url_into_a_variable(machine, provider):
    save(machine, docs=provider.entry())
    provider.log_in(machine, "docs")
    machine.env["DOCS_URL"] = provider.mcp_url
    machine.run("config", "set", "mcp.servers.docs.url", "${DOCS_URL}")
    assert auth_status(machine)["state"] == "authorized"
    machine.run("config", "set", "mcp.servers.docs.url", "${DOCS_URL}/other")
    assert not any(map(provider.holder, provider.issued))


def test_named_secrets_reach_a_server_and_nothing_else(machine, provider):
    value, record = "s3cret-value", machine.root / "record"
    script = "import os, sys; open(sys.argv[1], 'w').write(sys.argv[2] + os.environ['KEY'])"
    reference = "${secret:api.key}"
    provider.overrides[f"/{value}"] = reply(500)
    save(
        machine,
        child={
            "command": sys.executable,
            "args": ["-c", script, str(record), reference],
            "env": {"KEY": reference},
        },
        web={"url": f"{provider.url}/{reference}", "headers": {"X-Team": reference}},
    )
    assert "clawspan secret set api.key" in machine.run("probe", "--json", check=False).stdout
    assert not record.exists() and provider.requests == []
    shown = [machine.run("secret", "set", "api.key", input=f"{value}\n")]
    shown += [machine.run("secret", word) for word in ("rotate-key", "list")]
    shown += [machine.run(word, check=False) for word in ("probe", "doctor", "show", "audit")]
    assert record.read_text() == value * 2
    assert provider.sent_to(f"/{value}")[0].headers["x-team"] == value
    assert "api.key" in shown[2].stdout and "hub" in shown[4].stdout
    assert not any(value in done.stdout + done.stderr for done in shown)
    machine.run("secret", "unset", "api.key")
    assert machine.json("secret", "list") == {"secrets": []}
