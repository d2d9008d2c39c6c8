"""Our edits and `publish`, beside a running OpenClaw Gateway."""

import json
import subprocess

import pyjson5
import pytest

from tests.support import upstream
from tests.support.machine import ROOT_TOKEN
from tests.support.oidc_mock import MockProvider
from tests.support.peers import peer
from tests.support.waiting import until


@pytest.fixture
def gateway(real_gateway):
    """The shared Gateway, whose config is put back afterwards."""
    text = real_gateway.config_path.read_text()
    yield real_gateway
    real_gateway.config_path.write_text(text)
    real_gateway.config_path.with_name("openclaw.json.bak").write_text(text)


@pytest.fixture
def beside(machine, gateway):
    """A machine whose own config is the Gateway's."""
    names = ("OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH")
    machine.env |= {name: gateway.env[name] for name in names}
    return machine


def openclaw(gateway, *arguments):
    done = subprocess.run(
        [peer("openclaw"), *arguments, "--json"], env=gateway.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def saved(gateway):
    return pyjson5.decode(gateway.config_path.read_text()).get("mcp", {}).get("servers", {})


def reloads(gateway):
    lines = gateway.log_path.read_text().splitlines()
    return sum("reload" in line and "applied" in line and "mcp" in line for line in lines)


def add_gateway(machine, gateway, **options):
    token = machine.root / "gateway-token"
    token.write_text(gateway.token)
    machine.run("gateway", "add", "home", "--url", gateway.url, "--token-file", token, **options)


def test_the_gateway_picks_up_an_edit_and_no_loader_undoes_a_large_removal(beside, gateway):
    before = reloads(gateway)
    large = {"command": "run", "args": ["x" * 4 * gateway.config_path.stat().st_size]}
    beside.run("set", "large", json.dumps(large))
    until(lambda: reloads(gateway) > before, timeout=60)
    assert "large" in openclaw(gateway, "mcp", "list")  # Which notes the large file as good.

    beside.run("unset", "large")
    beside.run("set", "small", '{"command": "run"}')
    gateway.restart()

    assert list(saved(gateway)) == ["small"]


def test_after_login_and_publish_openclaw_lists_the_tools_with_no_login(beside, gateway):
    gateway.config_path.write_text("// mine\n" + gateway.config_path.read_text())
    with MockProvider() as provider:
        entry = provider.entry() | {"toolFilter": {"exclude": ["write"]}}
        beside.run("set", "docs", json.dumps(entry))
        assert "clawspan publish" in provider.log_in(beside, "docs").stdout
        beside.run("publish")

        assert openclaw(gateway, "mcp", "probe")["tools"] == ["docs__whoami"]

    assert saved(gateway)["docs"]["args"] == ["hub", "docs"]
    assert beside.json("show", "docs") == entry
    assert gateway.config_path.read_text().startswith("// mine\n")
    assert beside.json("publish")["gateways"][0]["changes"] == []


def test_publish_touches_only_its_own_entries(machine, gateway):
    theirs = {"command": "theirs", "args": ["a"], "env": {"KEY": "theirs"}}
    config = pyjson5.decode(gateway.config_path.read_text())
    gateway.config_path.write_text(json.dumps(config | {"mcp": {"servers": {"taken": theirs}}}))
    dotted = {"command": "run", "args": ["a", "b"], "env": {"OLD": "1", "TOKEN": "${DOCS_TOKEN}"}}
    gone = {"command": "run", "args": ["${TMPDIR}"], "toolFilter": {"include": ["a"]}}
    machine.write_config({"mcp": {"servers": {"my.docs": dotted, "gone": gone, "taken": gone}}})
    add_gateway(machine, gateway)

    def publish():
        (report,) = machine.json("publish", "--gateway", "home")["gateways"]
        return [change["name"] for change in report["changes"]]

    until(lambda: "left alone" in machine.run("publish", "--gateway", "home", "--dry-run").stdout)
    assert publish() == ["my.docs", "gone"]
    assert publish() == []
    shrunk = {"command": "run", "args": ["a"], "env": {"TOKEN": "${DOCS_TOKEN}"}}
    machine.run("set", "my.docs", json.dumps(shrunk))
    machine.run("unset", "gone")
    shown = machine.run("publish", "--gateway", "home", "--dry-run").stdout
    assert ("${TMPDIR}" in shown, gateway.env["TMPDIR"] in shown) == (True, False)
    assert publish() == ["my.docs", "gone"]

    now = saved(gateway)
    assert now.pop("my.docs").items() >= shrunk.items()
    assert now == {"taken": theirs}


@pytest.mark.parametrize("route", ["grpc", "web"])
def test_another_host_reaches_a_server_with_a_token_for_it_alone(
    machine, gateway, redis_env, route
):
    settings = redis_env | {"CLAWSPAN_ALLOW_STDIO": "true", "CLAWSPAN_SECRET_KEY": "k" * 32}
    services = machine.serve("all", "--web-listen", "127.0.0.1:0", env=settings)
    web = services.stdout.readline().decode().split()[-1]
    machine.env |= {"CLAWSPAN_REMOTE": services.address, "CLAWSPAN_TOKEN": ROOT_TOKEN}
    add_gateway(machine, gateway)
    machine.run("secret", "set", "key", input="hunter2-hunter2")
    entry = upstream.entry() | {
        "env": {"KEY": "${secret:key}"},
        "toolFilter": {"include": ["echo"]},
    }
    machine.run("set", "docs", json.dumps(entry))

    machine.run("publish", *["--hub", web] * (route == "web"))

    done = subprocess.run(
        [peer("openclaw"), "mcp", "probe", "--json"],
        env=gateway.env | {"PATH": machine.env["PATH"], "CLAWSPAN_STATE_DIR": str(machine.state)},
        capture_output=True,
        text=True,
    )
    assert json.loads(done.stdout)["tools"] == ["docs__echo"], done.stdout + done.stderr
    text = gateway.config_path.read_text()
    assert "hunter2" not in text
    assert ROOT_TOKEN not in text
    (token,) = machine.json("token", "list")["tokens"]
    assert (token["scopes"], token["servers"]) == (["call"], ["docs"])
