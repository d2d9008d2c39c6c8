"""What a person does from the terminal, on the simulated Gateway and on the real one.

`person` is a machine whose commands reach `gateway`.
"""

import base64
import json
import subprocess

from tests.support.stand_ins import PHOTO
from tests.support.waiting import until


def tail(machine, *arguments):
    process = machine.spawn("chat", "tail", *arguments, stderr=subprocess.PIPE)
    assert b"Waiting for events" in process.stderr.readline()
    return process


def test_a_person_sees_a_photo_reacts_replies_with_a_file_edits_and_finds_it(gateway, person):
    events, mark = tail(person, "--json", "--role", "user"), len(gateway.outbox())
    sent = gateway.inject("a red square", sender=8101, photo=True)
    key, photo = sent["session_key"], json.loads(events.stdout.readline())["message"]
    gateway.wait_outbox("sendMessage", contains="8101", after=mark)

    assert key in person.run("chat", "list", "--channel", "telegram").stdout
    shown = person.run("chat", "read", key).stdout
    assert (
        f"{photo['id']}  guest Guest8101\n    a red square\n    [attachment 0: image/png" in shown
    )
    saved = person.json("chat", "download", key, photo["id"])["path"]
    assert (person.root / saved).read_bytes() == PHOTO

    person.run("chat", "react", key, photo["id"], "👍")
    reaction = gateway.wait_outbox("setMessageReaction", contains="👍", after=mark)["params"]
    assert reaction["message_id"] == sent["message_id"]

    (person.root / "notes.txt").write_text("crimson")
    flags = ("--file", "notes.txt", "--reply-to", photo["id"])
    (reply,) = person.json("chat", "send", key, "vermilion, I think", *flags)["messageIds"]
    upload = gateway.wait_outbox("sendDocument", contains="vermilion", after=mark)["params"]
    assert base64.b64decode(upload["document"]["base64"]) == b"crimson"
    assert int(upload["reply_to_message_id"]) == sent["message_id"]

    person.run("chat", "edit", key, reply, "scarlet")
    assert any("scarlet" in json.dumps(call) for call in gateway.outbox(after=mark))
    (match,) = until(lambda: person.json("chat", "search", "vermilion")["matches"])
    person.run("chat", "delete", key, match["messageId"])
    assert gateway.outbox("deleteMessage")[-1]["params"]["message_id"] == int(reply)


def test_a_person_sees_and_denies_an_approval_of_the_agents(gateway, person):
    events = tail(person, "--json", "--type", "exec_approval_requested")
    gateway.inject("exec: uname -r")
    asked = json.loads(events.stdout.readline())["approval"]
    assert "uname -r" in person.run("approvals", "list").stdout
    assert (
        "allow-once"
        in person.run("approvals", "allow", "--always", asked["id"], check=False).stderr
    )
    assert person.json("approvals", "deny", asked["id"])["decision"] == "deny"
    assert asked["id"] not in [a["id"] for a in person.json("approvals", "list")["approvals"]]
    assert person.run("approvals", "allow", asked["id"], check=False).returncode == 1
