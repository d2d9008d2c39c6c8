"""The HTTP port for a kubelet's probes and for Prometheus."""

import hmac
from collections.abc import Iterator
from itertools import accumulate

import prometheus_client as prometheus
from prometheus_client import core
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from clawspan_common import metrics
from clawspan_common.errors import ClawspanError
from clawspan_common.rpc.access import Scope
from clawspan_common.rpc.health import Health
from clawspan_common.rpc.peers import Peers
from clawspan_common.settings import secret_setting


def monitoring_app(health: Health, peers: Peers) -> Starlette:
    # A token of its own, since metrics are needed most when no other can be verified.
    scraper = secret_setting("METRICS_TOKEN").encode()
    registry = prometheus.CollectorRegistry()
    registry.register(_Ours())
    prometheus.ProcessCollector(registry=registry)

    async def live(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def ready(_: Request) -> Response:
        return PlainTextResponse(*(("ok\n", 200) if health.ready else ("not ready\n", 503)))

    async def scrape(request: Request) -> Response:
        token = request.headers.get("authorization", "").rpartition(" ")[2]
        try:
            if not (scraper and hmac.compare_digest(token.encode(), scraper)):
                caller = await peers.authenticator.identify(token)
                caller.require(Scope.ADMIN)
                caller.require_unlimited()  # Labels name every Gateway and server.
        except ClawspanError:
            advice = "Send CLAWSPAN_METRICS_TOKEN, or an admin token without limits, as a bearer.\n"
            return PlainTextResponse(advice, 401, {"WWW-Authenticate": "Bearer"})
        return Response(prometheus.generate_latest(registry), media_type=_TEXT_FORMAT)

    paths = {"/healthz": live, "/readyz": ready, "/metrics": scrape}
    return Starlette(routes=[Route(path, endpoint) for path, endpoint in paths.items()])


_TEXT_FORMAT = "text/plain; version=0.0.4"
_BOUNDS = [*(str(float(bound)) for bound in metrics.BUCKETS), "+Inf"]


class _Ours(Collector):
    def collect(self) -> Iterator[core.Metric]:
        return map(_family, list(metrics.ALL.values()))


def _family(metric: metrics.Metric) -> core.Metric:
    name, meaning, labels = metric.name, metric.meaning, metric.labels
    if isinstance(metric, metrics.Histogram):
        histogram = core.HistogramMetricFamily(name, meaning, labels=labels)
        for values, counts in metric.counts.items():
            buckets = list(zip(_BOUNDS, accumulate(counts), strict=True))
            histogram.add_metric(values, buckets, metric.sums[values])
        return histogram
    counted = isinstance(metric, metrics.Counter)
    kind = core.CounterMetricFamily if counted else core.GaugeMetricFamily
    family = kind(name, meaning, labels=labels)
    for values, number in metric.read().items():
        family.add_metric(values, number)
    return family
