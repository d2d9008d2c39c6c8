"""Starts a container's command, environment and mounts without a container engine.

Each gets its own address, user and read-only root, on a private network that reaches nothing else.
This machine's Python and Redis stand in for the image's. It needs root, for the namespaces.
"""

import itertools
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.support.peers import program
from tests.support.waiting import until

REPOSITORY = Path(__file__).parents[2]
#: What an image would bring.
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/dev", "/proc")
PYTHON = (sys.base_prefix, str(REPOSITORY), sys.prefix)


@dataclass
class Container:
    #: The DNS name that it answers to. Replicas share one.
    host: str
    command: list[str]
    user: int = 0
    env: dict[str, str] = field(default_factory=dict)
    #: From a path in the container to the file or folder there, and whether it can be written.
    mounts: dict[str, tuple[Path, bool]] = field(default_factory=dict)
    #: What a Kubernetes manifest says of it.
    spec: dict = field(default_factory=dict)


class Network:
    def __init__(self, folder: Path):
        if os.geteuid():
            pytest.skip("namespaces need root")
        program("ip")
        self._folder, self._cleanup, self._numbers = folder, ExitStack(), itertools.count(2)
        self._hosts = folder / "hosts"
        self._hosts.write_text("127.0.0.1 localhost\n")

    def __enter__(self):
        self._switch = self._namespace("ip link add name switch up type bridge")
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def folder(self, user=0, files=None) -> Path:
        """A volume that `user` owns."""
        path = self._folder / f"volume-{next(self._numbers)}"
        path.mkdir()
        for name, data in (files or {}).items():
            (path / name).write_bytes(data)
        os.chown(path, user, user)
        return path

    def create(self, container: Container) -> "Pod":
        """Give it an address and a name. Nothing runs yet."""
        number = next(self._numbers)
        root, address = self._folder / f"root-{number}", f"192.0.2.{number}"
        mounts = {path: (Path(path), False) for path in (*SYSTEM, *PYTHON) if Path(path).exists()}
        mounts |= {"/opt/clawspan": (Path(sys.prefix), False), "/etc/hosts": (self._hosts, False)}
        steps = [
            f"ip link add name eth0 up type veth peer name pod{number} netns {self._switch}",
            f"nsenter -t {self._switch} -n ip link set dev pod{number} master switch up",
            f"ip address add {address}/24 dev eth0 && ip link set dev lo up",
            # Parents first, or a volume at /tmp would hide a checkout that lies there.
            *(_mount(root, *item) for item in sorted((mounts | container.mounts).items())),
        ]
        with self._hosts.open("a") as hosts:
            hosts.write(f"{address} {container.host}\n")
        return Pod(container, self._namespace(*steps), root, address, self._cleanup)

    def _namespace(self, *steps) -> int:
        """The pid of a process that holds new network and mount namespaces open."""
        script = "\n".join(["set -e", *steps, "echo ready", "exec cat"])
        holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._cleanup.enter_context(holder)
        assert holder.stdout.readline() == b"ready\n"
        return holder.pid


def _mount(root, target, mount):
    source, writable = mount
    point = f"{root}{target}"
    make = ["mkdir", "-p", point if source.is_dir() else str(Path(point).parent)]
    bind = ["mount", "--rbind", "-o", "rw" if writable else "ro", str(source), point]
    touch = "" if source.is_dir() else f"[ -e {shlex.quote(point)} ] || touch {shlex.quote(point)}"
    return f"{shlex.join(make)}\n{touch}\n{shlex.join(bind)}"


class Pod:
    def __init__(self, container, holder, root, address, cleanup):
        self.container, self.address, self.log = container, address, root.with_suffix(".log")
        self._holder, self._root, self._cleanup = holder, root, cleanup

    def start(self):
        with self.log.open("ab") as log:
            self.process = self.spawn(*self.container.command, stdout=log, stderr=log)

    def spawn(self, *command, **options):
        user = self.container.user
        env = {"PATH": "/opt/clawspan/bin:/usr/local/bin:/usr/bin:/bin"} | self.container.env
        entering = ["nsenter", "-t", str(self._holder), "--net", "--mount"]
        entering += ["chroot", f"--userspec={user}:{user}", f"--groups={user}", str(self._root)]
        setting = ["env", "-i", *(f"{name}={value}" for name, value in env.items())]
        process = subprocess.Popen([*entering, *setting, *command], **options)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def run(self, *command, input="", check=True):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = self.spawn(*command, text=True, **pipes)
        out, err = process.communicate(input, timeout=60)
        assert not check or process.returncode == 0, out + err
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def wait_until(self, *probe):
        def passes():
            assert self.process.poll() is None, self.log.read_text()
            return self.run(*probe, check=False).returncode == 0

        until(passes, 90)
