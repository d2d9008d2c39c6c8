import asyncio
import json
import os
import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest

from clawspan_common.errors import FailedPrecondition, Unavailable
from clawspan_registry.definitions import config_lock
from clawspan_registry.definitions.file_store import FileStore
from clawspan_registry.definitions.snapshot import Host

TEXT = (
    "\ufeff// mine\r\n{\r\n\tgateway: { port: 0x4A39, },\r\n\tmcp: {\r\n\t\tservers: {\r\n"
    "\t\t\t// about a\r\n\t\t\ta: { command: 'run', /* why */ requestTimeoutMs: 1 },\r\n"
    "\t\t},\r\n\t},\r\n}"
)


def beside(registry, suffix):
    return registry.path.with_name(registry.path.name + suffix)


async def test_a_write_changes_only_the_bytes_concerned(on_file):
    on_file.path.write_bytes(TEXT.encode())
    await on_file.set("b", command="other")
    await on_file.call("UpdateServer", name="a", patch_json='{"requestTimeoutMs": 2}')
    await on_file.call("RemoveServer", name="b")
    assert on_file.path.read_bytes() == TEXT.replace("Ms: 1", "Ms: 2").encode()


async def test_the_comments_around_the_last_entry_outlive_its_section(on_file):
    on_file.path.write_bytes(TEXT.encode())
    await on_file.call("RemoveServer", name="a")
    assert on_file.path.read_bytes().decode().endswith("0x4A39, },\r\n\t// about a\r\n}")


async def test_a_symlink_stays_and_the_file_and_its_five_backups_are_private(on_file, tmp_path):
    target = tmp_path / "dotfiles.json"
    target.write_text("{}")
    on_file.path.symlink_to(target)
    for number in range(7):
        before = target.read_text()
        await on_file.set("a", command=str(number))
    assert on_file.path.is_symlink()
    assert beside(on_file, ".bak").read_text() == before
    modes = [stat.S_IMODE(path.stat().st_mode) for path in on_file.path.parent.iterdir()]
    assert modes == [0o600] * 6


def test_thirty_commands_at_once_all_land(machine):
    running = [machine.spawn("set", f"s{n}", '{"command":"run"}') for n in range(30)]
    assert [process.wait() for process in running] == [0] * 30
    assert len(machine.json("list")) == 30


async def test_a_living_holder_of_the_lock_is_waited_for(on_file, monkeypatch):
    lock = beside(on_file, ".lock")
    lock.write_text(json.dumps({"pid": os.getpid(), "createdAt": "2001-01-01T00:00:00Z"}) + " \n")
    with monkeypatch.context() as impatient, pytest.raises(Unavailable, match="has held"):
        impatient.setattr(config_lock, "PATIENCE_SECONDS", 0)
        await on_file.set("a", command="run")
    waiting = asyncio.create_task(on_file.set("a", command="run"))
    await asyncio.sleep(0)
    on_file.path.write_text("{mcp: {servers: {theirs: {}}}}")
    lock.unlink()
    await waiting
    assert list(await on_file.servers()) == ["theirs", "a"]


@pytest.mark.parametrize("holder", ["ended", "old and nameless"])
async def test_a_stale_lock_is_taken_over(on_file, holder):
    with subprocess.Popen(["true"]) as ended:
        pass
    content = {"pid": ended.pid} if holder == "ended" else {"createdAt": "2001-01-01T00:00:00Z"}
    beside(on_file, ".lock").write_text(json.dumps(content))
    await on_file.set("a", command="run")
    assert not beside(on_file, ".lock").exists()


@pytest.mark.parametrize("switch", ["OPENCLAW_CONFIG_READONLY", "OPENCLAW_NIX_MODE"])
async def test_a_read_only_config_is_left_alone(on_file, switch):
    on_file.origin.env[switch] = "1"
    with pytest.raises(FailedPrecondition, match=switch):
        await on_file.set("a", command="run")
    assert not on_file.path.exists()


async def test_a_broken_entry_blocks_nothing_and_can_be_removed(on_file):
    on_file.path.write_text("{mcp: {servers: {bad: {url: 5}, worse: null, old: {timeout: 1}}}}")
    saved = (await on_file.set("good", command="sh")).saved
    assert "doctor --fix" in saved.warnings[0]
    assert await on_file.findings("good") == []
    assert await on_file.findings("bad") == ["invalid-entry"]
    await on_file.call("RemoveServer", name="bad")
    await on_file.call("RemoveServer", name="worse")
    await on_file.call("RepairServers")
    assert await on_file.servers() == {"old": {"requestTimeoutMs": 1000}, "good": {"command": "sh"}}


@pytest.mark.parametrize(
    ("root", "part"),
    [
        ("{mcp: {$include: 'part'}}", "{servers: {a: {}}} // part"),
        ("{mcp: {servers: {$include: 'part'}}}", "{a: {}} // part"),
        ("{$include: 'part'}", "{mcp: {servers: {a: {}}}} // part"),
    ],
)
async def test_a_change_inside_an_include_goes_to_that_file(on_file, root, part):
    on_file.path.write_text(root)
    included = on_file.path.with_name("part")
    included.write_text(part)
    await on_file.set("b", command="run")
    await on_file.call("RemoveServer", name="a")
    assert await on_file.servers() == {"b": {"command": "run"}}
    await on_file.call("RemoveServer", name="b")
    assert await on_file.servers() == {}
    assert on_file.path.read_text() == root
    assert included.read_text().endswith("// part")
    assert included.with_name("part.bak").exists()


async def test_an_entry_merged_from_several_files_is_not_guessed_at(on_file):
    on_file.path.write_text("{mcp: {servers: {$include: ['part'], own: {}}}}")
    on_file.path.with_name("part").write_text("{a: {command: 'run'}}")
    await on_file.set("own", command="run")
    with pytest.raises(FailedPrecondition, match="by hand"):
        await on_file.call("RemoveServer", name="a")


async def test_a_file_that_two_entries_include_is_not_changed_for_one(on_file):
    entry = "{command: 'run', env: {$include: 'part'}}"
    on_file.path.write_text("{mcp: {servers: {a: ENTRY, b: ENTRY}}}".replace("ENTRY", entry))
    on_file.path.with_name("part").write_text("{A: '1'}")
    with pytest.raises(FailedPrecondition, match="several places"):
        await on_file.set("a", command="run", env={"B": "2"})
    await on_file.set("a", command="other", env={"A": "1"})
    await on_file.call("RemoveServer", name="a")
    assert await on_file.servers() == {"b": {"command": "run", "env": {"A": "1"}}}


async def test_the_backup_that_openclaw_would_restore_has_the_removal_too(on_file):
    on_file.path.write_text("{gateway: {mode: 'local'}}")
    await on_file.set("large", command="x" * 1000)
    large = on_file.path.read_text()
    await on_file.call("RemoveServer", name="large")
    assert beside(on_file, ".bak").read_text() == on_file.path.read_text()
    assert beside(on_file, ".bak.1").read_text() == large

    (on_file.path.parent / "state").mkdir()
    with closing(sqlite3.connect(on_file.path.parent / "state" / "openclaw.sqlite")) as db, db:
        db.execute("CREATE TABLE config_health_entries (config_path, last_known_good_json)")
        db.execute(
            "INSERT INTO config_health_entries VALUES (?, ?)",
            (str(on_file.path), '{"bytes": 1100}'),
        )
    await on_file.set("small", command="x")
    assert beside(on_file, ".bak").read_text() == on_file.path.read_text()


async def test_loading_gives_the_same_snapshot_until_a_file_changes(on_file):
    on_file.path.write_text("{mcp: {servers: {a: {}}}}")
    store = FileStore(Host(on_file.origin, {}))
    first = await store.load()
    assert await store.load() is first
    on_file.path.write_text("{mcp: {servers: {b: {}}}}")
    on_file.path.with_name(".env").write_text("A=1")
    second = await store.load()
    assert (list(second.servers), second.host.variables["A"]) == (["b"], "1")
