"""Redis on loopback TCP: alone, or a primary and a replica under three Sentinels."""

import subprocess
from contextlib import suppress
from pathlib import Path

import redis

from tests.support.peers import program
from tests.support.ports import free_port
from tests.support.waiting import until

PRIMARY = "main"


class RedisNode:
    """`lines` go into its config file. `tls` is (certificate, key, authority)."""

    def __init__(self, root: Path, *lines, sentinel=False, tls=None):
        self.port = free_port()
        self._folder = root / f"redis-{self.port}"
        self._folder.mkdir()
        self._sentinel = sentinel
        listening = [f"port {self.port}"]
        self._client_options = {}
        if tls:
            listening = ["port 0", f"tls-port {self.port}", "tls-replication yes"]
            listening += [
                f"tls-{n}-file {f}" for n, f in zip(("cert", "key", "ca-cert"), tls, strict=True)
            ]
            listening += ["tls-auth-clients no"]
            self._client_options = {"ssl": True, "ssl_ca_certs": str(tls[2])}
        usual = ["bind 127.0.0.1", "logfile redis.log"]
        (self._folder / "conf").write_text("\n".join([*usual, *listening, *lines, ""]))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command = [
            program("redis-server", "valkey-server"),
            "conf",
            *["--sentinel"] * self._sentinel,
        ]
        self.process = subprocess.Popen(command, cwd=self._folder, stdout=subprocess.DEVNULL)
        until(lambda: self.ask("PING"))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ask(self, *command):
        """The reply, or None if there is none."""
        options = {"socket_timeout": 1, "retry": None, "decode_responses": True, "protocol": 2}
        client = redis.Redis("127.0.0.1", self.port, **options, **self._client_options)
        with client, suppress(redis.ConnectionError, redis.TimeoutError):
            return client.execute_command(*command)


class SentinelGroup:
    def __init__(self, root: Path, tls=None, sentinels=3):
        data = ('save ""', "appendonly yes", "repl-diskless-sync-delay 0")
        first = RedisNode(root, *data, tls=tls)
        self.nodes = [first, RedisNode(root, *data, f"replicaof 127.0.0.1 {first.port}", tls=tls)]
        watching = (
            f"sentinel monitor {PRIMARY} 127.0.0.1 {first.port} {sentinels // 2 + 1}",
            f"sentinel down-after-milliseconds {PRIMARY} 1000",
            f"sentinel failover-timeout {PRIMARY} 3000",
        )
        self.sentinels = [
            RedisNode(root, *watching, sentinel=True, tls=tls) for _ in range(sentinels)
        ]
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        self.url = f"redis+sentinel://{hosts}/{PRIMARY}"
        if tls:
            self.url = f"rediss+sentinel://{hosts}/{PRIMARY}?ssl_ca_certs={tls[2]}"

    def __enter__(self):
        for node in self.nodes:
            node.start()
        until(self._replicating)
        for sentinel in self.sentinels:
            sentinel.start()
        self.settle()
        return self

    def __exit__(self, *_):
        for node in (*self.sentinels, *self.nodes):
            node.kill()

    def primary(self) -> RedisNode:
        _, port = until(lambda: self._any_sentinel("SENTINEL GET-MASTER-ADDR-BY-NAME", PRIMARY))
        return next(node for node in self.nodes if node.port == int(port))

    def replica(self) -> RedisNode:
        return self.nodes[self.nodes[0] is self.primary()]

    def fail_over(self, sentinel):
        """Sentinel now and then gives up a failover that it has accepted, so it is asked again."""
        old = self.primary()

        def is_replaced():
            state = sentinel.ask("SENTINEL MASTER", PRIMARY) or {}
            if (state.get("flags"), state.get("port")) == ("master", old.port):
                with suppress(redis.ResponseError):
                    sentinel.ask("SENTINEL", "FAILOVER", PRIMARY)
            return self.primary() is not old

        until(is_replaced, 60)

    def settle(self):
        """Wait until the group could fail over."""
        until(lambda: self._replicating() and all(map(self._knows_all, self.sentinels)), 90)

    def _any_sentinel(self, *command):
        return next(filter(None, (sentinel.ask(*command) for sentinel in self.sentinels)), None)

    def _replicating(self):
        found = (node.ask("INFO", "replication") or {} for node in self.nodes)
        return any(info.get("slave0", {}).get("state") == "online" for info in found)

    def _knows_all(self, sentinel):
        primary = sentinel.ask("SENTINEL MASTER", PRIMARY) or {}
        replicas = sentinel.ask("SENTINEL SLAVES", PRIMARY) or []
        return (
            primary.get("flags") == "master"
            and primary["num-other-sentinels"] == len(self.sentinels) - 1
            and any(r["flags"] == "slave" and r["master-link-status"] == "ok" for r in replicas)
            and not sentinel.ask("INFO", "sentinel")["sentinel_tilt"]
        )
