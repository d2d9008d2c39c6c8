import re
import time

import pytest

from clawspan.v1.oauth_access_pb2 import TokenInfo
from clawspan_cli.security import findings


@pytest.fixture
def tidy(machine):
    machine.write_config({"mcp": {"servers": {"a": {"url": "http://localhost:1/mcp"}}}})
    machine.config_path.chmod(0o600)
    machine.config_path.parent.chmod(0o700)
    return machine


def audit(machine, **options):
    """Without the listeners, which may be other tests'."""
    found = machine.json("security", "audit", check=False, **options)["findings"]
    return [f for f in found if not f["detail"].startswith("Process")]


def test_what_clawspan_sets_up_by_itself_has_no_findings(tidy):
    tidy.run("secret", "set", "key", input="hush")
    tidy.run("set", "b", '{"command": "x", "env": {"API_KEY": "${secret:key}"}}')
    tidy.run("token", "create", "narrow", "--scope", "read,call", "--server", "a")
    tidy.run("up")
    assert audit(tidy) == []
    assert tidy.run("security", "audit").returncode == 0


def test_each_kind_of_risk_is_reported_without_the_secret(tidy):
    risky = {"url": "http://a.example/mcp", "sslVerify": False, "headers": {"X-Api-Key": "hush"}}
    servers = {"risky": risky, "off": {"command": "x", "env": {"TOKEN": "hush"}, "enabled": False}}
    tidy.write_config({"mcp": {"servers": servers, "apps": {"enabled": True}}})
    tidy.run("token", "create", "wide", "--scope", "admin")
    tidy.config_path.chmod(0o666)
    tidy.state.chmod(0o755)
    assert sorted((f["checkId"], f["severity"]) for f in audit(tidy)) == [
        ("apps.enabled", "warn"),
        ("files.mode", "critical"),
        ("files.mode", "warn"),
        *[("secrets.literal", "warn")] * 2,
        ("tls.unverified", "warn"),
        ("tokens.broad", "warn"),
        ("url.plaintext", "warn"),
    ]
    done = tidy.run("security", "audit", check=False)
    assert done.returncode == 1 and "hush" not in done.stdout
    assert f"chmod 600 {tidy.config_path}" in done.stdout


def test_a_listener_without_tls_is_found(tidy):
    oauth = tidy.serve("oauth")
    line = f"Process {oauth.pid} listens on {oauth.address} in plain text."
    assert line in tidy.run("security", "audit").stdout
    assert findings.of_listener(1, "0.0.0.0", 7700).severity == "warn"


@pytest.mark.parametrize(
    "config",
    ["{broken", '{mcp: {servers: {a: {url: "http://a.example", sslVerify: false, enabled: 1}}}}'],
    ids=["file", "entry"],
)
def test_a_check_that_cannot_run_says_so(tidy, config):
    tidy.write_config(config)
    assert {f["checkId"] for f in audit(tidy)} == {"audit.incomplete"}


def test_a_token_is_broad_by_what_it_can_do_everywhere():
    def broad(**fields):
        return " ".join(found.detail for found in findings.of_token(TokenInfo(name="t", **fields)))

    assert re.search(
        "approvals and call every server, and never", broad(scopes=["approve", "call"])
    )
    assert not broad(scopes=["read", "send", "approve"], gateways=["home"])
    assert not broad(scopes=["admin"], expire_time={"seconds": int(time.time()) - 1})
