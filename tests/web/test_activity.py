"""Gateways, events, approvals and the audit trail."""

import html
import json
import re
from contextlib import contextmanager

import pytest

from clawspan_cli.simulated.driver import SimulatedGateway
from tests.support.upstream import entry
from tests.support.web import Visitor, events_of, text_of

MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def gateway(save):
    with SimulatedGateway(echo=False) as simulated:
        save({}, simulated)
        simulated.inject("hello")  # An approval belongs to a session.
        yield simulated


@contextmanager
def following(visitor, path, **headers):
    """The HTML of each update that the page at `path` would get."""
    live = html.unescape(re.search(r'data-live="(.*?)"', visitor.page(path))[1])
    with visitor.http.stream("GET", live, headers=headers) as response:
        updates = events_of(response)
        yield ("".join([*u.get("add", ()), *u.get("swap", {}).values()]) for u in updates)


def first_with(updates, words):
    return next(update for update in updates if words in text_of(update))


def test_the_gateways_page_follows_their_state(owner, gateway):
    with following(owner, "/gateways") as updates:
        assert gateway.token not in first_with(updates, "default connected")
        gateway.stop()
        first_with(updates, "default unreachable")


def test_chat_text_arrives_as_text_and_a_reconnect_misses_nothing(owner, gateway):
    with following(owner, "/events") as updates:
        next(updates)
        gateway.inject(MARKUP)
        update = first_with(updates, MARKUP)
    assert "<script" not in update
    gateway.inject("while away")
    cursor = re.search(r'id="event-(\d+)"', update)[1]
    with following(owner, "/events", **{"last-event-id": cursor}) as updates:
        assert MARKUP not in text_of(first_with(updates, "while away"))


def test_an_approval_shows_what_would_run_and_needs_the_scope(ui, owner, tokens, gateway):
    with following(owner, "/approvals") as updates:
        approval = gateway.raise_approval(f"echo {MARKUP} \u202e")
        card = first_with(updates, f"echo {MARKUP} \\u202e")
        fields = json.loads(re.findall(r"data-fields='(.*?)'", card)[-1])
        reader = Visitor(ui.url).sign_in(token=tokens["reader"])
        assert "needs the scope approve" in reader.page("/approvals")
        assert reader.post("/approvals/answer", **fields).status_code == 403
        assert gateway.decision(approval) is None
        owner.act("/approvals/answer", **fields)
        assert gateway.decision(approval) == fields["decision"] == "deny"
        first_with(updates, "Denied")
    assert owner.post("/approvals/answer", **fields | {"decision": "allow-once"}).status_code >= 400


def test_the_audit_trail_names_who_acted(ui, owner, save, tokens):
    save({"a": entry()})
    with following(owner, "/audit") as updates:
        caller = Visitor(ui.url).sign_in(token=tokens["caller"])
        caller.act("/settings/mcp/tools/call", server="a", tool="echo", arguments='{"x": "hush"}')
        assert re.search("caller .*tool.call a/echo ok", text_of(first_with(updates, "a/echo")))
    page = owner.page("/audit")
    assert "a/echo" in page and "hush" not in page


def test_another_devices_approval_is_shown_only_when_asked_for(owner, gateway):
    approval = gateway.raise_approval("elsewhere", session_key=None)
    assert "elsewhere" not in owner.page("/approvals")
    card = owner.page("/approvals?all")
    fields = json.loads(re.findall(r"data-fields='(.*?)'", card)[-1])
    owner.act("/approvals/answer", **fields, all=True)
    assert gateway.decision(approval) == "deny"
