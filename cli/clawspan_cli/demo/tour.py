"""Drives a real `clawspan serve` through a conversation, an approval and an outage."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clawspan_cli.daemon.control import CLAWSPAN
from clawspan_cli.demo.client import Client, Json
from clawspan_cli.simulated.driver import OWNER_CHAT, SimulatedGateway
from clawspan_common.errors import FailedPrecondition
from clawspan_common.settings import PREFIX


def run(split: bool) -> None:
    with SimulatedGateway() as gateway, _throwaway_state(split) as (folder, env):
        print(f"Started a simulated Gateway at {gateway.url}. Its chats and agent are made up.")
        _clawspan(env, "up", *["--split"] * split)
        processes = json.loads(_clawspan(env, "ps", "--json"))["processes"]
        print("Started", ", ".join(f"{p['name']} (pid {p['pid']})" for p in processes) + ".")
        (folder / "token").write_text(gateway.token)
        command = [*CLAWSPAN, "serve", "--url", gateway.url, "--token-file", str(folder / "token")]
        with subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as server:
            tour = Tour(gateway, Client(server))
            tour.converse()
            tour.approve()
            tour.survive_an_outage()
    print("\nTo try this from your own MCP client, have it run `clawspan serve --demo`.")
    print('For a real Gateway, change "command": "openclaw" to "clawspan" in its config.')


@contextmanager
def _throwaway_state(split: bool) -> Iterator[tuple[Path, dict[str, str]]]:
    """The demo has a daemon of its own, and sees neither the user's state nor a deployment."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith((PREFIX, "OPENCLAW_"))
        or (split and name.startswith(f"{PREFIX}REDIS_"))
    }
    with tempfile.TemporaryDirectory(prefix="clawspan-demo-") as folder:
        own = {"STATE_DIR": folder, "CONTEXT": "local", "REDIS_NAMESPACE": Path(folder).name}
        env |= {PREFIX + name: value for name, value in own.items()}
        try:
            yield Path(folder), env
        finally:
            _clawspan(env, "down")


def _clawspan(env: dict[str, str], *arguments: str) -> str:
    done = subprocess.run([*CLAWSPAN, *arguments], env=env, capture_output=True, text=True)
    if done.returncode:
        raise FailedPrecondition(done.stderr.strip().removeprefix("clawspan: "))
    return done.stdout


def _show(who: str, what: str) -> None:
    print(f"   {who:<23}{what}", flush=True)


class Tour:
    def __init__(self, gateway: SimulatedGateway, client: Client) -> None:
        self._gateway, self._client, self._cursor = gateway, client, 0
        tools = client.request("tools/list", {})["tools"]
        client.call("conversations_list")
        print(f"Connected an MCP client to `clawspan serve`, which offers {len(tools)} tools.")

    def converse(self) -> None:
        print("\n1. A conversation")
        self._write("Is the release still on for Friday?")
        self._show_message("user")
        for chat in self._client.call("conversations_list")["conversations"]:
            _show("conversations_list", f"{chat['sessionKey']} on {chat['channel']}")
        answer = "Yes, Friday at noon."
        self._client.call("messages_send", session_key=OWNER_CHAT, text=answer)
        _show("messages_send", answer)
        _show("the chat receives", self._gateway.outbox("sendMessage")[-1]["params"]["text"])

    def approve(self) -> None:
        print("\n2. An approval")
        self._write("exec: df -h")
        self._show_message("user")
        _show("events_wait", self._next(type="exec_approval_requested")["type"])
        (approval,) = self._client.call("permissions_list_open")["approvals"]
        _show("permissions_list_open", f"the agent wants to run: {approval['request']['command']}")
        self._client.call("permissions_respond", kind="exec", id=approval["id"], decision="deny")
        _show("permissions_respond", "deny")
        _show("the Gateway records", str(self._gateway.decision(approval["id"])))

    def survive_an_outage(self) -> None:
        print("\n3. An outage")
        self._gateway.stop(kill=True)
        _show("the Gateway", "crashes")
        self._write("Did this get lost?")
        self._gateway.start()
        _show("the Gateway", "is back, and takes the message before clawspan has reconnected")
        self._show_message("user")

    def _write(self, text: str) -> None:
        _show("the owner writes", text)
        self._gateway.inject(text)

    def _show_message(self, role: str) -> None:
        _show("events_wait", f"message: {self._next(role=role)['text']}")

    def _next(self, **wanted: str) -> Json:
        while event := self._client.call("events_wait", after_cursor=self._cursor)["event"]:
            self._cursor = event["cursor"]
            if wanted.items() <= event.items():
                return dict(event)
        raise FailedPrecondition(f"No event with {wanted} arrived. That is a fault in clawspan.")
