import asyncio
import json

import pytest

from clawspan_common.errors import ClawspanError, DeadlineExceeded
from clawspan_registry.upstream import turns
from tests.registry.hub.rig import alive
from tests.support.upstream import entry, logged
from tests.support.waiting import eventually


def shell(script, **more):
    return {"command": "sh", "args": ["-c", script], **more}


async def test_a_probe_reports_filtered_tools_and_utilities_and_leaves_no_process(rig, log):
    tools = ["find", {"name": "get-a", "annotations": {"readOnlyHint": True}}, "get-b"]
    wanted = {"include": ["get-*", "resources_*"], "exclude": ["*-b", "resources_read"]}
    probed = await rig.probe(entry(log, tools=tools, scheme="n") | {"toolFilter": wanted})
    assert (probed.tools, probed.utilities, probed.filtered) == (["get-a"], ["resources_list"], 2)
    assert probed.annotated and probed.resources and probed.prompts and not probed.warnings
    assert probed.list_changed == {"tools": True, "resources": False, "prompts": False}
    assert not alive(*logged(log, "start"))


@pytest.mark.parametrize(
    ("cursors", "tools", "looped"),
    [(["", "2"], "abc", False), (["x", "y", "x"], "abc", True), (["", ""], "ab", True)],
)
async def test_an_empty_cursor_is_a_cursor_and_a_loop_ends(rig, cursors, tools, looped):
    probed = await rig.probe(entry(tools=list("abc"), cursors=cursors))
    assert probed.tools == list(tools)
    assert any("loop" in warning for warning in probed.warnings) == looped


@pytest.mark.parametrize(
    "banner", ["Ready!\n", "Ready! ", '{"level": "Ready!"}\r\n', "Ready!\n" * 99]
)
async def test_a_banner_on_stdout_is_one_warning(rig, banner):
    probed = await rig.probe(entry(tools=["a"], banner=banner))
    assert probed.tools == ["a"]
    assert ["Ready!" in warning for warning in probed.warnings] == [True]


async def test_odd_tools_are_warnings_and_spoil_nothing(rig):
    sound = {"name": "sound", "inputSchema": {"type": "object"}}
    odd = [{"name": "bare"}, {"inputSchema": {}}, 7, sound | {"name": "x", "description": 1}]
    probed = await rig.probe(entry(raw_tools=[*odd, sound, sound]))
    assert probed.tools == ["bare", "x", "sound"]
    assert len(probed.warnings) == 5


async def test_a_failure_shows_the_exit_code_and_stderr_without_secrets(rig):
    script = 'seq 9000 >&2; echo "bad key $API_KEY or $1" >&2; exit 7'
    server = shell(script, env={"API_KEY": "literal-value"})
    server["args"] += ["sh", "${MY_TOKEN}"]
    with pytest.raises(
        ClawspanError, match=r"(?s)code 7.*9000\nbad key \*\*\* or \*\*\*$"
    ) as failure:
        await rig.probe(server, MY_TOKEN="from-outside")
    assert len(failure.value.message) < 800


@pytest.mark.parametrize(
    ("server", "said"),
    [
        ({"command": "no-such-program"}, "Cannot start no-such-program"),
        ({"command": "sh", "cwd": "nowhere"}, "nowhere is not a folder"),
        ({"command": "sh", "args": ["a\0b"]}, "Mend `args`"),
        (shell("sleep 30 & exit 4"), "code 4"),
        (shell("exec >&-; sleep 30"), "closed its stdout"),
        (shell("kill -9 $$"), "signal 9"),
    ],
)
async def test_a_server_that_cannot_run_says_why(rig, server, said):
    with pytest.raises(ClawspanError, match=said):
        await rig.probe(server)


async def test_an_unset_variable_is_named_and_nothing_starts(rig, log):
    with pytest.raises(ClawspanError, match="ABSENT"):
        await rig.probe(entry(log) | {"env": {"KEY": "${ABSENT}"}})
    assert not log.exists()


async def test_a_hung_server_times_out_and_is_ended_with_its_children(rig, log):
    script = f"sleep 300 & echo start $! >{log}; echo start $$ >>{log}; echo stuck >&2; wait"
    with pytest.raises(DeadlineExceeded, match=r"0.5 s.*stuck"):
        await rig.probe(shell(script, connectionTimeoutMs=500))
    assert [alive(pid) for pid in logged(log, "start")] == [False, False]


async def test_hung_servers_hold_up_no_other(rig, log):
    count = 3 * turns.AT_ONCE
    hung = shell(f"echo start $$ >>{log}; exec sleep 300", connectionTimeoutMs=300_000)
    probes = [asyncio.create_task(rig.probe(hung)) for _ in range(count)]
    await eventually(lambda: len(logged(log, "start")) == count)
    for probing in probes:
        probing.cancel()
    await asyncio.wait(probes)
    assert not any(map(alive, logged(log, "start")))


async def test_a_cancelled_probe_leaves_no_process(rig, log):
    probing = asyncio.create_task(rig.probe(entry(log, gate="never")))
    (pid,) = await eventually(lambda: logged(log, "start"))
    probing.cancel()
    await asyncio.wait([probing])
    assert not alive(pid)


async def test_a_child_gets_only_safe_variables_and_those_passed_on_purpose(rig):
    own = {"NODE_OPTIONS": "x", " ld_preload": "x", "AWS_CONFIG_FILE": "x", "GH_TOKEN": "t", "N": 1}
    rig.save({"s": entry() | {"env": own}})
    host = {"PRIVATE": "x", "TERM": "() { :; }", "GOPATH": "/go", "CLAWSPAN_PASS_ENV": "GOPATH"}
    client = await rig.connect(origin=rig.origin(**host))
    env = (await client.data("s__about"))["env"]
    added = {"MCP_PROCESS_TREE", "LC_CTYPE", "__CF_USER_TEXT_ENCODING"}
    assert set(env) - added == {"HOME", "PATH", "GH_TOKEN", "N", "GOPATH"}
    assert "env.NODE_OPTIONS is blocked" in client.notices[0]


def test_probing_a_stdio_server_imports_neither_the_sdk_nor_httpx(machine):
    machine.write_config({"mcp": {"servers": {"s": entry(tools=["a"])}}})
    done = machine.run("probe", "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert json.loads(done.stdout)["tools"] == ["s__a"]
    assert "clawspan_registry.upstream.stdio" in imported
    assert not imported & {"mcp", "httpx", "pydantic", "grpc"}
