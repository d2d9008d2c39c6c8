"""Logins that the real OpenClaw made."""

import json
import subprocess

from tests.support.oidc_mock import MockProvider
from tests.support.oidc_site import authorization_url
from tests.support.peers import peer

#: OpenClaw's store key replaces what is unsafe in a name, and cuts it.
NAME = "1 très long name for the docs server 🦞"


def test_openclaws_login_is_shown_taken_over_and_ended(machine):
    def openclaw(*arguments):
        command = [peer("openclaw"), "mcp", *arguments]
        done = subprocess.run(command, env=machine.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def log_openclaw_in():
        callback = provider.approve(authorization_url(openclaw("login", NAME)), "carol")
        openclaw("login", NAME, "--code", callback.split("code=")[1].split("&")[0])

    def their_state():
        return json.loads(openclaw("status", "--json"))["servers"][0]["authStatus"]["state"]

    with MockProvider() as provider:
        provider.metadata["response_types_supported"] = ["code"]
        provider.metadata["authorization_response_iss_parameter_supported"] = False
        machine.write_config({"mcp": {"servers": {NAME: provider.entry()}}})
        log_openclaw_in()
        assert "OpenClaw" in machine.run("status").stdout
        assert "Only one of" in machine.run("login", NAME, "--from-openclaw").stderr
        assert their_state() == "unauthenticated"
        provider.drop_access_tokens()
        assert machine.run("call", NAME, "whoami").stdout.strip() == "carol"
        assert provider.refreshes == [200]

        log_openclaw_in()
        assert "OpenClaw's own login has ended" in machine.run("logout", NAME).stdout
        assert their_state() == "unauthenticated"
