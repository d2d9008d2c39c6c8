"""One line of the benchmark's table, and the timing that most lines need."""

import statistics
import time
from dataclasses import dataclass


@dataclass
class Row:
    work: str
    ours: float
    unit: str
    peer: float | None = None
    peer_name: str = ""
    #: The least ratio wanted, where 2 means twice as good as the peer.
    target: float | None = None
    #: For a row without a peer: the worst figure wanted.
    bound: float | None = None
    higher_is_better: bool = False

    def markdown(self):
        peer = ratio_text = goal = ""
        if self.peer is not None:
            ratio = self._advantage_over(self.peer)
            peer, ratio_text = f"{self._text(self.peer)} ({self.peer_name})", f"{ratio:.2f}x"
            if self.target:
                goal = f"{self.target:.3g}x: {'met' if ratio >= self.target else 'MISSED'}"
        elif self.bound:
            met = self._advantage_over(self.bound) >= 1
            goal = f"{self._text(self.bound)}: {'met' if met else 'MISSED'}"
        return f"| {self.work} | {self._text(self.ours)} | {peer} | {ratio_text} | {goal} |"

    def _advantage_over(self, other):
        return self.ours / other if self.higher_is_better else other / self.ours

    def _text(self, value):
        return f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"


def median_ms(action, repeats):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)
