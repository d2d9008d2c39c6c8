"""Reaching a Gateway, and saying why when that fails."""

import base64
import subprocess

from clawspan_cli.simulated.driver import SimulatedGateway
from tests.bridge.support import OWNER_CHAT
from tests.support.waiting import until


def works(client):
    return not client.call("conversations_list").get("isError")


def test_the_gateway_in_the_callers_config_needs_no_flag(quiet, serve, tmp_path):
    config = tmp_path / "openclaw.json"
    config.write_text(
        f"{{gateway: {{port: {quiet.port}, auth: {{token: '${{MINE}}'}}}}, // mine\n}}"
    )
    client = serve(None, env={"OPENCLAW_CONFIG_PATH": str(config), "MINE": quiet.token})
    quiet.write("found")
    assert client.texts(1) == ["found"]


def test_a_password_file_may_have_a_bom_and_a_crlf(serve, tmp_path):
    with SimulatedGateway(auth="password") as gateway:
        (tmp_path / "password").write_bytes(f"\ufeff{gateway.token}\r\n".encode())
        assert works(serve(None, "--url", gateway.url, "--password-file", tmp_path / "password"))


def test_a_gateway_that_is_down_at_the_start_is_named_and_then_found(quiet, serve):
    quiet.stop()
    client = serve(quiet, connected=False, stderr=subprocess.PIPE)
    assert f"{quiet.url} is unreachable" in client.error("events_wait", timeout_ms=10)
    assert b"is unreachable" in client.process.stderr.readline()
    quiet.write("meanwhile")
    quiet.start()
    assert client.pushed(1) == ["meanwhile"]


def test_a_wrong_secret_is_tried_once_and_a_mended_file_is_picked_up(quiet, serve, tmp_path):
    (tmp_path / "token").write_text("wrong\n")
    flags = ("--url", quiet.url, "--token-file", tmp_path / "token")
    clients = [serve(None, *flags, connected=False) for _ in range(2)]
    for client in clients * 5:
        assert "refused the token" in client.error("conversations_list")
    assert quiet.connection_attempts == 1
    (tmp_path / "token").write_text(quiet.token)
    until(lambda: works(clients[0]))


def test_pairing_names_its_command_and_lasts_through_a_restart(own_serve):
    with SimulatedGateway(remote=True) as gateway:
        client = own_serve(gateway, connected=False)
        told = client.error("events_wait")
        (request_id,) = gateway.approve_pairing()
        assert f"openclaw devices approve {request_id}" in told
        until(lambda: works(client))
        own_serve.kill_daemon()
        assert works(client)


def test_a_self_signed_certificate_needs_its_fingerprint(serve, tmp_path):
    def client(pin):
        remote = f"url: '{gateway.url}', token: '{gateway.token}', tlsFingerprint: '{pin}'"
        (tmp_path / f"{pin}.json").write_text(
            f"{{gateway: {{mode: 'remote', remote: {{{remote}}}}}}}"
        )
        return serve(
            None, connected=False, env={"OPENCLAW_CONFIG_PATH": str(tmp_path / f"{pin}.json")}
        )

    with SimulatedGateway(tls=True) as gateway:
        assert "is not trusted" in client("").error("conversations_list")
        assert "not the pinned one" in client("ab" * 32).error("conversations_list")
        pinned = client(gateway.fingerprint)
        sent = gateway.inject(file=("a.ogg", "audio/ogg", b"sound"))
        got = pinned.call(
            "attachments_download", session_key=OWNER_CHAT, message_id=sent["message_id"]
        )
        assert (got["content"][0]["type"], base64.b64decode(got["content"][0]["data"])) == (
            "audio",
            b"sound",
        )


def test_flags_that_cannot_work_end_the_command_with_the_reason(shared_machine):
    for flags, reason in {
        ("--url", "ws://127.0.0.1:1"): "needs --token-file",
        ("--url", "nonsense", "--token", "t"): "not a WebSocket URL",
        ("--token", "t", "--token-file", "f"): "not both",
        ("--token-file", "missing"): "Cannot read --token-file",
        ("--token-file", "~.nobody/token"): "Cannot read --token-file",
        ("--consumer", "\udcff"): "not UTF-8",
        ("--gateway", "nope"): "no Gateway named 'nope'",
        ("--gateway", "", "--url", "ws://127.0.0.1:1", "--token", "t"): "--gateway needs a name",
        ("--claude-channel-mode", "maybe"): "invalid choice",
    }.items():
        done = shared_machine.run("serve", *flags, check=False)
        assert (done.returncode, done.stdout) == (1, "") and reason in done.stderr
