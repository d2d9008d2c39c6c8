"""When servers start, stop, pause and are replaced."""

from contextlib import aclosing

import pytest

from clawspan_cli.compose import composed
from clawspan_common.errors import Unavailable
from clawspan_common.mcp.jsonrpc import RpcError
from clawspan_common.rpc.access import LOCAL
from clawspan_registry.definitions.store import open_definitions
from clawspan_registry.hub import health
from clawspan_registry.hub.reload import request_reload
from tests.registry.hub.rig import Rig, alive
from tests.support.upstream import entry, logged
from tests.support.waiting import eventually

CHANGED = "notifications/tools/list_changed"
SHARED = {"clawspan": {"shared": True}}


async def gone(*pids):
    await eventually(lambda: not any(map(alive, pids)))


async def test_a_cached_catalog_is_listed_without_a_start_and_the_first_call_starts_one(rig, log):
    rig.save({name: entry(log, scheme=name, instructions="Be kind.") for name in "ab"})
    names = await (await rig.connect()).tools()
    client = await rig.connect()
    assert await client.tools() == names
    for method in ("prompts/list", "resources/list", "resources/templates/list"):
        assert len(*(await client.request(method)).values()) == 2
    await client.request("logging/setLevel", {"level": "info"})
    assert client.introduction["instructions"] == "# a\n\nBe kind.\n\n# b\n\nBe kind."
    assert len(logged(log, "start")) == 2
    assert str(await client.pid("a")) == logged(log, "start")[2]
    assert len(logged(log, "start")) == 3


async def test_a_server_that_was_only_listed_stops_soon(rig, log, monkeypatch):
    monkeypatch.setattr("clawspan_registry.hub.runtime.LINGER_SECONDS", 0.05)
    rig.save({"listed": entry(log), "used": entry()})
    client = await rig.connect()
    used = await client.pid("used")
    await client.tools()
    await gone(*logged(log, "start"))
    assert await client.pid("used") == used


async def test_each_session_has_its_own_child_with_its_folder_and_variables(rig):
    rig.save({"s": entry() | {"env": {"WHO": "${NAME}"}}})
    for name in ("one", "two"):
        (folder := rig.folder / name).mkdir()
        about = await (await rig.connect(origin=rig.origin(folder, NAME=name))).data("s__about")
        assert (about["cwd"], about["env"]["WHO"]) == (str(folder.resolve()), name)


async def test_the_whole_tree_ends_with_its_session(rig):
    rig.save({"s": entry()})
    leaving, staying = await rig.connect(), await rig.connect()
    pids, other = (await leaving.data("s__spawn"))["pids"], await staying.pid("s")
    await leaving.close()
    await gone(*pids)
    assert await staying.pid("s") == other


async def test_an_idle_server_stops_but_not_in_a_call_and_starts_again(rig):
    rig.save({"s": entry()}, {"sessionIdleTtlMs": 50})
    client = await rig.connect()
    first = (await client.data("s__wait", seconds=0.3))["pid"]
    await gone(first)
    assert await client.pid("s") != first


async def test_a_shared_server_is_one_process_until_its_last_session_ends(rig):
    rig.save({"s": entry() | {"env": {"KEY": "${KEY}"}} | SHARED})
    places = [(rig.folder, "k"), ("/", "k"), ("/", "another")]
    first, second, stranger = [await rig.connect(origin=rig.origin(at, KEY=k)) for at, k in places]
    pid = await first.pid("s")
    assert await second.pid("s") == pid != await stranger.pid("s")
    await first.close()
    assert await second.pid("s") == pid
    await second.close()
    await gone(pid)


async def test_a_shared_server_s_messages_never_reach_the_wrong_client(rig, log):
    rig.save({"s": entry(log) | SHARED | {"supportsParallelToolCalls": True}})
    first, second = [await rig.connect({"sampling": {}}) for _ in range(2)]
    token = {"_meta": {"progressToken": 1}}
    await first.start("tools/call", {"name": "s__wait"} | token)
    await eventually(lambda: logged(log, "call"))
    echoed = await second.request("tools/call", {"name": "s__echo"} | token)
    assert echoed["structuredContent"]["_meta"] != token["_meta"]
    (reply,) = (await second.data("s__ask", method="sampling/createMessage"))["replies"]
    await second.data("s__say", messages=[{"method": "notifications/message", "params": {}}])
    assert "error" in reply
    assert first.heard == []


async def test_a_list_change_is_passed_on_and_stays_out_of_other_sessions(rig):
    rig.save({"s": entry()})
    client = await rig.connect()
    await client.data("s__grow")
    await client.hears(CHANGED)
    assert "s__grown" in await client.tools()
    assert await client.data("s__grown")
    assert "s__grown" not in await (await rig.connect()).tools()


async def test_a_stale_cache_is_corrected_when_the_server_starts(rig):
    script = rig.folder / "server"

    def offer(*tools):
        server = entry(tools=tools)
        script.write_text(
            "exec " + " ".join(f"'{word}'" for word in [server["command"], *server["args"]])
        )

    rig.save({"s": {"command": "sh", "args": [str(script)]}})
    offer("echo")
    await (await rig.connect()).tools()
    offer("echo", "new")
    client = await rig.connect()
    await client.data("s__echo")
    await client.hears(CHANGED)
    assert await (await rig.connect()).tools() == ["s__echo", "s__new"]
    offer("newer")
    assert await (await rig.connect()).data("s__newer")


async def test_an_edit_reconnects_that_server_alone_and_lets_its_call_finish(rig, log):
    rig.save({"a": entry(log), "b": entry()})
    client, gate = await rig.connect(), rig.folder / "gate"
    old, untouched = await client.pid("a"), await client.pid("b")
    waiting = await client.start_call("a__wait", path=str(gate))
    await eventually(lambda: "wait" in logged(log, "call"))
    rig.save({"a": entry(name="edited"), "b": entry() | {"toolFilter": {"exclude": ["echo"]}}})
    await client.hears(CHANGED)
    assert await client.pid("a") != old
    assert await client.pid("b") == untouched
    assert await client.refusal("tools/call", {"name": "b__echo"})
    gate.touch()
    assert (await client.response(waiting))["result"]["structuredContent"] == {"pid": old}
    await gone(old)


async def test_the_call_after_an_edit_obeys_it_however_soon(rig, monkeypatch):
    monkeypatch.setattr("clawspan_registry.hub.pool.TICK_SECONDS", 3600)
    rig.save({"s": entry()})
    client = await rig.connect()
    for _ in range(5):
        assert await client.data("s__echo")
        rig.save({"s": entry() | {"toolFilter": {"exclude": ["echo"]}}})
        assert await client.refusal("tools/call", {"name": "s__echo"})
        rig.save({"s": entry()})


async def test_a_server_just_saved_in_redis_can_be_called_at_once(tmp_path, redis_env, monkeypatch):
    monkeypatch.setattr("clawspan_registry.hub.pool.TICK_SECONDS", 3600)
    for name, value in redis_env.items():
        monkeypatch.setenv(name, value)
    async with composed() as context, aclosing(Rig(context, tmp_path)) as rig:
        client = await rig.connect()
        saved = open_definitions(context, rig.origin(), LOCAL)
        await saved.update(lambda _: {"servers": {"s": entry()}})
        assert await client.pid("s")


async def test_a_config_that_breaks_leaves_the_servers_as_they_were(rig):
    rig.save({"s": entry()})
    client = await rig.connect()
    pid = await client.pid("s")
    rig.config_path.write_text("{ oops")
    await eventually(lambda: client.notices)
    assert await client.pid("s") == pid
    assert len(client.notices) == 1


async def test_reload_replaces_running_servers_and_cached_catalogs(rig, log):
    rig.save({"a": entry(), "b": entry(log)})
    await (await rig.connect(only=["b"])).tools()
    client = await rig.connect()
    old = await client.pid("a")
    await request_reload(rig.context.store)
    await client.hears(CHANGED)
    await gone(old)
    await client.tools()
    assert len(logged(log, "start")) == 2


async def test_a_crash_fails_its_call_once_and_the_next_call_starts_anew(rig, log):
    rig.save({"s": entry(log)})
    client = await rig.connect()
    children = (await client.data("s__spawn"))["pids"]
    assert (
        await client.error("s__exit")
        == "s: The server exited with code 3. Its stderr ends: out of luck"
    )
    assert await client.data("s__echo")
    assert logged(log, "call") == ["spawn", "exit", "echo"]
    await gone(*children)


async def test_repeated_failures_pause_that_server_alone(rig, log):
    rig.save({"a": entry(log) | {"requestTimeoutMs": 400}, "b": entry()})
    client = await rig.connect()
    await client.refusal("tools/call", {"name": "a__fail"})
    await client.error("a__exit")
    assert "requestTimeoutMs" in await client.error("a__wait")
    assert "paused" in await client.error("a__echo")
    assert await client.data("b__echo")
    assert "echo" not in logged(log, "call")
    await gone(*logged(log, "start"))


async def test_asking_for_what_a_server_does_not_have_never_pauses_it(rig):
    rig.save({"s": entry(scheme="n", missing=-32603)})
    client = await rig.connect()
    for _ in range(health.MAX_FAILURES):
        await client.refusal("resources/read", {"uri": "other://one"})
    assert await client.data("s__echo")


def test_a_pause_ends_and_only_the_server_s_own_failures_in_a_row_begin_one():
    breaker, crash = health.Breaker(), Unavailable("crashed")
    assert not any(breaker.failed(crash, 0) for _ in range(9))
    assert not any(breaker.failed(Unavailable("", reason=r), 0) for r in health.OUR_REASONS * 3)
    assert not any(breaker.failed(RpcError(-32602, "bad"), 0) for _ in range(9))
    assert [breaker.failed(RpcError(-32603, "broke"), 0) for _ in range(3)] == [False, False, True]
    with pytest.raises(Unavailable):
        breaker.check(59)
    breaker.check(60)


async def test_a_slow_server_delays_no_list_for_long_and_is_announced_when_ready(rig, monkeypatch):
    gate = rig.folder / "gate"
    rig.save({"slow": entry(tools=["t"], gate=str(gate)), "quick": entry(tools=["t"])})
    client = await rig.connect()
    await client.data("quick__t")
    with monkeypatch.context() as patch:
        patch.setattr("clawspan_registry.hub.listing.PATIENCE_SECONDS", 0.05)
        assert await client.tools() == ["quick__t"]
    monkeypatch.setattr("clawspan_registry.hub.listing.PATIENCE_SECONDS", 999)
    assert await client.tools() == ["quick__t"]
    gate.touch()
    await client.hears(CHANGED)
    assert await client.tools() == ["slow__t", "quick__t"]


async def test_a_server_that_failed_to_start_is_tried_again_and_announced(rig, monkeypatch):
    monkeypatch.setattr(health, "FIRST_RETRY_SECONDS", 0.05)
    rig.save({"s": entry(tools=["t"]) | {"cwd": "later"}})
    client = await rig.connect()
    assert await client.tools() == []
    (rig.folder / "later").mkdir()
    await client.hears(CHANGED)
    assert await client.tools() == ["s__t"]


async def test_after_a_restart_the_client_is_told_and_no_call_is_run_again(rig, log):
    rig.save({"s": entry(log)})
    before = await rig.connect()
    await before.tools()
    client = await rig.connect(state=before.state)
    repeated = await client.start("tools/call", {"name": "s__echo"}, repeated=True)
    assert "may or may not" in (await client.response(repeated))["result"]["content"][0]["text"]
    assert "restarted" in (await client.hears("notifications/message"))["params"]["data"]
    assert not logged(log, "call")


@pytest.mark.parametrize(
    "settings", [{"sessionIdleTtlMs": 0}, {"sessionIdleTtlMs": "soon", "apps": 1}]
)
async def test_zero_turns_the_idle_limit_off_and_bad_settings_count_as_unset(rig, settings):
    rig.save({"s": entry(), "clock": entry()}, settings)
    client = await rig.connect()
    pid = await client.pid("s")
    await client.data("clock__wait", seconds=0.1)
    assert await client.pid("s") == pid
