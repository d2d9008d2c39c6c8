"""`clawspan run` as an operator meets it."""

import json
import signal
import socket
import subprocess
import sys

import grpc
import httpx
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub
from prometheus_client.parser import text_string_to_metric_families

from clawspan.v1 import oauth_secrets_pb2
from clawspan_common.rpc.channel import bearer
from clawspan_common.rpc.service import described
from tests.support.machine import ROOT_TOKEN
from tests.support.ports import free_port
from tests.support.redis_server import RedisServer
from tests.support.sentinel import RedisNode
from tests.support.waiting import until

KEY = {"CLAWSPAN_SECRET_KEY": "k" * 32}
SECRETS = described(oauth_secrets_pb2).full_name


def next_url(process):
    return process.stdout.readline().decode().split()[-1]


def get(url, token=""):
    return httpx.get(url, headers=dict(bearer(token)), trust_env=False)


def test_readiness_follows_the_store_and_liveness_does_not(machine):
    with RedisServer() as redis:
        redis.kill()
        env = KEY | {"CLAWSPAN_REDIS_URL": redis.url}
        process = machine.serve(
            "oauth", "--metrics-listen", "127.0.0.1:0", env=env, stderr=subprocess.PIPE
        )
        url = next_url(process)
        with grpc.insecure_channel(process.address) as channel:

            def serving(name):
                answer = HealthStub(channel).Check(HealthCheckRequest(service=name))
                return answer.status == HealthCheckResponse.SERVING

            def expect(ready):
                until(lambda: serving("") == ready)
                assert serving(SECRETS) == ready
                assert get(f"{url}/readyz").status_code == (200 if ready else 503)
                assert serving("liveness") and get(f"{url}/healthz").status_code == 200

            expect(False)
            redis.start()
            expect(True)
            redis.kill()
            expect(False)
    process.terminate()
    assert process.wait() == 0
    entries = [json.loads(line) for line in process.stderr]
    assert [e["message"][:9] for e in entries if "health" in e["logger"]] == [
        "Not ready",
        "Ready aga",
        "Not ready",
    ]
    assert entries[0].keys() == {"time", "level", "logger", "message"}


def test_reflection_and_metrics_need_a_token_and_tell_what_is_there(machine):
    env = {"CLAWSPAN_METRICS_TOKEN": "scraper"}
    process = machine.serve("oauth", "--metrics-listen", "127.0.0.1:0", env=env)
    url = f"{next_url(process)}/metrics"
    with grpc.insecure_channel(process.address) as channel:

        def reflect(token, **question):
            ask = ServerReflectionStub(channel).ServerReflectionInfo
            return next(ask(iter([ServerReflectionRequest(**question)]), metadata=bearer(token)))

        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            reflect("", list_services="")
        listed = reflect(ROOT_TOKEN, list_services="").list_services_response.service
        assert {SECRETS, "grpc.health.v1.Health"} <= {service.name for service in listed}
        assert reflect(ROOT_TOKEN, file_containing_symbol=SECRETS).HasField(
            "file_descriptor_response"
        )
        for _ in range(3):
            channel.unary_unary(f"/{SECRETS}/ListSecrets")(b"", metadata=bearer(ROOT_TOKEN))

    operator = {"CLAWSPAN_REMOTE": process.address, "CLAWSPAN_TOKEN": ROOT_TOKEN}
    limited = machine.json("token", "create", "eu", "--scope=admin", "--gateway=eu", env=operator)
    tokens = ("", "wrong", limited["token"], ROOT_TOKEN)
    assert [get(url, token).status_code for token in tokens] == [401, 401, 401, 200]
    families = text_string_to_metric_families(get(url, "scraper").text)
    samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert samples["clawspan_rpc_calls_total", "ListSecrets", "OK"] == 3
    assert samples["clawspan_rpc_calls_total", "ServerReflectionInfo", "UNAUTHENTICATED"] == 1
    assert samples["clawspan_rpc_seconds_bucket", "+Inf", "ListSecrets"] == 3
    assert samples["clawspan_ready",] == 1


def test_all_includes_web_and_stops_cleanly(machine):
    process = machine.serve("all")
    assert get(f"{next_url(process)}/healthz").status_code == 200
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0


def test_what_cannot_work_ends_the_process_with_one_line(machine, tmp_path):
    token = KEY | {"CLAWSPAN_ROOT_TOKEN": ROOT_TOKEN}
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        RedisNode(tmp_path, "maxmemory-policy allkeys-lru") as evicting,
    ):
        busy, free = f"127.0.0.1:{taken.getsockname()[1]}", "--listen=127.0.0.1:0"
        cases = {
            "needs a token": ([free], {}),
            "needs TLS": (["--listen=192.0.2.1:7700"], token),
            "not an address": (["--listen=7700"], token),
            "Is it in use": ([f"--listen={busy}"], token),
            "already in use": ([free, f"--metrics-listen={busy}"], token),
            "noeviction": (
                [free],
                token | {"CLAWSPAN_REDIS_URL": f"redis://127.0.0.1:{evicting.port}"},
            ),
            "text, json": ([free], token | {"CLAWSPAN_LOG_FORMAT": "xml"}),
        }
        for complaint, (arguments, env) in cases.items():
            done = machine.run("run", "oauth", *arguments, env=env, check=False)
            assert (done.returncode, done.stdout) == (1, "")
            (said,) = (line for line in done.stderr.splitlines() if not line.startswith("{"))
            assert complaint in said


def test_the_oauth_service_does_not_start_with_another_key_than_the_stores(machine):
    machine.run("secret", "set", "a", input="value", env=KEY)
    env = {"CLAWSPAN_ROOT_TOKEN": ROOT_TOKEN, "CLAWSPAN_SECRET_KEY": "other" * 8}
    process = machine.spawn(
        "run", "oauth", "--listen=127.0.0.1:0", env=env, stderr=subprocess.PIPE, text=True
    )
    assert not process.stdout.readline()
    assert "CLAWSPAN_SECRET_KEY" in process.stderr.read() and process.wait() == 1


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("BRIDGE", "https://127.0.0.1:1", "not an address"),
        ("TOKEN_FILE", "absent", "Cannot read CLAWSPAN_TOKEN_FILE"),
        ("TLS_CA_FILE", "absent", "Cannot read CLAWSPAN_TLS_CA_FILE"),
        ("ALLOW_STDIO", "yes", "true or false"),
    ],
)
def test_a_setting_that_would_fail_the_calls_fails_the_start(machine, name, value, complaint):
    env = {
        "CLAWSPAN_ROOT_TOKEN": ROOT_TOKEN,
        "CLAWSPAN_REMOTE": f"127.0.0.1:{free_port()}",
        f"CLAWSPAN_{name}": value,
    }
    process = machine.spawn(
        "run", "registry", "--listen=127.0.0.1:0", env=env, stderr=subprocess.PIPE, text=True
    )
    assert not process.stdout.readline()
    assert complaint in process.stderr.read() and process.wait() == 1


def test_the_daemon_loads_nothing_that_only_an_operator_needs():
    script = "import sys, clawspan_cli.daemon.single; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"grpc_health.v1", "grpc_reflection.v1alpha", "prometheus_client", "uvicorn"} & set(
        loaded
    )
