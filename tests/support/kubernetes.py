"""A real kube-apiserver on loopback. It stores and validates objects, and runs no pods."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.support.certificates import Authority
from tests.support.peers import peer
from tests.support.ports import free_port
from tests.support.waiting import until


class ApiServer:
    def __init__(self, folder: Path):
        self._folder, self._cleanup = folder, ExitStack()
        self._env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self._env["KUBECONFIG"] = str(folder / "kubeconfig")

    def __enter__(self):
        with self._cleanup as starting:
            self._start()
            self._cleanup = starting.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def run(self, tool, *arguments, input="", check=True):
        """`kubectl` or `helm`, pointed at this server."""
        command = [peer(tool), *map(str, arguments)]
        done = subprocess.run(command, env=self._env, input=input, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done

    def objects(self, namespace, kinds):
        return json.loads(self.run("kubectl", "-n", namespace, "get", kinds, "-ojson").stdout)[
            "items"
        ]

    def _start(self):
        authority, token, port = Authority(self._folder), secrets.token_hex(16), free_port()
        cert, key = authority.issue()
        etcd, etcd_peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        (self._folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        cluster = {
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority": str(authority.file),
        }
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        Path(self._env["KUBECONFIG"]).write_text(json.dumps(config))
        self._spawn(
            "etcd",
            *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
            *(f"--listen-peer-urls={etcd_peer}", "--data-dir=etcd"),
        )
        self._spawn(
            "kube-apiserver",
            *(f"--etcd-servers={etcd}", f"--secure-port={port}", "--endpoint-reconciler-type=none"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            *(f"--tls-cert-file={cert}", f"--tls-private-key-file={key}"),
            *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
            *("--service-account-issuer=https://localhost", f"--service-account-key-file={cert}"),
            *(
                f"--service-account-signing-key-file={key}",
                "--service-cluster-ip-range=10.0.0.0/24",
            ),
        )
        until(
            lambda: self.run("kubectl", "get", "--raw", "/readyz", check=False).stdout == "ok", 120
        )

    def _spawn(self, name, *arguments):
        with (self._folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [peer(name), *arguments], cwd=self._folder, stdout=log, stderr=log
            )
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
