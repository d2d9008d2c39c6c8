import json
import os
import signal

import pytest

from clawspan.v1.bridge_pb2 import File
from clawspan_cli.chat import files
from clawspan_cli.simulated.driver import OWNER_CHAT, SimulatedGateway
from clawspan_common.errors import AlreadyExists
from tests.cli.terminal_contract import *  # noqa: F403
from tests.cli.terminal_contract import tail
from tests.support.machine import ROOT_TOKEN


@pytest.fixture
def gateway():
    with SimulatedGateway() as simulated:
        yield simulated


@pytest.fixture
def person(machine, gateway):
    machine.write_config({"gateway": {"port": gateway.port, "auth": {"token": gateway.token}}})
    return machine


def test_text_can_neither_steer_the_terminal_nor_pose_as_another_message(gateway, person):
    text = "hi \x1b[2J\x9b31m\u202e\r\n2027-01-01 00:00:00  id  owner Owner\u2028[bold]x"
    following = tail(person)
    gateway.write(text, sender=2002)
    gateway.raise_approval("ls\nrm -r \x1b[8mwork")
    commands = [("chat", "read", OWNER_CHAT), ("chat", "list"), ("chat", "search", "hi")]
    shown = [person.run(*command).stdout for command in (*commands, ("approvals", "list"))]
    shown.append(b"".join(following.stdout.readline() for _ in range(6)).decode())
    shown.append(person.run(*commands[0], "--json").stdout)
    assert all(output and not set(output) & set("\x1b\x9b\u202e\r") for output in shown)
    assert [line.startswith("    ") for line in shown[0].splitlines()] == [False, True, True, True]
    assert r"ls\nrm -r" in shown[3] and r"ls\nrm -r" in shown[4]
    assert json.loads(shown[-1])["messages"][0]["text"] == text


def test_read_and_list_page_to_the_end(gateway, person):
    gateway.write("one", "two", "three")
    gateway.add_sessions(2)
    newest = person.json("chat", "read", OWNER_CHAT, "-n", 2)
    oldest = person.json("chat", "read", OWNER_CHAT, "--before", newest["nextBefore"])
    assert [m["text"] for m in oldest["messages"] + newest["messages"]] == ["one", "two", "three"]
    token = person.run("chat", "list", "-n", 2).stderr.split()[-1]
    (last,) = person.json("chat", "list", "--page", token)["conversations"]
    assert last["sessionKey"] == OWNER_CHAT and isinstance(last["updatedAtMs"], int)


def test_tail_carries_on_through_a_killed_daemon(gateway, person):
    following = tail(person, "--json")
    gateway.write("before")
    assert json.loads(following.stdout.readline())["message"]["text"] == "before"
    os.kill(person.json("ps")["processes"][0]["pid"], signal.SIGKILL)
    gateway.write("meanwhile")
    assert json.loads(following.stdout.readline())["message"]["text"] == "meanwhile"
    following.send_signal(signal.SIGINT)
    assert following.wait() == 130 and b"Traceback" not in following.stderr.read()


def test_search_and_tail_say_which_gateway_holds_the_session(gateway, machine):
    machine.run("gateway", "add", "work", "--url", gateway.url, "--token", gateway.token)
    following = tail(machine, "--gateway", "work")
    gateway.write("hello")
    gateway.raise_approval()
    headings = [following.stdout.readline().decode() for _ in range(4)][::2]
    found = machine.run("chat", "search", "hello", "--gateway", "work").stdout
    assert all(f"{OWNER_CHAT} work " in " ".join(line.split()) for line in (*headings, found))


def test_send_reads_stdin_and_an_idempotency_key_sends_once(gateway, person):
    gateway.write("hi")
    for _ in range(2):
        person.run("chat", "send", OWNER_CHAT, "-", "--idempotency-key", "k", input="\ufeffa\nb\n")
    assert [call["params"]["text"] for call in gateway.outbox()] == ["a\nb"]


def test_mistakes_are_named_and_send_nothing(gateway, person):
    gateway.write("hi")
    (person.root / "large").write_bytes(bytes(files.MAX_BYTES + 1))
    (person.root / "fits").write_bytes(bytes(files.MAX_BYTES))
    for arguments, cause in [
        (("chat", "read", "nobody"), "nobody"),
        (("chat", "send", OWNER_CHAT, "\udcff"), "UTF-8"),
        (("chat", "send", OWNER_CHAT), "text"),
        (("chat", "send", OWNER_CHAT, "x", "--file", "absent"), "Cannot read absent"),
        (("chat", "send", OWNER_CHAT, "x", "--file", "large"), "over 18 MiB"),
        (("chat", "send", OWNER_CHAT, *["--file", "fits"] * 4), "over 64 MiB together"),
        (("chat", "list", "--gateway", "other"), "other"),
        (("chat", "list", "--gateway", ""), "needs a name"),
        (("chat", "tail", "--type", "mesage"), "mesage"),
        (("chat", "tail", "--role", "owner"), "user or assistant"),
        (("approvals", "deny", "nothing"), "nothing"),
    ]:
        failed = person.run(*arguments, "--json", check=False)
        assert failed.returncode == 1 and cause in json.loads(failed.stdout)["error"]["message"]
    assert gateway.outbox() == []


@pytest.mark.parametrize(("name", "saved"), [("../../.profile", "profile"), ("..", "attachment")])
def test_a_sender_cannot_choose_the_folder_hide_a_file_or_overwrite_one(tmp_path, name, saved):
    assert files.save(File(name=name, data=b"first"), tmp_path) == tmp_path / saved
    with pytest.raises(AlreadyExists):
        files.save(File(name=name, data=b"second"), tmp_path)
    assert (tmp_path / saved).read_bytes() == b"first"


def test_the_same_commands_work_on_a_deployment(gateway, machine):
    machine.env |= {"CLAWSPAN_REMOTE": machine.serve("all").address, "CLAWSPAN_TOKEN": ROOT_TOKEN}
    machine.run("gateway", "add", "home", "--url", gateway.url, "--token", gateway.token)
    following = tail(machine, "--gateway", "home")
    gateway.write("hello")
    approval = gateway.raise_approval()
    assert OWNER_CHAT in following.stdout.readline().decode()
    assert machine.json("chat", "send", OWNER_CHAT, "from afar")["gateway"] == "home"
    machine.run("approvals", "allow", approval)
    assert gateway.decision(approval) == "allow-once"
    assert gateway.outbox()[0]["params"]["text"] == "from afar"


def test_an_earlier_answer_stands_and_a_gateways_failure_is_passed_on(gateway, person):
    gateway.write("hi")
    approval = gateway.raise_approval()
    gateway.end_approval(approval, "deny")
    assert "denied" in person.run("approvals", "allow", approval, check=False).stderr
    gateway.fail("sessions.search", "the index is being rebuilt")
    assert "being rebuilt" in person.run("chat", "search", "hi", check=False).stderr
