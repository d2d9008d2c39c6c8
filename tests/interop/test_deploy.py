"""The chart on a real API server, and its containers and Compose's as local processes."""

import json
import re
import subprocess
from ipaddress import ip_address

import pytest
import yaml
from cryptography import x509

from tests.support import upstream
from tests.support.certificates import Authority
from tests.support.containers import Container, Network
from tests.support.deployments import (
    CHART,
    DEPLOY,
    ENTRYPOINT,
    IMAGE_ENV,
    IMAGE_USER,
    compose_containers,
    files_of,
    workload_container,
)
from tests.support.kubernetes import ApiServer
from tests.support.mcp_client import StdioClient

SERVICES = ("bridge", "registry", "oauth", "web")
CUSTOM_KINDS = ("Certificate", "PodMonitor", "PrometheusRule")

#: The simulated Gateway, on its container's address in place of loopback.
GATEWAY = """
import websockets.asyncio.server as websocket
from clawspan_cli.simulated.driver import SimulatedGateway
serve = websocket.serve
websocket.serve = lambda handler, _, port, **options: serve(handler, "gateway", port, **options)
with SimulatedGateway(token="theirs", port=18789, tls=True, echo=False) as gateway:
    gateway.add_sessions(1)
    print(gateway.fingerprint)
    input()
"""

VARIANTS = {
    "default": [],
    "mesh": ["tls.mode=mesh", "defaults.autoscaling.enabled=false", "networkPolicy.grpcFrom=null"],
    "everything": [
        *("tls.mode=certManager", "tls.issuerRef.name=ca", "tls.mutual=true", "existingSecret=own"),
        *("redis.external.secretName=redis", "redis.external.files={ca.crt}", "image.tag=2"),
        *("ingress.enabled=true", "publicUrl=https://a.example", "sandboxUrl=https://b.example"),
        *("monitoring.enabled=true", "monitoring.labels.team=x", "bridge.expose=LoadBalancer"),
        *("registry.allowStdio=true", "registry.env[0].name=A", "registry.env[0].value=b"),
    ],
    "own-certificate": ["tls.mode=existingSecret", "tls.secretName=own", "web.replicas=20"],
}


def settings(values):
    return [word for value in values for word in ("--set", value)]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kube")) as server:
        server.run(
            "kubectl", "label", "ns", "default", "pod-security.kubernetes.io/warn=restricted"
        )
        yield server


@pytest.fixture
def network(tmp_path):
    with Network(tmp_path) as network:
        yield network


def validate(api, objects):
    strictly = ("--server-side", "--dry-run=server", "--validate=strict", "--warnings-as-errors")
    manifest = yaml.safe_dump_all(o for o in objects if o["kind"] not in CUSTOM_KINDS)
    return api.run("kubectl", "apply", *strictly, "-f", "-", input=manifest, check=False)


def render(api, *values):
    text = api.run("helm", "template", "r", CHART, *settings(values)).stdout
    return [found for found in yaml.safe_load_all(text) if found]


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_api_server_accepts_it_under_the_restricted_profile(api, variant):
    objects = render(api, *VARIANTS[variant])
    verdict = validate(api, objects)
    assert verdict.returncode == 0, verdict.stderr
    present = {(found["kind"], found["metadata"]["name"]) for found in objects}
    kinds = ["Deployment", "Service", "PodDisruptionBudget", "NetworkPolicy"]
    kinds += ["HorizontalPodAutoscaler"] * (variant != "mesh")
    assert {(kind, f"r-clawspan-{name}") for kind in kinds for name in SERVICES} <= present
    policies = [found["spec"] for found in objects if found["kind"] == "NetworkPolicy"]
    assert all(rule["from"] for policy in policies for rule in policy["ingress"])


def test_that_validation_refuses_a_pod_that_runs_as_root(api):
    deployment = next(found for found in render(api) if found["kind"] == "Deployment")
    deployment["spec"]["template"]["spec"]["securityContext"]["runAsUser"] = 0
    verdict = validate(api, [deployment])
    assert verdict.returncode and "restricted" in verdict.stderr


@pytest.mark.parametrize(
    "value",
    [
        *("tls.mode=off", "tls.mode=certManager", "ingress.enabled=true"),
        *("publicUrl=a.example", "sandboxUrl=https://a.example/apps"),
        "ingress.enabled=true,publicUrl=https://a.example,sandboxUrl=https://a.example:8443",
    ],
)
def test_values_that_cannot_work_are_refused(api, value):
    refused = api.run("helm", "template", CHART, "--set", value, check=False)
    assert re.search("needs|must be", refused.stderr)


def pods_from_file(api, values):
    """Each workload's pod, by its container's name. Helm reads a file unlike `--set`."""
    text = api.run("helm", "template", "r", CHART, "-f", "-", input=yaml.safe_dump(values)).stdout
    objects = [found for found in yaml.safe_load_all(text) if found]
    verdict = validate(api, objects)
    assert verdict.returncode == 0, verdict.stderr
    pods = [o["spec"]["template"]["spec"] for o in objects if "template" in o.get("spec", ())]
    return {pod["containers"][0]["name"]: pod | pod["containers"][0] for pod in pods}


def test_a_variable_of_the_operators_replaces_the_charts(api):
    own = {"name": "CLAWSPAN_WEB_HOSTS", "value": "r-clawspan-web.default.svc.own.example"}
    env = pods_from_file(api, {"web": {"env": [own]}})["web"]["env"]
    assert [variable for variable in env if variable["name"] == own["name"]] == [own]


def test_null_takes_a_default_away_from_one_service(api):
    pods = pods_from_file(api, {"registry": {"resources": {"limits": {"memory": None}}}})
    assert not pods["registry"]["resources"]["limits"] and pods["web"]["resources"]["limits"]


def test_a_large_number_in_a_values_file_keeps_its_digits(api):
    values = {"image": {"tag": 20270104}, "redis": {"bundled": {"maxmemory": 2_000_000_000}}}
    pods = pods_from_file(api, values)
    assert pods["web"]["image"] == "clawspan:20270104"
    assert pods["redis"]["args"][:2] == ["--maxmemory", "2000000000"]


def test_the_notes_expect_a_name_that_an_own_certificate_has(api):
    values = settings(VARIANTS["own-certificate"])
    notes = api.run("helm", "install", "r", CHART, "--dry-run=client", *values).stdout
    assert "--server-name r-clawspan-bridge" in notes.partition("NOTES:")[2]


def names_in(certificate):
    found = x509.load_pem_x509_certificate(certificate).extensions
    return set(found.get_extension_for_class(x509.SubjectAlternativeName).value)


def test_an_extra_name_may_be_an_ip_address(api, network):
    wanted = {x509.DNSName("lb.example"), x509.IPAddress(ip_address("192.0.2.9"))}
    objects = render(api, "tls.extraNames={lb.example,192.0.2.9}")
    secret = next(found for found in objects if "tls.crt" in found.get("data", ()))
    assert wanted < names_in(files_of(secret)["tls.crt"])

    init = compose_containers(network)["init"]
    init.env["EXTRA_NAMES"] = "lb.example,192.0.2.9"
    network.create(init).run(*init.command)
    assert wanted < names_in((init.mounts["/volumes/web"][0] / "tls.crt").read_bytes())


def test_an_upgrade_and_a_reinstall_keep_the_secrets(api):
    def secrets_after(*command):
        api.run("helm", *command, "-n", "kept")
        return {s["metadata"]["name"]: s["data"] for s in api.objects("kept", "secrets")}

    first = secrets_after("install", "r", CHART, "--create-namespace")
    second = secrets_after("upgrade", "r", CHART, "--set", "tls.extraNames={lb.example}")
    assert second["r-clawspan"] == first["r-clawspan"]
    assert len(set(first["r-clawspan"].values())) == len(first["r-clawspan"])
    assert second["r-clawspan-tls"]["ca.crt"] == first["r-clawspan-tls"]["ca.crt"]
    assert second["r-clawspan-tls"]["tls.crt"] != first["r-clawspan-tls"]["tls.crt"]
    secrets_after("uninstall", "r")
    assert secrets_after("install", "r", CHART)["r-clawspan"] == first["r-clawspan"]


def test_the_image_is_as_these_tests_assume():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    for line in (f"USER {IMAGE_USER}:", "ENV HOME=/tmp", f"ENTRYPOINT {json.dumps(ENTRYPOINT)}"):
        assert f"\n{line}" in dockerfile


class Operator:
    """Someone on the deployment's network with the CLI, a token and the authority's certificate."""

    def __init__(self, network, files, prefix=""):
        self.prefix, self.token = prefix, files["root-token"].decode()
        self._network, self._files, self._tls = network, files, "ca.crt" in files
        home = {"/tmp": (network.folder(IMAGE_USER, files), True)}
        self.pod = network.create(Container("laptop", [], IMAGE_USER, IMAGE_ENV, home))
        options = [f"--{name}={prefix}{name}:7700" for name in SERVICES[:3]]
        options += ["--ca-file=/tmp/ca.crt" if self._tls else "--mesh"]
        options += ["--cert-file=/tmp/tls.crt", "--key-file=/tmp/tls.key"] * ("tls.key" in files)
        self.run("context", "add", "prod", "--token-file=/tmp/root-token", *options)
        self.run("context", "use", "prod")

    def run(self, *arguments, **options):
        return self.pod.run("clawspan", *arguments, **options)

    def curl(self, host, port, path, *options):
        url = f"{'https' if self._tls else 'http'}://{self.prefix}{host}:{port}{path}"
        trust = ["--cacert", "/tmp/ca.crt"] * self._tls
        return self.pod.run("curl", "-sS", "--fail-with-body", *trust, *options, url).stdout

    def use_everything(self):
        docs = {"url": "https://docs.example/mcp", "headers": {"X-Api-Key": "hunter3"}}
        saved = self.run("set", "docs", json.dumps(docs))
        assert f"Changed the deployment prod ({self.prefix}registry:7700)" in saved.stderr
        self.run("secret", "set", "key", input="hunter2")
        gateway = self._network.create(Container("gateway", []))
        serving = gateway.spawn(
            "python", "-uc", GATEWAY, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        pin = f"--tls-fingerprint={serving.stdout.readline().decode().strip()}"
        self.run("gateway", "add", "eu", "--url=wss://gateway:18789", "--token=theirs", pin)
        self.see_everything()
        client = StdioClient(
            self.pod.spawn("clawspan", "serve", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        client.initialize()
        (chat,) = client.data("conversations_list")["conversations"]
        client.data("messages_send", session_key=chat["sessionKey"], text="from the cluster")
        assert client.data("events_wait")["event"]["text"] == "from the cluster"
        assert client.close() == 0
        hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": INITIALIZE}
        headers = ["-H", f"Authorization: Bearer {self.token}", "--json", json.dumps(hello)]
        headers += ["-H", "Accept: application/json, text/event-stream"]
        assert "serverInfo" in self.curl("web", 7780, "/mcp/channels", *headers)

    def see_everything(self):
        assert "hunter3" in self.run("show", "docs", "--reveal").stdout
        assert "docs" in self.run("list").stdout
        assert "key" in self.run("secret", "list").stdout
        assert "eu" in self.run("gateway", "list").stdout
        assert "server.set" in self.run("audit").stdout

    def scrape(self, service):
        token = self._files["metrics-token"].decode()
        return self.curl(service, 9464, "/metrics", "-H", f"Authorization: Bearer {token}")


INITIALIZE = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "t", "version": "1"},
}


def probe(pod, kind):
    """The command that does what the kubelet would."""
    spec = pod.container.spec
    if "exec" in spec[kind]:
        return spec[kind]["exec"]["command"]
    get = spec[kind]["httpGet"]
    (port,) = (port["containerPort"] for port in spec["ports"] if port["name"] == get["port"])
    return ["curl", "-ksf", f"{get['scheme'].lower()}://{pod.address}:{port}{get['path']}"]


@pytest.mark.parametrize("value", ["tls.mutual=true", "tls.mode=mesh"])
def test_the_charts_containers_make_a_working_deployment(api, network, value):
    namespace = value.partition("=")[2]
    chosen = settings([value, "registry.allowStdio=true"])
    api.run("helm", "install", "r", CHART, "-n", namespace, "--create-namespace", *chosen)
    objects = api.objects(namespace, "statefulsets,deployments,services,secrets,configmaps")
    workloads = [found for found in objects if "template" in found.get("spec", ())]
    workloads += [w for w in workloads if w["metadata"]["name"].endswith("bridge")]
    redis, *pods = (network.create(workload_container(w, objects, network)) for w in workloads)
    for pod in pods:
        pod.start()
    for pod in pods:
        pod.wait_until(*probe(pod, "livenessProbe"))
    assert pods[0].run(*probe(pods[0], "readinessProbe"), check=False).returncode
    redis.start()
    for pod in (redis, *pods):
        pod.wait_until(*probe(pod, "readinessProbe"))
    redis.run(*probe(redis, "livenessProbe"))

    secrets = [s for s in objects if s["kind"] == "Secret" and "clawspan" in s["metadata"]["name"]]
    files = {name: data for secret in secrets for name, data in files_of(secret).items()}
    operator = Operator(network, files, "r-clawspan-")
    operator.use_everything()
    operator.run("set", "local", json.dumps(upstream.entry()))
    assert "hello" in operator.run("call", "local", "echo", '{"text": "hello"}').stdout

    exposed = "".join(map(operator.scrape, SERVICES))
    for metric in set(re.findall(r"clawspan_\w+", (CHART / "alerts.yaml").read_text())):
        assert f"# TYPE {metric} " in exposed
    for pod in (redis, pods[0]):  # The data outlives Redis, and one bridge does without the other.
        pod.process.terminate()
        assert pod.process.wait() == 0
    redis.start()
    for pod in (redis, *pods[1:]):
        pod.wait_until(*probe(pod, "readinessProbe"))
    operator.see_everything()
    logs = "".join(pod.log.read_text() for pod in pods)
    assert not [name for name, data in files.items() if data.decode() in logs + exposed]
    entries = [json.loads(line) for line in logs.splitlines() if " is listening on " not in line]
    assert entries and not [entry for entry in entries if entry["level"] == "error"]


def test_the_bundled_redis_takes_a_renewed_certificate_at_its_next_probe(api, network, tmp_path):
    objects = render(api)
    workload = next(found for found in objects if found["kind"] == "StatefulSet")
    redis = network.create(workload_container(workload, objects, network))
    redis.start()
    redis.wait_until(*probe(redis, "readinessProbe"))
    authority, mounted = Authority(tmp_path), redis.container.mounts["/run/clawspan/tls"][0]
    renewed = zip(
        ("tls.crt", "tls.key", "ca.crt"), (*authority.issue(), authority.file), strict=True
    )
    for name, source in renewed:
        (mounted / name).write_bytes(source.read_bytes())
    connect = ("redis-cli", "--tls", "--cacert", "/run/clawspan/tls/ca.crt", "ping")
    assert "verify failed" in redis.run(*connect, check=False).stderr
    redis.run(*probe(redis, "readinessProbe"))
    assert "NOAUTH" in redis.run(*connect).stdout


def test_composes_containers_make_a_working_deployment_with_least_privilege(network):
    pods = {name: network.create(c) for name, c in compose_containers(network).items()}
    init = pods.pop("init")
    master = init.container.mounts["/volumes/master"][0]
    init.run(*init.container.command)
    files = {
        name: (master / name).read_bytes() for name in ("root-token", "metrics-token", "ca.crt")
    }
    init.run(*init.container.command)  # As at each `up`. What was read before must go on working.
    for pod in pods.values():
        pod.start()
    for name in SERVICES:
        pods[name].wait_until("curl", "-ksf", "https://127.0.0.1:9464/readyz")
    operator = Operator(network, files)
    operator.use_everything()
    operator.run("set", "local", json.dumps(upstream.entry()))
    refused = operator.run("call", "local", "echo", check=False)
    assert "CLAWSPAN_ALLOW_STDIO" in refused.stderr

    registry, secrets = pods["registry"], "/run/clawspan/secrets"
    assert not {"root-token", "secret-key"} & set(registry.run("ls", secrets).stdout.split())
    assert (
        "scope"
        in registry.run("clawspan", "token", "create", "x", "--scope", "admin", check=False).stderr
    )
    redis = f"redis-cli -h redis --tls --cacert {secrets}/ca.crt --user registry"
    redis = f"REDISCLI_AUTH=$(cat {secrets}/registry-redis-password) {redis}"
    assert registry.run("sh", "-c", f"{redis} GET clawspan:registry:format").stdout == "1\n"
    for command in ("HGETALL clawspan:oauth:values", "SCAN 0", "FLUSHALL", "CONFIG GET dir"):
        assert "NOPERM" in registry.run("sh", "-c", f"{redis} {command}").stdout
