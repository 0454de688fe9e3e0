"""Monitoring a worker: the brokers' health, Prometheus metrics, and the `--http` server."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection, Mapping

from aiohttp import web
from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import choose_encoder

from ....schemas.errors import MicropatchError
from ....schemas.patch import Usage
from ..client.internals.requests import live_brokers
from .logs import log, safe_description
from .outbox import Outbox

ANSWER_SECONDS = 5

_LATENCY_BUCKETS = (0.0001, 0.0005, 0.002, 0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120)


class BrokerHealth:
    """Tracks which brokers are running. The cluster is `reachable` while any of them answers.

    We have to ask, because to an idle lane an outage looks the same as a quiet topic.
    """

    def __init__(self) -> None:
        self.reachable = True
        self._brokers: dict[int, str] = {}

    async def check(self, admin: AIOKafkaAdminClient) -> None:
        """Ask the cluster for its brokers, and log what has changed since the last check."""
        # Try twice, because the first timeout may only mean that this process was paused.
        for _ in range(2):
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    return self._note(await live_brokers(admin))
            except (errors.KafkaError, TimeoutError) as error:
                cause = safe_description(error)
        if self.reachable:
            log("error", "cluster_unreachable", error=cause)
        self.reachable = False

    def _note(self, brokers: dict[int, str]) -> None:
        if not self.reachable:
            log("info", "cluster_reachable")
        before = self._brokers or brokers
        self.reachable, self._brokers = True, brokers
        for node in before.keys() - brokers.keys():
            log("warning", "broker_left", broker=node, address=before[node], running=len(brokers))
        for node in brokers.keys() - before.keys():
            log("info", "broker_joined", broker=node, address=brokers[node], running=len(brokers))


class Metrics:
    """The worker's Prometheus metrics. Only committed work is counted, so redone work counts once.

    `types` has the names of the loaded contract types.
    """

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.types: Collection[str] = ()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"micropatch_{name}", text, ("type", *labels), registry=registry)

        self._verdicts = counter("verdicts", "Verdicts.", "status", "tier", "reason")
        self._calls = counter("model_calls", "Model calls behind the verdicts.", "tier")
        self._tokens = counter("tokens", "Tokens behind the verdicts.", "tier", "direction")
        self._cost = counter("cost_usd", "Dollars behind the verdicts with a price.", "tier")
        self._unpriced = counter("unpriced_verdicts", "Verdicts of unknown cost.", "tier")
        self._seconds = Histogram(
            "micropatch_verdict_seconds",
            "Working time for a verdict, without time spent waiting on topics.",
            ["tier"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self._lag = Gauge(
            "micropatch_lag_offsets",
            "Offsets still to do on a partition that this worker has.",
            ["topic", "partition"],
            registry=registry,
        )

    def count(self, outbox: Outbox) -> None:
        for (name, status, tier, reason), times in outbox.seconds.items():
            # Producers choose the type's name, so unknown names must not become labels without
            # limit.
            name = name if name in self.types else ""
            self._verdicts.labels(name, status, tier, reason).inc(len(times))
            observe = self._seconds.labels(tier).observe
            for seconds in times:
                observe(seconds)
        for (name, _, tier, _), usage in outbox.usage:
            self._count_usage(name if name in self.types else "", tier, usage)

    def _count_usage(self, name: str, tier: str, usage: Usage) -> None:
        self._calls.labels(name, tier).inc(usage.calls)
        self._tokens.labels(name, tier, "input").inc(max(0, usage.input_tokens))
        self._tokens.labels(name, tier, "output").inc(max(0, usage.output_tokens))
        if usage.cost_usd is None:
            self._unpriced.labels(name, tier).inc()
        else:
            self._cost.labels(name, tier).inc(max(0, usage.cost_usd))

    def set_lag(self, lag: Mapping[TopicPartition, int]) -> None:
        self._lag.clear()
        for partition, offsets in lag.items():
            self._lag.labels(*partition).set(offsets)


@contextlib.asynccontextmanager
async def serve_http(
    host: str, port: int, metrics: Metrics, is_ready: Callable[[], bool]
) -> AsyncIterator[None]:
    """Serve `/livez`, `/readyz` and `/metrics` while the block runs.

    The server shares the worker's event loop, so a worker that is stuck also fails `/livez`.
    """

    async def live(_: web.Request) -> web.Response:
        return web.Response(text="live\n")

    async def ready(_: web.Request) -> web.Response:
        if is_ready():
            return web.Response(text="ready\n")
        return web.Response(text="not ready\n", status=503)

    async def scrape(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(metrics.registry), headers={"Content-Type": content_type})

    app = web.Application()
    app.add_routes(
        [web.get("/livez", live), web.get("/readyz", ready), web.get("/metrics", scrape)]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise MicropatchError(
                f"cannot listen on {host}:{port}: {error.strerror}; change --http"
            ) from None
        yield
    finally:
        await runner.cleanup()
