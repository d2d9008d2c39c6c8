"""The Gateway client's decisions: frames, signatures, addresses and where credentials come from."""

import json
import random
import sqlite3

import msgspec
import pytest

from clawspan.v1.bridge_gateways_pb2 import GatewayAddress
from clawspan.v1.origin_pb2 import Origin
from clawspan_bridge.gateway import protocol
from clawspan_bridge.gateway.address import checked_address
from clawspan_bridge.gateway.device import Device
from clawspan_bridge.gateway.discovery import Finder
from clawspan_common.errors import ClawspanError, InvalidArgument

LOCAL, REMOTE = "ws://127.0.0.1:18789", "wss://remote.example"
ENV_TOKEN, ENV_PASSWORD = {"OPENCLAW_GATEWAY_TOKEN": "env"}, {"OPENCLAW_GATEWAY_PASSWORD": "envpw"}
AUTH = {"auth": {"token": "auth"}}
FAR = {"mode": "remote", "remote": {"url": REMOTE, "token": "far"}}


@pytest.fixture
def find(tmp_path):
    def find(gateway, env=(), secrets=None, profile="", **flags):
        (tmp_path / "openclaw.json").write_text(
            json.dumps({"gateway": gateway, "secrets": secrets})
        )
        variables = {"OPENCLAW_STATE_DIR": str(tmp_path), "HOME": str(tmp_path), **dict(env)}
        origin = Origin(cwd=str(tmp_path), env=variables, profile=profile)
        address = Finder(GatewayAddress(**flags), origin).find()
        return address.url, address.token, address.password

    return find


def test_the_signature_is_the_one_that_a_real_gateway_accepted():
    device = Device(
        bytes.fromhex("0d6e4079e36703ebd37c00722f5891d28b0e2811dc114b129215123adcce3605")
    )
    params = {"role": "operator", "scopes": protocol.SCOPES, "auth": {"token": "example-token"}}
    params["client"] = {"id": "cli", "mode": "cli", "platform": "linux"}
    proof = device.proof(params, "89afc79a-339e-46a7-b600-e96bbc39f66e", 1798895716873)
    assert proof["id"] == "8299f576fca5cbfe9c9acc5bb8c19e16ebcd31a52b00ad165d69c0b5db81914f"
    assert proof["signature"] == (
        "o3NYi7Ggx7N6hD0eCU6CbuHlB17VEUS_gVFhXAoqYDmpbGx9yBpUwasCxXJxq7idqcykEWkgQJlzJOWZK6CgCQ"
    )


def test_half_an_emoji_in_a_frame_becomes_a_replacement_character():
    rng = random.Random(3)
    for _ in range(500):
        text = "".join(rng.choices(["\ud83d", "\ude00", "\\", "ud83d", "é", "😀"], k=5))
        frame = protocol.parse_frame(json.dumps({"type": "event", "payload": text}).encode())
        expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        assert msgspec.json.decode(frame.payload) == expected


@pytest.mark.parametrize(
    ("host", "plain", "trusted"),
    [
        *(
            (h, True, True)
            for h in ("localhost", "[::1]", "192.168.1.2", "100.64.0.1", "a.local", "a.ts.net.")
        ),
        *((h, False, True) for h in ("gateway", "chat.example", "local.example")),
        *(
            (h, False, False)
            for h in ("203.0.113.5", "[2001:db8::1]", "3405803781", "0xcb.0.113.5")
        ),
    ],
)
def test_clear_text_goes_only_to_a_private_host(host, plain, trusted):
    def allowed(scheme, **options):
        try:
            return bool(checked_address(f"{scheme}://{host}:18789", "t", "", **options))
        except InvalidArgument:
            return False

    assert (allowed("ws"), allowed("ws", trust_names=True), allowed("wss")) == (
        plain,
        trusted,
        True,
    )


def test_an_address_shows_no_secret_and_its_log_ignores_the_credential():
    address = checked_address("ws://u:hidden@localhost:1/?token=hidden", "hidden", "hidden")
    assert "hidden" not in address.shown + repr(address)
    assert address.log == checked_address("http://127.0.0.1:1", "other", "").log
    assert address.log != checked_address("ws://localhost:1/?gateway=b", "hidden", "").log


@pytest.mark.parametrize(
    ("gateway", "env", "flags", "expected"),
    [
        (AUTH, ENV_TOKEN, {}, (LOCAL, "auth", "")),
        ({"remote": {"token": "far"}}, ENV_TOKEN, {}, (LOCAL, "env", "")),
        ({"remote": {"url": REMOTE, "token": "far"}}, {}, {}, (LOCAL, "far", "")),
        (AUTH, {}, {"password": "flag"}, (LOCAL, "", "flag")),
        (
            {"auth": {"mode": "password", "password": "pw"}},
            ENV_TOKEN | ENV_PASSWORD,
            {},
            (LOCAL, "", "pw"),
        ),
        ({"port": 2}, {"OPENCLAW_GATEWAY_PORT": "3"}, {}, ("ws://127.0.0.1:3", "", "")),
        ({"port": 2, "tls": {"enabled": True}}, {}, {}, ("wss://127.0.0.1:2", "", "")),
        ({}, {}, {"profile": "dev"}, ("ws://127.0.0.1:19001", "", "")),
        (FAR | AUTH, ENV_TOKEN, {}, (REMOTE, "far", "")),
        (FAR | AUTH | {"remote": {"url": REMOTE}}, ENV_TOKEN, {}, (REMOTE, "env", "")),
        (FAR | AUTH | {"remote": {"url": REMOTE}}, {}, {}, (REMOTE, "auth", "")),
        (
            FAR | {"remote": {"url": REMOTE, "password": "pw"}},
            ENV_PASSWORD,
            {},
            (REMOTE, "", "envpw"),
        ),
        (FAR, ENV_TOKEN | {"OPENCLAW_GATEWAY_URL": LOCAL}, {}, (LOCAL, "env", "")),
        (FAR, ENV_TOKEN, {"url": LOCAL, "token": "flag"}, (LOCAL, "flag", "")),
    ],
)
def test_the_url_and_the_credential_are_found_in_openclaws_order(
    gateway, env, flags, expected, find
):
    assert find(gateway, env, **flags) == expected


def test_a_configured_credential_never_goes_to_another_url(find):
    with pytest.raises(InvalidArgument, match="never"):
        find(AUTH, ENV_TOKEN, url=LOCAL)
    with pytest.raises(InvalidArgument, match="never"):
        find(AUTH, {"OPENCLAW_GATEWAY_URL": REMOTE})


def test_every_kind_of_secret_reference_resolves(find, tmp_path):
    for name, text, mode in [
        ("secrets.json", '{"a/b": {"c": "from json"}}', 0o600),
        ("single", "from a file\n", 0o600),
        ("vault", '#!/bin/sh\necho "{\\"values\\": {\\"k\\": \\"$PASSED$HIDDEN\\"}}"', 0o700),
    ]:
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(mode)
    (tmp_path / "state").mkdir()
    with sqlite3.connect(tmp_path / "state" / "openclaw.sqlite") as database:
        database.execute(
            "CREATE TABLE secret_store_entries AS SELECT 'team' scope_kind, '' scope_id, "
            "'K' name, 'from the store' value, NULL deleted_at_ms"
        )
    providers = {
        "json": {"source": "file", "path": "~/secrets.json"},
        "one": {"source": "file", "path": "~/single", "mode": "singleValue"},
        "vault": {"source": "exec", "command": str(tmp_path / "vault"), "passEnv": ["PASSED"]},
        "narrow": {"source": "env", "allowlist": []},
    }

    def token(reference):
        if isinstance(reference, tuple):
            reference = dict(zip(("source", "provider", "id"), reference, strict=True))
        env = ENV_TOKEN | {"PASSED": "passed", "HIDDEN": "hidden"}
        return find({"auth": {"token": reference}}, env, {"providers": providers})[1]

    assert {token("$PASSED"), token("${PASSED}"), token(("env", "default", "PASSED"))} == {"passed"}
    assert token(("file", "json", "/a~1b/c")) == "from json"
    assert token(("file", "one", "value")) == "from a file"
    assert token(("exec", "vault", "k")) == "passed"
    assert token(("store", "default", "K")) == "from the store"
    (tmp_path / "single").chmod(0o644)
    for broken in [
        "${UNSET}",
        ("env", "narrow", "PASSED"),
        ("file", "one", "value"),
        ("exec", "no", "k"),
    ]:
        with pytest.raises(ClawspanError, match=r"gateway\.auth\.token .* cannot be resolved"):
            token(broken)
