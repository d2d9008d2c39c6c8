import random

import pytest

from clawspan.v1 import registry_audit_pb2 as pb
from clawspan_common import audit
from clawspan_common.errors import NotFound, PermissionDenied, Unavailable
from clawspan_common.rpc.access import LOCAL, Caller, Scope
from clawspan_common.settings import private_dir, state_dir
from clawspan_common.store.interface import NewEvent
from tests.support.upstream import entry
from tests.support.waiting import eventually


async def entries(rig, limit=0):
    return (
        await rig.servicer(pb).ListAuditEntries(pb.ListAuditEntriesRequest(limit=limit), LOCAL)
    ).entries


async def test_each_call_is_recorded_with_its_outcome_and_without_its_arguments(rig):
    rig.save({"s": entry()})
    client = await rig.connect()
    await client.data("s__echo", text="hush")
    await client.error("s__reply", result={"isError": True, "content": [{"text": "hush"}]})
    await client.refusal("tools/call", {"name": "s__nothing"})
    await client.error("s__exit")

    async def all_written():
        return found if len(found := await entries(rig)) == 4 else None

    found = await eventually(all_written)
    assert [(e.target, e.outcome) for e in found] == [
        ("s/echo", "ok"),
        ("s/reply", "tool_error"),
        ("s__nothing", "unknown_tool"),
        ("s/exit", "server_exited"),
    ]
    assert {(e.who, e.action, e.via) for e in found} == {("local", "tool.call", "tester")}
    assert not any(b"hush" in e.data for e in await rig.context.store.space("audit").log.read(0, 9))


async def test_the_newest_entries_are_found_whatever_their_number(rig):
    rng, written = random.Random(1), 0
    for _ in range(12):
        recorder = audit.Audit(rig.context.store)
        for _ in range(rng.choice([0, 1, 7, 600])):
            recorder.record(LOCAL, "test", str(written))
            written += 1
        await recorder.close()
        for limit in (1, 2, 7, 100, 1000):
            assert [int(e.target) for e in await entries(rig, limit)] == list(range(written))[
                -limit:
            ]


async def test_entries_outlast_a_store_that_is_away_and_a_loss_is_recorded(rig, monkeypatch):
    async def away(_):
        raise Unavailable("away")

    monkeypatch.setattr(audit, "MAX_WAITING", 2)
    recorder = audit.Audit(rig.context.store)
    with monkeypatch.context() as patch:
        patch.setattr(rig.context.store.space("audit").log, "append", away)
        with pytest.raises(NotFound), recorder.action(LOCAL, "test", "\ud800" * 999):
            raise NotFound("no")
        for _ in range(3):
            recorder.record(LOCAL, "test", "more")
        await recorder.close()
    await recorder.close()
    found = [(e.target, e.outcome) for e in await entries(rig)]
    assert found == [("?" * 256, "not_found"), ("more", "ok"), ("2 entries", "lost")]


async def test_old_entries_are_trimmed(rig, monkeypatch):
    monkeypatch.setattr(audit, "RETENTION", audit.RETENTION._replace(max_events_per_log=2))
    recorder = audit.Audit(rig.context.store)
    for target in "abc":
        recorder.record(LOCAL, "test", target)
    await recorder.close()
    assert [e.target for e in await entries(rig)] == ["b", "c"]


async def test_a_token_that_is_limited_to_some_servers_may_not_read_the_trail(rig):
    limited = Caller("t", frozenset([Scope.ADMIN]), servers=frozenset("s"))
    with pytest.raises(PermissionDenied):
        await rig.servicer(pb).ListAuditEntries(pb.ListAuditEntriesRequest(), limited)


async def test_a_damaged_entry_is_a_gap_and_hides_no_other(rig):
    trail = rig.context.store.space(audit.SPACE).log
    await trail.append([NewEvent(audit.LOG, str(x), x) for x in (b"\xff", b"[]", b'{"v": 1}')])
    writer = audit.Audit(rig.context.store)
    writer.record(LOCAL, "secret.set", "key")
    await writer.close()
    assert [entry.outcome for entry in await entries(rig)] == ["damaged"] * 3 + ["ok"]


async def test_a_corrupt_store_stops_no_call_and_is_logged_once(rig, caplog, monkeypatch):
    monkeypatch.setattr(audit, "RETRY_SECONDS", 0)
    for space in ("audit", "registry"):
        (private_dir(state_dir()) / f"{space}.sqlite").write_bytes(b"junk" * 2000)
    rig.save({"s": entry()})
    client = await rig.connect()
    await client.data("s__echo")
    await eventually(lambda: "audit.sqlite is damaged" in caplog.text)
    await client.data("s__echo")
    assert caplog.text.count("cannot write the audit trail") == 1
