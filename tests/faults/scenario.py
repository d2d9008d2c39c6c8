"""Kills, pauses and rolls each part of a deployment in turn, in an order that a seed fixes."""

import itertools
import random
import time
from pathlib import Path

from tests.faults.checker import STALL_WINDOW, History
from tests.faults.cluster import SERVICES, Cluster, pause
from tests.faults.traffic import Traffic

FAULTS = list(itertools.product((*SERVICES, "gateway", "redis"), ("kill", "pause", "roll")))


def run(root: Path, seed: int, *, rounds: int, longest_pause: float, faults=FAULTS) -> History:
    history, rng = History(), random.Random(seed)
    with Cluster(root) as cluster, Traffic(cluster, history) as traffic:
        troubles = Troubles(cluster, traffic, history, rng)
        traffic.await_recovery()
        for _ in range(rounds):
            for part, fault in rng.sample(faults, len(faults)):
                seconds = rng.uniform(2, longest_pause)
                print(f"{time.time():.1f} {fault} {part}", flush=True)
                troubles.cause(part, fault, seconds)
                traffic.await_recovery()
        traffic.finish()
    return history


class Troubles:
    """Each leaves the deployment whole again."""

    def __init__(self, cluster, traffic, history, rng):
        self._cluster, self._traffic, self._history, self._rng = cluster, traffic, history, rng

    def cause(self, part, fault, seconds):
        if part == "redis":
            self._redis(fault, seconds)
        elif part == "gateway":
            self._gateway(fault, seconds)
        else:
            # Both in turn, since we cannot know which one the clients are on.
            for replica in self._rng.sample(self._cluster.replicas[part], 2):
                self._replica(replica, fault, seconds)
                self._traffic.await_recovery()

    def _replica(self, replica, fault, seconds):
        if fault == "pause":
            return pause(replica.process, seconds)
        began = time.time()
        replica.stop(kill=fault == "kill")
        if replica.service == "bridge":
            self._history.bridge_losses.append(began)
            time.sleep(STALL_WINDOW)
        elif replica.service == "oauth" and fault == "kill":
            self._history.oauth_kills.append(began)
        self._traffic.await_recovery()  # With one replica alone.
        return replica.start()

    def _gateway(self, fault, seconds):
        """A killed Gateway keeps its transcripts, and writes more of them before it listens."""
        gateway = self._rng.choice(list(self._cluster.gateways.values()))
        if fault == "pause":
            return pause(gateway.process, seconds)
        gateway.ask("stop", fault == "kill")
        time.sleep(seconds / 2)
        return gateway.ask("start")

    def _redis(self, fault, seconds):
        group = self._cluster.redis
        primary, sentinel = group.primary(), self._rng.choice(group.sentinels)
        if fault == "pause":
            pause(primary.process, seconds)
        elif fault == "kill":
            for node in (sentinel, primary):
                node.kill()
            self._traffic.await_recovery()
            for node in (sentinel, primary):
                node.start()
        else:
            self._restart(group.replica())
            group.settle()
            group.fail_over(sentinel)
            self._traffic.await_recovery()
            self._restart(primary)
        group.settle()

    def _restart(self, node):
        node.process.terminate()
        node.process.wait()
        node.start()
