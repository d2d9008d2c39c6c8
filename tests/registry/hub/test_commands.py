"""`clawspan hub`, `call` and `audit` as processes."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from clawspan_cli.simulated.driver import SimulatedGateway
from tests.registry.hub.rig import alive
from tests.support.machine import CLAWSPAN, ROOT_TOKEN
from tests.support.mcp_client import StdioClient, hub
from tests.support.upstream import entry, logged
from tests.support.waiting import until

CHAT = "agent:main:telegram:direct:1001"


def save(machine, mcp=None, **servers):
    machine.write_config({"mcp": {"servers": servers, **(mcp or {})}})


def daemon(machine):
    return psutil.Process(json.loads((machine.state / "run" / "daemon.lock").read_text())["pid"])


def test_a_child_has_the_client_s_folder_and_variables_and_ends_with_a_killed_client(machine):
    save(machine, s=entry() | {"env": {"WHO": "${WHO}"}})
    machine.run("up", env={"WHO": "the starter"})
    client = hub(machine, env={"WHO": "the client"}, cwd=machine.home)
    about = client.data("s__about")
    assert (about["cwd"], about["env"]["WHO"]) == (str(machine.home.resolve()), "the client")
    text = "é" * 2_000_000
    assert client.data("s__echo", text=text)["arguments"] == {"text": text}
    client.process.kill()
    until(lambda: not alive(about["pid"]))


def test_a_killed_daemon_leaves_no_child_and_its_call_is_reported_not_repeated(machine, log):
    save(machine, s=entry(log))
    client = hub(machine)
    tree = client.data("s__spawn")["pids"]
    waiting = client.start("tools/call", {"name": "s__wait"})
    until(lambda: "wait" in logged(log, "call"))
    daemon(machine).kill()
    assert "may or may not" in client.response(waiting)["result"]["content"][0]["text"]
    assert client.data("s__echo")
    assert logged(log, "call") == ["spawn", "wait", "echo"]
    until(lambda: not any(map(alive, tree)))


def test_down_ends_the_servers_and_keeps_the_last_audit_entries(machine):
    save(machine, s=entry())
    client = hub(machine)
    pid = client.data("s__about")["pid"]
    os.kill(client.process.pid, signal.SIGSTOP)  # Or it would start the daemon again.
    machine.run("down")
    until(lambda: not alive(pid))
    assert [e["target"] for e in machine.json("audit")["entries"]] == ["s/about"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["fils"], 'Did you mean "files"'),
        (["--only", ""], "is empty"),
        (["files", "--only", "files"], "not both"),
        (["--read-only"], "need --with-channels"),
    ],
)
def test_wrong_arguments_say_so_on_stderr(machine, flags, said):
    save(machine, files=entry())
    done = machine.run("hub", *flags, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert said in done.stderr


def test_the_hub_does_not_follow_a_wrapper_that_starts_the_hub(machine):
    (wrapper := machine.root / "wrapper").write_text(f"exec {CLAWSPAN} hub")
    save(machine, loop={"command": "sh", "args": [str(wrapper)]}, s=entry(tools=["t"]))
    client = hub(machine, stderr=subprocess.PIPE)
    assert [tool["name"] for tool in client.request("tools/list")["tools"]] == ["s__t"]
    assert b"lead back to itself" in client.process.stderr.readline()


def test_call_prints_a_result_and_its_exit_code_tells_a_failure(machine):
    save(machine, s=entry())
    result = {
        "content": [{"type": "text", "text": "hi"}, {"type": "image", "mimeType": "image/png"}]
    }
    arguments = json.dumps({"result": result}, indent=1)
    assert (
        machine.run("call", "s", "reply", arguments).stdout == "hi\n[image/png; --json prints it]\n"
    )
    assert machine.json("call", "s", "reply", "-", input=f"\ufeff{arguments}\r\n") == result
    failed = machine.run(
        "call", "s", "reply", json.dumps({"result": result | {"isError": True}}), check=False
    )
    assert (failed.returncode, failed.stdout, "hi" in failed.stderr) == (1, "", True)
    assert "echo" in machine.run("call", "s").stdout
    for words, said in (
        (["eco"], 'mean "echo"'),
        (["echo", "[1]"], "JSON object"),
        (["fail"], "it failed"),
    ):
        assert said in machine.run("call", "s", *words, check=False).stderr
    outcomes = [e["outcome"] for e in machine.json("audit")["entries"]]
    assert outcomes == ["ok", "ok", "tool_error", "unknown_tool", "error"]


def test_audit_follows_what_other_processes_do(machine):
    save(machine, s=entry())
    machine.run("call", "s", "echo")
    following = machine.spawn("audit", "--follow", "--json")
    assert json.loads(following.stdout.readline())["target"] == "s/echo"
    machine.run("call", "s", "about")
    assert json.loads(following.stdout.readline())["target"] == "s/about"


def test_an_edit_and_a_reload_reach_every_replica(machine, redis_env):
    replicas = [
        machine.serve("registry", env=redis_env | {"CLAWSPAN_ALLOW_STDIO": "1"}) for _ in "ab"
    ]
    first, second = (
        {"CLAWSPAN_REGISTRY": r.address, "CLAWSPAN_TOKEN": ROOT_TOKEN} for r in replicas
    )
    client = hub(machine, env=second)
    machine.run("set", "s", json.dumps(entry()), env=first)
    client.wait(lambda: client.received("notifications/tools/list_changed"))
    pid = client.data("s__about")["pid"]
    machine.run("reload", env=first)
    until(lambda: not alive(pid))
    assert machine.json("call", "s", "echo", env=first)["structuredContent"]["name"] == "echo"


def test_with_channels_the_next_reply_after_a_view_offers_to_open_it(machine):
    save(machine, {"apps": {"enabled": True}}, s=entry(app={}))
    with SimulatedGateway(echo=False) as gateway:
        flags = ("--with-channels", "--url", gateway.url, "--token", gateway.token)
        client = hub(machine, *flags, env={"CLAWSPAN_PUBLIC_URL": "https://claw.example"})
        assert "claude/channel" in client.introduction["capabilities"]["experimental"]
        assert {"messages_send", "s__show"} <= {
            t["name"] for t in client.request("tools/list")["tools"]
        }
        client.data("events_poll")
        gateway.write("hello", session_key=CHAT)
        assert (
            client.wait(lambda: client.received("notifications/claude/channel"))[0]["content"]
            == "hello"
        )
        client.data("s__show")
        client.error("messages_send", session_key="nowhere", text="lost")
        for text in ("first", "second"):
            client.data("messages_send", session_key=CHAT, text=text)
        private = hub(machine, *flags)
        private.data("s__show")
        private.data("messages_send", session_key=CHAT, text="third")
        assert ["https://claw.example/apps/open#" in json.dumps(c) for c in gateway.outbox()] == [
            True,
            False,
            False,
        ]

        daemon(machine).kill()
        gateway.write("again", session_key=CHAT)
        client.wait(lambda: len(client.received("notifications/claude/channel")) == 2)
        assert client.data("conversations_list")


def test_with_channels_pushes_on_after_a_restart_though_the_handshake_came_in_one_piece(machine):
    with SimulatedGateway(echo=False) as gateway:
        flags = ("--with-channels", "--url", gateway.url, "--token", gateway.token)
        client = StdioClient(machine.spawn("hub", *flags))
        client.write(
            b'{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":""}}\n'
            b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n'
        )
        client.response(0)
        client.data("events_poll")
        daemon(machine).kill()
        gateway.write("after", session_key=CHAT)
        client.wait(lambda: client.received("notifications/claude/channel"))


@pytest.mark.parametrize("command", [["serve"], ["hub", "--with-channels"]])
def test_a_session_waits_out_a_config_that_is_half_edited_at_a_restart(machine, command):
    with SimulatedGateway(echo=False) as gateway:
        config = {"gateway": {"port": gateway.port, "auth": {"token": gateway.token}}}
        machine.write_config(config)
        client = StdioClient(machine.spawn(*command, stderr=subprocess.PIPE))
        client.initialize()
        client.data("events_poll")
        machine.config_path.write_text("{gateway:")
        daemon(machine).kill()
        gateway.write("meanwhile", session_key=CHAT)
        told = next(line for line in client.process.stderr if b"openclaw.json" in line)
        assert b"Retrying" in told
        machine.write_config(config)
        (pushed,) = client.wait(lambda: client.received("notifications/claude/channel"))
        assert pushed["content"] == "meanwhile"


def test_with_channels_outlasts_a_bridge_elsewhere_and_lends_a_token_no_rights(machine, redis_env):
    def start(service, **options):
        return machine.serve(
            service, env=redis_env | places | {"CLAWSPAN_SECRET_KEY": "k" * 32}, **options
        )

    places = {"CLAWSPAN_TOKEN": ROOT_TOKEN}
    started = {}
    for service in ("oauth", "bridge", "registry"):
        started[service] = start(service)
        places[f"CLAWSPAN_{service.upper()}"] = started[service].address
    with SimulatedGateway(echo=False) as gateway:
        machine.run(
            "gateway", "add", "home", "--url", gateway.url, "--token", gateway.token, env=places
        )
        token = machine.run(
            "token", "create", "tools", "--scope", "call", env=places
        ).stdout.strip()
        refused = machine.run(
            "hub", "--with-channels", env=places | {"CLAWSPAN_TOKEN": token}, check=False
        )
        assert "needs the scope read" in refused.stderr

        client = hub(machine, "--with-channels", env=places)
        client.data("events_poll")
        gateway.write("before")
        client.wait(lambda: client.received("notifications/claude/channel"))
        started["bridge"].kill()
        started["bridge"].wait()
        gateway.write("during")
        start("bridge", listen=started["bridge"].address)
        client.wait(lambda: len(client.received("notifications/claude/channel")) > 1)
        client.data("messages_send", session_key=CHAT, text="after")
        assert [p["content"] for p in client.received("notifications/claude/channel")] == [
            "before",
            "during",
        ]
        assert len(gateway.outbox()) == 1
