"""The bridge on the real Gateway."""

import pytest

from tests.bridge.conftest import own_serve, serve, shared_machine  # noqa: F401
from tests.bridge.contract import *  # noqa: F403
from tests.bridge.contract import Chat
from tests.bridge.support import OWNER_CHAT
from tests.support.real_gateway import RealGateway
from tests.support.stand_ins import PHOTO
from tests.support.waiting import until

# ruff: noqa: F811


@pytest.fixture
def gateway(real_gateway):
    return real_gateway


def test_a_text_cannot_attach_a_file_of_the_gateways_host(gateway, serve):
    client, chat = serve(gateway), Chat(gateway)
    chat.say("hi")
    secret = gateway.root / "workspace" / "private.png"
    secret.write_bytes(PHOTO)
    before = len(gateway.outbox())
    client.data("messages_send", session_key=chat.key, text=f"look\nMEDIA:{secret}")
    (call,) = gateway.outbox(after=before)
    assert call["method"] == "sendMessage" and secret.name in call["params"]["text"]


def test_a_crash_of_the_gateway_and_of_the_daemon_loses_nothing(gateway, own_serve):
    found_by_config = {"OPENCLAW_CONFIG_PATH": str(gateway.config_path)}
    client, chat = own_serve(None, "--consumer", "c", env=found_by_config), Chat(gateway)
    gateway.inject("exec: uname -m")
    (asked,) = client.events(1, types=["exec_approval_requested"])
    gateway.stop(kill=True)
    assert "unreachable" in client.error("conversations_list")
    gateway.start()
    (ended,) = client.events(1, types=["exec_approval_resolved"])
    assert (ended["raw"]["id"], ended["raw"]["status"]) == (asked["raw"]["id"], "cancelled")
    assert asked["raw"]["id"] not in str(client.data("permissions_list_open"))

    assert client.close() == 0
    own_serve.kill_daemon()
    chat.say("one")
    chat.say("two")
    returned = own_serve(None, "--consumer", "c", env=found_by_config)
    assert returned.texts(4, session_key=chat.key) == ["one", "echo: one", "two", "echo: two"]
    assert returned.pushed(2)[-2:] == ["one", "two"] and "exec: uname -m" not in returned.pushed(2)


def test_two_real_gateways_one_with_a_password_and_tls(gateway, own_serve, machine):
    with RealGateway(auth="password", config={"gateway": {"tls": {"enabled": True}}}) as second:
        machine.run("gateway", "add", "first", "--url", gateway.url, "--token", gateway.token)
        client = own_serve(None, env={"OPENCLAW_STATE_DIR": str(second.config_path.parent)})
        gateway.inject("to the first")
        photo = second.inject("to the second", photo=True)
        heard = {
            (e["gateway"], e["text"]) for e in client.events(2, role="user", session_key=OWNER_CHAT)
        }
        assert heard == {("first", "to the first"), ("default", "to the second")}
        draft = {"session_key": OWNER_CHAT, "text": "only there"}
        assert "several Gateways" in client.error("messages_send", **draft)
        client.data("messages_send", **draft, gateway="default")
        second.wait_outbox("sendMessage", contains="only there")
        assert "only there" not in str(gateway.outbox())
        about = {"session_key": OWNER_CHAT, "message_id": photo["message_id"], "gateway": "default"}
        assert client.data("attachments_download", **about)["size"] == len(PHOTO)
        second.stop(kill=True)
        listing = until(
            lambda: (found := client.data("conversations_list")).get("unavailable") and found
        )
        assert listing["conversations"] and listing["unavailable"][0]["gateway"] == "default"
