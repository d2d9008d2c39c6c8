import json
import os
import shutil
import signal
import stat

import psutil
import pytest

from tests.support.machine import Machine
from tests.support.mcp_client import hub
from tests.support.peers import program
from tests.support.waiting import until


def processes(machine, **options):
    return {p["name"]: p["pid"] for p in machine.json("ps", **options)["processes"]}


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def up(machine, *flags, **options):
    machine.run("up", *flags, **options)
    return processes(machine, **options)


def claim_version(machine, version):
    lock = machine.state / "run" / "daemon.lock"
    lock.write_text(json.dumps(json.loads(lock.read_text()) | {"version": version}))


def test_up_ps_logs_and_down(machine):
    assert "No daemon" in machine.run("ps").stdout + machine.run("down").stdout
    assert "has not run yet" in machine.run("logs", check=False).stderr
    pid = up(machine)["daemon"]
    assert up(machine) == {"daemon": pid} and str(pid) in machine.run("ps").stdout
    assert f"daemon {pid} is ready" in machine.run("logs").stdout
    assert stat.S_IMODE(machine.state.stat().st_mode) == 0o700
    following = machine.spawn("logs", "--follow")
    assert b"is ready" in following.stdout.readline()
    assert "Stopped" in machine.run("down").stdout and processes(machine) == {}
    assert b"stopping" in following.stdout.readline()


def test_ten_clients_starting_at_once_get_one_daemon(machine):
    starters = [machine.spawn("up") for _ in range(10)]
    assert len({starter.communicate()[0] for starter in starters}) == 1
    assert [starter.returncode for starter in starters] == [0] * 10
    assert machine.run("logs").stdout.count("is ready") == 1


def test_a_newer_cli_replaces_the_daemon_and_an_older_one_does_not(machine):
    first = up(machine)
    claim_version(machine, "999.0.0rc1")
    assert up(machine) == first
    claim_version(machine, "0.0.0")
    assert up(machine) != first
    until(lambda: not alive(first["daemon"]))


def test_an_idle_daemon_exits(machine):
    machine.run("up", env={"CLAWSPAN_IDLE_SECONDS": "0.1"})
    until(lambda: not processes(machine))
    assert "idle for" in machine.run("logs").stdout


def test_a_daemon_is_not_idle_while_a_silent_client_is_attached(machine, tmp_path):
    client = hub(machine, env={"CLAWSPAN_IDLE_SECONDS": "1"})
    before = machine.run("logs").stdout
    with Machine(tmp_path / "other") as unused:  # Its exit shows that the limit has passed.
        unused.run("up", env={"CLAWSPAN_IDLE_SECONDS": "2"})
        until(lambda: not processes(unused))
    assert machine.run("logs").stdout == before
    assert client.close() == 0
    until(lambda: not processes(machine))


@pytest.mark.parametrize("value", ["soon", "0"])
def test_a_bad_idle_time_is_named(machine, value):
    failed = machine.run("up", env={"CLAWSPAN_IDLE_SECONDS": value}, check=False)
    assert failed.returncode == 1 and "CLAWSPAN_IDLE_SECONDS" in failed.stderr


def test_the_sockets_and_lock_of_a_killed_daemon_are_no_obstacle(machine):
    pid = up(machine)["daemon"]
    os.kill(pid, signal.SIGKILL)
    until(lambda: not processes(machine))
    assert list(machine.state.glob("run/*.sock"))
    assert machine.json("gateway", "list") and processes(machine)["daemon"] != pid


def test_a_daemon_whose_folder_was_deleted_makes_way(machine):
    old = up(machine)["daemon"]
    shutil.rmtree(machine.state)
    assert up(machine)["daemon"] != old
    until(lambda: not alive(old))
    assert machine.json("gateway", "list")


def test_a_path_too_long_for_a_socket_works(tmp_path):
    with Machine(tmp_path / ("long name " * 20)) as machine:
        assert machine.json("gateway", "list") and processes(machine)


def test_a_state_folder_that_cannot_be_written_is_named(machine):
    machine.state.write_text("A file in the way stops root too.")
    failed = machine.run("up", check=False)
    assert failed.returncode == 1
    assert str(machine.state) in failed.stderr and "CLAWSPAN_STATE_DIR" in failed.stderr


def test_the_daemon_keeps_none_of_its_starters_secrets(machine):
    secrets = {"OPENCLAW_GATEWAY_TOKEN": "s3cret", "API_KEY": "s3cret", "CLAWSPAN_TOKEN": "s3cret"}
    daemon = psutil.Process(up(machine, env=secrets)["daemon"])
    assert "s3cret" not in daemon.environ().values() and daemon.cwd() == "/"


def test_each_store_has_a_daemon_of_its_own(machine, redis_env):
    assert up(machine) != up(machine, env=redis_env)


def test_split_restarts_a_service_and_down_leaves_no_orphan(machine):
    program("redis-server", "valkey-server")
    single = up(machine)
    split = up(machine, "--split")
    assert set(split) == {"daemon", "redis", "bridge", "registry", "oauth"}
    assert split["daemon"] != single["daemon"]
    os.kill(split["bridge"], signal.SIGKILL)
    until(lambda: processes(machine).get("bridge") not in (None, split["bridge"]))
    assert machine.json("gateway", "list")
    family = [split["daemon"], *(c.pid for c in psutil.Process(split["daemon"]).children())]
    machine.run("down")
    until(lambda: not any(map(alive, family)))


def test_killing_a_split_daemon_takes_its_services_along(machine):
    program("redis-server", "valkey-server")
    split = up(machine, "--split")
    os.kill(split["daemon"], signal.SIGKILL)
    until(lambda: not any(map(alive, split.values())))


def test_split_without_redis_says_what_to_install(machine):
    failed = machine.run("up", "--split", env={"PATH": str(machine.home)}, check=False)
    assert failed.returncode == 1 and "redis-server or valkey-server" in failed.stderr
