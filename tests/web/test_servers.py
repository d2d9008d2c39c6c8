"""`/settings/mcp`, its editor and the tool browser."""

import html
import json
import random
import re
import shlex

import pytest

from clawspan_cli.simulated.driver import SimulatedGateway
from clawspan_web.pages.places import line_of
from clawspan_web.pages.tools import blocks_of, parameters_of, starter_of
from tests.support.oidc_mock import MockProvider
from tests.support.upstream import entry, logged
from tests.support.web import Visitor, text_of

HOME = "/settings/mcp"
MARKUP = "<img src=x onerror=alert(1)></textarea>'\"&amp;"


def saved(ui):
    return json.loads(ui.machine.config_path.read_text())["mcp"]["servers"]


def shown(reply):
    return text_of("".join(reply["swap"].values()))


def test_the_page_counts_and_describes_the_servers_and_starts_none(owner, save, tmp_path):
    log = tmp_path / "log"
    save(
        {
            "a": entry(log) | {"toolFilter": {"include": ["e*"], "exclude": ["exit"]}},
            "off": entry(log) | {"enabled": False, "requestTimeoutMs": 1500},
            "docs": {"url": "https://docs.example/mcp", "transport": "sse", "auth": "oauth"},
            "lost": {"command": "no-such-program"},
        }
    )
    text = text_of(owner.page(HOME))
    assert "Total 4 Enabled 3 OAuth 1 Filtered 1" in text
    for part in ("only e*, except exit", "Request 1.5 s", "docs sse OAuth: login needed"):
        assert part in text
    assert re.search(r"error [^.]*no-such-program", text)
    assert not logged(log, "start")


@pytest.mark.parametrize("name", ["it's $(x) `y`", "-rf", MARKUP])
def test_a_name_stays_text_and_one_word_of_a_command(owner, save, name):
    save({name: entry()})
    page = owner.page(HOME)
    assert "<img src=x" not in page
    command = html.unescape(re.search(r"<code>(clawspan probe .*?)</code>", page)[1])
    assert shlex.split(command)[2:] == ["--"] * name.startswith("-") + [name]
    assert "connected 10 tools" in shown(owner.act(f"{HOME}/probe", server=name))


def test_secrets_never_reach_the_browser_and_survive_a_save(ui, owner, save):
    servers = {
        "web": {
            "url": "https://user:hush1@a.example/mcp?token=hush2",
            "headers": {"Authorization": "Bearer hush3"},
        },
        "tool": {"command": "x", "args": ["--api-key", "hush4"], "env": {"API_KEY": "hush5"}},
    }
    save(servers)
    assert "hush" not in owner.page(HOME)
    section = json.loads(owner.editor()[0])
    section["servers"]["web"]["requestTimeoutMs"] = servers["web"]["requestTimeoutMs"] = 5000
    assert "hush" not in json.dumps(owner.save(section))
    assert saved(ui) == servers


def test_a_concurrent_edit_is_a_conflict(ui, owner, save):
    text, revision = owner.editor()
    save({"theirs": entry()})
    refused = owner.post(f"{HOME}/save", text=text, revision=revision)
    assert (refused.status_code, list(refused.json()["swap"])) == (409, ["outcome"])
    assert owner.post(f"{HOME}/save", text=text, revision="").status_code == 400
    assert list(saved(ui)) == ["theirs"]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("{\n servers: {\n  a: {command: 'x',, }\n }\n}", 3),
        (
            "\ufeff//\r\n{servers: {'a.b': {\r\ncommand: 'x',\r\nargs: [\r\n'y',\r\n7]}}}\r\n",
            6,
        ),
        ("{\n apps: {\n\n  enabled: 'yes'}}", 4),
    ],
)
def test_a_fault_is_shown_at_its_line_and_nothing_is_saved(ui, owner, text, line):
    refused = owner.post(f"{HOME}/save", text=text, revision=owner.editor()[1])
    assert refused.status_code == 400
    assert f"Not saved Line {line} :" in shown(refused.json())
    assert saved(ui) == {}


def test_a_fault_without_a_line_still_names_its_place(owner):
    refused = owner.post(f"{HOME}/save", text="[]", revision=owner.editor()[1])
    assert "mcp must be an object" in shown(refused.json())


def test_each_value_of_a_random_section_is_found_on_its_line():
    rng = random.Random(8)

    def grow(path, depth):
        if depth > 3 or (depth and rng.random() < 0.3):
            return f"at {path}"
        keys = rng.sample(["a", "b.c", "d e", "[", "//", "é"], 3)
        if depth and rng.random() < 0.3:
            return [grow(f"{path}.{index}", depth + 1) for index in range(3)]
        return {key: grow(f"{path}.{key}", depth + 1) for key in keys}

    for _ in range(10):
        text = json.dumps(grow("mcp", 0), indent=1, ensure_ascii=False)
        for number, line in enumerate(text.split("\n"), 1):
            for path in re.findall(r'"at (.*)"', line):
                assert line_of(text, path) == line_of(text, f"{path}.absent") == number


def test_a_broken_entry_leaves_the_editor_to_mend_it(ui, owner, save):
    save({"a": {"command": 7}})
    assert "command" in text_of(owner.page(HOME))
    owner.save({"servers": {"a": {"command": "x"}}})
    assert saved(ui) == {"a": {"command": "x"}}


def test_a_server_is_added_and_switched(ui, owner):
    owner.act(f"{HOME}/add", server="a", launch="run 'two words'")
    assert owner.post(f"{HOME}/add", server="a", launch="other").status_code == 409
    for launch in ("'open", " "):
        assert owner.post(f"{HOME}/add", server="b", launch=launch).status_code == 400
    assert "Total 1 Enabled 0" in shown(owner.act(f"{HOME}/switch", server="a", enabled=False))
    assert saved(ui) == {"a": {"command": "run", "args": ["two words"], "enabled": False}}
    owner.act(f"{HOME}/switch", server="a", enabled=True)
    assert "enabled" not in saved(ui)["a"]


def test_a_token_can_do_what_its_scopes_and_limits_allow(ui, save, tokens):
    save({"a": entry(), "hidden": entry()})
    reader, limited = (Visitor(ui.url).sign_in(token=tokens[who]) for who in ("reader", "limited"))
    text, revision = reader.editor()
    refusals = [
        reader.post(f"{HOME}/switch", server="a", enabled=False),
        reader.post(f"{HOME}/save", text=text, revision=revision),
        reader.post(f"{HOME}/tools/call", server="a", tool="echo", arguments=""),
        reader.post(f"{HOME}/probe", server="a"),
        reader.http.get("/audit"),
    ]
    assert [refusal.status_code for refusal in refusals] == [403] * 5
    assert ">hidden<" not in limited.page(HOME) and ">hidden<" in reader.page(HOME)
    assert limited.post(f"{HOME}/tools/list", server="hidden").status_code in (403, 404)
    assert "echo" in shown(limited.act(f"{HOME}/tools/list", server="a"))
    caller = Visitor(ui.url).sign_in(token=tokens["caller"])
    assert "scope read" in caller.http.get(HOME).text


def test_save_and_publish_reports_each_outcome(ui, owner, save):
    with SimulatedGateway() as gateway:
        save({}, gateway)
        edit = {"text": "{servers: {a: {url: 'https://a.example/mcp'}}}", "publish": "yes"}
        reply = owner.act(f"{HOME}/save", revision=owner.editor()[1], **edit)
        assert "Published to default Added a" in shown(reply)
    reply = owner.act(f"{HOME}/save", revision=owner.editor()[1], **edit)
    assert re.search("Saved to .* Not published", shown(reply))


def test_a_login_is_finished_by_the_callback_and_ended_by_the_button(ui, owner, save):
    with MockProvider() as provider:
        save({"docs": provider.entry()})
        callback = provider.approve(owner.act(f"{HOME}/login", server="docs")["go"])
        stranger = Visitor(ui.url)
        forged = stranger.http.get("/oauth/callback", params={"code": "x", "state": MARKUP})
        assert forged.status_code >= 400 and "<img src=x" not in forged.text
        assert "Logged in to docs" in stranger.page(callback)
        assert "OAuth: logged in" in owner.page(HOME)
        assert "login needed" in shown(owner.act(f"{HOME}/logout", server="docs"))


def test_the_tool_browser_lists_and_calls_and_keeps_markup_as_text(owner, save, tmp_path):
    log = tmp_path / "log"
    schema = {
        "properties": {MARKUP: {"type": "string", "description": MARKUP}},
        "required": [MARKUP],
    }
    odd = {"name": "odd", "description": MARKUP, "inputSchema": {"type": "object"} | schema}
    save({"a": entry(log, tools=["reply", odd])})
    owner.page(f"{HOME}/tools", server="a")
    assert not logged(log, "start")
    listed = owner.act(f"{HOME}/tools/list", server="a")
    result = json.dumps(
        {"result": {"content": [{"type": "text", "text": MARKUP}], "isError": True}}
    )
    called = owner.act(f"{HOME}/tools/call", server="a", tool="reply", arguments=result)
    for reply in (listed, called):
        assert MARKUP in shown(reply) and "<img src=x" not in json.dumps(reply)
    assert "reported a failure" in shown(called)
    for arguments in ("{", "[]"):
        refused = owner.post(f"{HOME}/tools/call", server="a", tool="reply", arguments=arguments)
        assert refused.status_code == 400
    assert logged(log, "call") == ["reply"]


def test_odd_schemas_and_results_are_shown_as_far_as_they_go():
    assert parameters_of("true") == parameters_of('{"properties": []}') == []
    fields = {"a": True, "b": {"type": ["string"], "enum": [2]}, "c": {"type": "integer"}}
    parameters = parameters_of(json.dumps({"properties": fields, "required": ["b", "c", {}]}))
    assert json.loads(starter_of(parameters)) == {"b": 2, "c": 0}
    pictures = [
        {"type": "image", "mimeType": f"image/{k}", "data": "AA"} for k in ("png", "svg+xml")
    ]
    blocks = blocks_of(json.dumps({"content": [*pictures, 7]}))
    assert [block.picture for block in blocks] == ["data:image/png;base64,AA", "", ""]


def test_a_number_of_any_length_is_shown_here_and_by_call(ui, owner, save):
    save({"a": entry(tools=["raw"])})
    number = "9" * 5000
    answer = '{"jsonrpc":"2.0","id":ID,"result":{"structuredContent":{"n":' + number + "}}}"
    arguments = json.dumps({"text": answer})
    reply = owner.act(f"{HOME}/tools/call", server="a", tool="raw", arguments=arguments)
    assert number in str(reply)
    assert number in ui.machine.run("call", "a", "raw", arguments).stdout
    exact = arguments.replace(number, "0.1234567890123456789012")
    for flags in ((), ("--json",)):
        assert (
            "0.1234567890123456789012" in ui.machine.run("call", "a", "raw", exact, *flags).stdout
        )


def test_the_ui_starts_the_daemon_again(ui, owner):
    ui.machine.run("down")
    assert "Total 0" in text_of(owner.page(HOME))
