import re

import pytest

from tests.bridge.support import OWNER_CHAT, Client
from tests.cli.test_daemon import alive
from tests.support.peers import program
from tests.support.ports import free_port
from tests.support.waiting import until


@pytest.mark.parametrize(("flags", "started"), [((), 1), (("--split",), 5)])
def test_the_demo_runs_on_state_of_its_own_and_leaves_nothing(machine, flags, started):
    if flags:
        program("redis-server", "valkey-server")
    shown = machine.run("demo", *flags, env={"CLAWSPAN_REMOTE": "127.0.0.1:1"}).stdout
    assert "simulated Gateway" in shown
    assert re.search(r"the chat receives +Yes, Friday at noon", shown)
    assert re.search(r"the Gateway records +deny", shown)
    assert "message: Did this get lost?" in shown
    pids = list(map(int, re.findall(r"pid (\d+)", shown)))
    assert len(pids) == started and not machine.state.exists()
    until(lambda: not any(map(alive, pids)))


def test_serve_demo_offers_chats_an_approval_and_someone_who_answers(machine):
    client = Client(machine.spawn("serve", "--demo"))
    client.initialize()
    assert len(client.data("conversations_list")["conversations"]) == 3
    (approval,) = until(lambda: client.data("permissions_list_open")["approvals"])
    assert approval["request"]["command"] == "df -h"
    client.data("messages_send", session_key=OWNER_CHAT, text="hello")
    assert client.pushed(1)[0].startswith("Got it")
    assert client.close() == 0


def test_serve_demo_is_not_sent_to_a_remote_bridge(machine):
    remote = {"CLAWSPAN_REMOTE": f"127.0.0.1:{free_port()}", "CLAWSPAN_TOKEN": "t"}
    refused = machine.run("serve", "--demo", env=remote, check=False)
    assert refused.returncode == 1 and "--context local" in refused.stderr
    machine.run("serve", "--demo", "--context", "local", env=remote)
