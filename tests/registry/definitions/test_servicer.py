import asyncio
import json

import pytest

from clawspan_common.errors import (
    Conflict,
    FailedPrecondition,
    InvalidArgument,
    NotFound,
    PermissionDenied,
)
from clawspan_common.rpc.access import ROOT, Caller, Scope

STDIO = {
    "command": "sh",
    "args": ["--token", "hunter2-a", "--password", "hunter2-b", "postgres://u:hunter2-c@h/db"],
    "env": {"AWS_SECRET_ACCESS_KEY": "hunter2-d", "PIN": 12344321, "MODE": "z", "TOKEN": "${HOME}"},
}
HTTP = {
    "url": "https://u:hunter2-e@example.com/mcp?api_key=hunter2-f",
    "headers": {"Authorization": "Bearer hunter2-g", "X-Api-Key": "${HOME}"},
}


async def test_no_report_holds_a_literal_secret_and_references_stay(registry):
    await registry.set("stdio", **STDIO)
    await registry.set("http", **HTTP)
    reports = [await registry.call(rpc) for rpc in ("ListServers", "GetStatus", "CheckServers")]
    reports.append(await registry.call("GetConfig", path="mcp"))
    assert not any(secret in str(r) for r in reports for secret in ("hunter2", "12344321"))
    shown = await registry.servers(reveal=False)
    assert shown["http"]["headers"] == {"Authorization": "Bearer ***", "X-Api-Key": "${HOME}"}
    assert await registry.servers() == {"stdio": STDIO, "http": HTTP}
    assert await registry.findings("stdio") == ["literal-secret"] * 4
    assert await registry.findings("http") == ["literal-secret"] * 2


async def test_the_value_of_a_secret_variable_stays_out_of_the_launch_line(on_file):
    on_file.origin.env.update(MY_TOKEN="hunter2", FOLDER="/srv")
    await on_file.set("a", command="${FOLDER}/run", args=["${MY_TOKEN}", "${secret:k}"])
    assert (await on_file.call("GetStatus")).servers[0].launch == "/srv/run *** ${secret:k}"


async def test_saving_masks_back_keeps_the_secrets_even_when_arguments_move(registry):
    await registry.set("a", **STDIO)
    shown = (await registry.servers(reveal=False))["a"]
    shown["args"] = ["--verbose", *shown["args"][2:], *shown["args"][:2]]
    shown["env"]["MODE"] = "__OPENCLAW_REDACTED__"
    await registry.set("a", **shown)
    args = ["--verbose", *STDIO["args"][2:], *STDIO["args"][:2]]
    assert await registry.servers() == {"a": STDIO | {"args": args}}


@pytest.mark.parametrize(
    "change",
    [
        {"headers": {"X-Other-Token": "***"}},
        {"url": "https://***:***@example.com/other"},
        {"url": "https://elsewhere.example.com/mcp"},
        {"args": ["--token=***"]},
        {"args": ["-u", "other:***"]},
    ],
)
async def test_a_mask_is_never_saved_nor_its_secret_sent_elsewhere(on_file, change):
    await on_file.set("a", **HTTP)
    shown = (await on_file.servers(reveal=False))["a"]
    with pytest.raises(InvalidArgument, match="mask"):
        await on_file.set("a", **shown | change)
    assert await on_file.servers() == {"a": HTTP}


async def test_stars_that_hide_nothing_are_saved(on_file):
    entry = {"command": "x", "env": {"MATCH": "user:***"}}
    await on_file.set("a", **entry)
    assert await on_file.servers() == {"a": entry}


async def test_the_whole_section_is_saved_by_its_revision(registry):
    await registry.set("a", **HTTP)
    read = await registry.call("GetConfig", path="mcp")
    edited = "// a note\n" + read.value_json.replace("{", "{sessionIdleTtlMs: 0,", 1)
    await registry.call("SetConfig", path="mcp", value_json=edited, revision=read.revision)
    assert await registry.servers() == {"a": HTTP}
    with pytest.raises(Conflict):
        await registry.call("SetConfig", path="mcp", value_json="{}", revision=read.revision)


async def test_an_origin_may_be_in_punycode_and_end_in_one_slash(on_file):
    path = "mcp.apps.sandboxOrigin"
    await on_file.call("SetConfig", path=path, value_json='"https://xn--strae-oqa.example/"')
    with pytest.raises(InvalidArgument, match="without a path"):
        await on_file.call("SetConfig", path=path, value_json='"https://a.example//"')


async def test_each_fault_of_a_section_has_its_place(on_file):
    text = "{servers: {a: {args: [1]}, b: {url: 'ftp://h'}}}"
    with pytest.raises(InvalidArgument) as caught:
        await on_file.call("SetConfig", path="mcp", value_json=text)
    paths = [issue["path"] for issue in json.loads(caught.value.details["issues"])]
    assert paths == ["mcp.servers.a.args.0", "mcp.servers.b.url"]


async def test_keys_are_reached_by_their_paths(on_file):
    await on_file.call("SetConfig", path='mcp.servers["my.server"].args[0]', value_json='"x"')
    await on_file.call("SetConfig", path="mcp.apps.enabled", value_json="true")
    await on_file.call("UnsetConfig", path="mcp.apps")
    assert json.loads(on_file.path.read_text()) == {
        "mcp": {"servers": {"my.server": {"args": ["x"]}}}
    }
    with pytest.raises(NotFound):
        await on_file.call("GetConfig", path="mcp.apps.enabled")
    for path in (
        "gateway.port",
        "mcp..a",
        "",
        "mcp.apps.sandboxPort",
        "mcp.unknown",
        "mcp.servers",
    ):
        with pytest.raises(InvalidArgument):
            await on_file.call("SetConfig", path=path, value_json="70000")


@pytest.mark.parametrize(
    ("name", "entry", "why"),
    [
        ("__proto__", "{}", "reserves"),
        ("a", '{"mcpServers": {"b": {"command": "run"}}}', "clawspan import"),
        ("a", '{"url": "${UNSET}"}', "no value for"),
        ("a", '{"url": "http://192.168.1.300:3000/mcp"}', "https URL"),
        ("a", '{"url": "http://127.0.0.1.8080/mcp"}', "https URL"),
        ("a", '{"url": "http://xn--a/mcp"}', "https URL"),
        ("a", '{"env": {"$include": "/etc/passwd"}}', "by hand"),
        ("a", '{"env": {"A": {"source": "env", "id": "A"}}}', "string, number or boolean"),
        ("a", '{"requestTimeoutMs": 1e999}', "not finite"),
        ("a", r'{"command": "\ud800"}', "Unicode"),
        ("a", '{"a":' * 40 + "1" + "}" * 40, "nested"),
        ("a", '{"transport": "stdio"}', "needs a command"),
        ("a", '{"url": "https://h", "oauth": {"identity": "per-requester"}}', "needs auth"),
        ("a", '{"command": null}', "must be a string"),
        ("a", "{command: 'run'}", "not valid JSON"),
    ],
)
async def test_what_openclaw_would_refuse_is_not_saved(on_file, name, entry, why):
    with pytest.raises(InvalidArgument, match=why):
        await on_file.call("SetServer", name=name, entry_json=entry)
    assert not on_file.path.exists()


async def test_old_keys_are_saved_in_the_current_form_which_wins(on_file):
    await on_file.set("a", timeout=1.1, connect_timeout=5, connectionTimeoutMs=7, disabled=True)
    wanted = {"requestTimeoutMs": 1100, "connectionTimeoutMs": 7, "enabled": False}
    assert await on_file.servers() == {"a": wanted}


async def test_writes_at_once_all_land(registry):
    await asyncio.gather(*(registry.set(f"s{n}", command="run") for n in range(30)))
    assert len(await registry.servers()) == 30


async def test_a_mistyped_name_gets_a_suggestion(on_file):
    await on_file.set("context7", command="run")
    with pytest.raises(NotFound, match='Did you mean "context7"'):
        await on_file.call("RemoveServer", name="Contxt7")


async def test_doctor_finds_what_openclaw_misses(on_file):
    env = {"NODE_OPTIONS": "x", "A": "${UNSET}", "B": "${secret:absent}"}
    await on_file.set("a", command="sh", env=env)
    found = ["unset-variable", "unset-variable", "blocked-env", "needs-hub"]
    assert await on_file.findings("a") == found


async def test_a_limited_token_sees_and_changes_only_its_servers(registry):
    registry.origin.Clear()
    await registry.set("mine", **HTTP)
    await registry.set("other", **HTTP)
    registry.caller = Caller("limited", frozenset({Scope.ADMIN}), servers=frozenset({"mine"}))
    assert list(await registry.servers()) == ["mine"]
    with pytest.raises(NotFound):
        await registry.call("RemoveServer", name="other")
    for refused in (registry.set("other"), registry.call("GetConfig", path="mcp")):
        with pytest.raises(PermissionDenied):
            await refused
    registry.caller = Caller("reader", frozenset({Scope.READ}))
    for refused in (registry.servers(reveal=True), registry.call("CheckServers", probe=True)):
        with pytest.raises(PermissionDenied):
            await refused


async def test_for_callers_elsewhere_programs_and_variables_need_the_operators_word(
    registry, monkeypatch
):
    registry.caller = ROOT
    for name in ("MCP_LISTED", "UNLISTED", "CLAWSPAN_OURS"):
        monkeypatch.setenv(name, "value")
    entry = json.dumps({"command": "touch", "args": [str(registry.path.with_name("ran"))]})
    with pytest.raises(FailedPrecondition, match="CLAWSPAN_ALLOW_STDIO"):
        await registry.call("SetServer", name="a", entry_json=entry, probe=True)
    assert not registry.path.with_name("ran").exists()

    monkeypatch.setenv("CLAWSPAN_ALLOW_STDIO", "true")
    monkeypatch.setenv("CLAWSPAN_EXPAND_VARS", "MCP_*, CLAWSPAN_*")
    await registry.set("a", command="sh", args=["${MCP_LISTED}", "${UNLISTED}", "${CLAWSPAN_OURS}"])
    assert (await registry.call("GetStatus")).servers[
        0
    ].launch == "sh value ${UNLISTED} ${CLAWSPAN_OURS}"
    assert await registry.findings("a") == ["unset-variable"] * 2
    assert (await registry.call("CheckServers")).host
