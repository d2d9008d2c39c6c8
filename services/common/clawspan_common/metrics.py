"""Figures for Prometheus. Counting is a dictionary update; only a scrape loads the library.

Make each metric once, at module level. A label's values must be few, and never secret: a Gateway's
or a server's name will do, a session key will not.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping

Labels = tuple[str, ...]
#: Upper bounds in seconds.
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metric:
    def __init__(self, name: str, meaning: str, *labels: str) -> None:
        self.name, self.meaning, self.labels = f"clawspan_{name}", meaning, labels
        ALL[name] = self

    def read(self) -> Mapping[Labels, float]:
        raise NotImplementedError


ALL: dict[str, Metric] = {}


class Counter(Metric):
    """Prometheus sees `clawspan_<name>_total`."""

    def __init__(self, name: str, meaning: str, *labels: str) -> None:
        super().__init__(name, meaning, *labels)
        self.values: defaultdict[Labels, float] = defaultdict(float)

    def add(self, *labels: str, amount: float = 1) -> None:
        self.values[labels] += amount

    def read(self) -> Mapping[Labels, float]:
        return self.values if self.labels else {(): self.values[()]}


class Gauge(Metric):
    """Read at each scrape, on the event loop, so it costs nothing in between."""

    _source: Callable[[], float | Mapping[Labels, float]] | None = None

    def follow(self, source: Callable[[], float | Mapping[Labels, float]]) -> None:
        """`source` returns a number, or with labels a number for each tuple of their values."""
        self._source = source

    def read(self) -> Mapping[Labels, float]:
        found = self._source() if self._source else {}
        return found if isinstance(found, Mapping) else {(): found}


class Histogram(Metric):
    """Durations. Its name ends in `_seconds`."""

    def __init__(self, name: str, meaning: str, *labels: str) -> None:
        super().__init__(name, meaning, *labels)
        self.counts: dict[Labels, list[int]] = defaultdict(lambda: [0] * (len(BUCKETS) + 1))
        self.sums: defaultdict[Labels, float] = defaultdict(float)

    def observe(self, seconds: float, *labels: str) -> None:
        self.counts[labels][bisect_left(BUCKETS, seconds)] += 1
        self.sums[labels] += seconds
