"""A deployment as separate processes on loopback, each of which can be killed, paused or rolled."""

import os
import signal
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.gateway_process import TOKEN, GatewayProcess
from tests.support.machine import ROOT_TOKEN, Machine
from tests.support.ports import free_port
from tests.support.sentinel import SentinelGroup

SERVICES = ("oauth", "registry", "bridge")
GATEWAYS, CHATS_EACH = ("eu", "us", "ap"), 3


def pause(process, seconds):
    os.kill(process.pid, signal.SIGSTOP)
    time.sleep(seconds)
    os.kill(process.pid, signal.SIGCONT)


class Replica:
    def __init__(self, cluster, service):
        self._cluster, self.service = cluster, service
        self.address = f"127.0.0.1:{free_port()}"

    def start(self):
        cluster = self._cluster
        log_path = cluster.machine.root / f"{self.service}-{self.address[-5:]}.log"
        with log_path.open("a") as log:
            self.process = cluster.machine.serve(
                self.service, listen=self.address, env=cluster.settings(self.service), stderr=log
            )

    def stop(self, *, kill):
        (self.process.kill if kill else self.process.terminate)()
        assert self.process.wait(30) == (-signal.SIGKILL if kill else 0)


class Cluster:
    """`machine` is an operator's, with the deployment's addresses and the root token."""

    def __init__(self, root: Path):
        self._root, self._cleanup = root, ExitStack()
        self.replicas = {name: [Replica(self, name) for _ in range(2)] for name in SERVICES}

    def __enter__(self):
        with self._cleanup as stack:
            self.gateways = {
                n: stack.enter_context(GatewayProcess([n], CHATS_EACH)) for n in GATEWAYS
            }
            self.redis = stack.enter_context(SentinelGroup(self._root))
            self.machine = stack.enter_context(Machine(self._root))
            self.machine.env["CLAWSPAN_TOKEN"] = ROOT_TOKEN
            for name, replicas in self.replicas.items():
                self.machine.env[f"CLAWSPAN_{name.upper()}"] = ",".join(r.address for r in replicas)
            for replicas in self.replicas.values():
                for replica in replicas:
                    replica.start()
            for name, gateway in self.gateways.items():
                url = gateway.ask("urls")[name]
                self.machine.run("gateway", "add", name, "--url", url, "--token", TOKEN)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def settings(self, service):
        """As the chart gives them: only the oauth service knows the root token."""
        tokens = {name: f"{name}-token-for-tests-0123456789abcdef" for name in SERVICES[1:]}
        own = {"TOKEN": tokens.get(service, ""), "ROOT_TOKEN": ""}
        if service == "oauth":
            own = {f"{name.upper()}_TOKEN": token for name, token in tokens.items()}
            own["SECRET_KEY"] = "k" * 32
        return {f"CLAWSPAN_{k}": v for k, v in (own | {"REDIS_URL": self.redis.url}).items()}
