"""Several Gateways under names."""

import pytest

from clawspan_cli.simulated.driver import SimulatedGateway
from tests.bridge.support import OWNER_CHAT
from tests.support.ports import free_port
from tests.support.waiting import until


@pytest.fixture
def pair(machine):
    with (
        SimulatedGateway(echo=False, port=free_port()) as home,
        SimulatedGateway(echo=False, port=free_port()) as work,
    ):
        for name, gateway in {"home": home, "work": work}.items():
            gateway.write(f"old at {name}")
            added = machine.run(
                "gateway", "add", name, "--url", gateway.url, "--token", gateway.token
            )
            assert "connected" in added.stdout
        yield home, work


def test_one_client_sees_all_and_a_shared_session_key_is_never_guessed(pair, own_serve):
    home, work = pair
    both, one = own_serve(None), own_serve(None, "--gateway", "work")
    home.write("at home")
    both.events(1)
    work.write("at work")
    assert [(e["gateway"], e["text"]) for e in both.events(2)] == [
        ("home", "at home"),
        ("work", "at work"),
    ]
    assert one.texts(1) == both.polled(gateway="work") == ["at work"]
    first = both.data("conversations_list", limit=1)
    second = both.data("conversations_list", limit=1, page_token=first["next_page_token"])
    assert [page["conversations"][0]["gateway"] for page in (first, second)] == ["work", "home"]

    draft = {"session_key": OWNER_CHAT, "text": "which?"}
    assert "several Gateways (home, work)" in both.error("messages_send", **draft)
    assert "not one of this client's" in one.error("messages_send", **draft, gateway="home")
    only_here = home.inject("x", sender=9)["session_key"]
    work.stop(kill=True)
    assert "may be on work" in both.error("messages_send", **draft)
    assert both.data("messages_send", session_key=only_here, text="sure")["gateway"] == "home"
    assert both.data("messages_send", **draft, gateway="home")["gateway"] == "home"
    assert (len(home.outbox()), len(work.outbox())) == (2, 0)
    for tool in ("conversations_list", "events_poll", "permissions_list_open"):
        assert [outage["gateway"] for outage in both.data(tool)["unavailable"]] == ["work"]


def test_gateways_are_listed_replaced_and_removed_under_a_running_client(pair, own_serve, machine):
    (home, work), client = pair, own_serve(None)
    listed = machine.json("gateway", "list")["gateways"]
    assert [(g["name"], g["state"], g["lagMs"]) for g in listed] == [
        ("home", "connected", 0),
        ("work", "connected", 0),
    ]
    stored = b"".join(path.read_bytes() for path in machine.state.rglob("*") if path.is_file())
    assert home.token.encode() not in stored

    again = ("gateway", "add", "home", "--url", home.url, "--token", "new-token")
    assert "--replace" in machine.run(*again, check=False).stderr
    assert (
        "already saved as 'work'"
        in machine.run(*again[:4], work.url, "--replace", check=False).stderr
    )
    home.change_token("new-token")
    home.drop_connections()
    home.write("under the new token")
    machine.run(*again, "--replace")
    assert client.pushed(1) == ["under the new token"]

    machine.run("gateway", "remove", "work")
    until(lambda: not work.followers())
    assert (
        client.data("conversation_get", session_key=OWNER_CHAT)["conversation"]["gateway"] == "home"
    )
    assert "no Gateway named" in machine.run("gateway", "remove", "work", check=False).stderr
