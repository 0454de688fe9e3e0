"""A worker's figures and health, and the HTTP server that shows them on request."""

import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Mapping

from aiohttp import web
from aiokafka import TopicPartition
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import choose_encoder

from ....schemas.errors import MicropatchError
from ....schemas.patch import Usage
from .outbox import Outbox

_SECONDS = (0.0001, 0.0005, 0.002, 0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120)


class Figures:
    """Counts only what was committed, so an aborted batch is not counted twice."""

    def __init__(self, types: Collection[str]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._types = types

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
            buckets=_SECONDS,
            registry=registry,
        )
        self._lag = Gauge(
            "micropatch_lag_offsets",
            "Offsets still to do on a partition that this worker has.",
            ["topic", "partition"],
            registry=registry,
        )

    def count(self, outbox: Outbox) -> None:
        for name, times in outbox.valid.items():
            self._count(name, "accepted", "none", "", times)
        alike: dict[tuple[str, str, str, str], list[float]] = defaultdict(list)
        for outcome in outbox.verdicts:
            # Producers choose the type's name, and must not be able to add labels without end.
            name = outcome.type if outcome.type and outcome.type in self._types else ""
            labels = name, outcome.status, outcome.tier, outcome.reason or ""
            alike[labels].append(sum(outcome.seconds.values()))
            if outcome.usage.calls > 0:
                self._count_usage(name, outcome.tier, outcome.usage)
        for each, times in alike.items():
            self._count(*each, times)

    def _count(
        self, name: str | None, status: str, tier: str, why: str, times: list[float]
    ) -> None:
        self._verdicts.labels(name, status, tier, why).inc(len(times))
        observe = self._seconds.labels(tier).observe
        for seconds in times:
            observe(seconds)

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
async def serve(
    host: str, port: int, figures: Figures, is_ready: Callable[[], bool]
) -> AsyncIterator[None]:
    """It runs on the worker's own loop, so a worker that is stuck does not answer `/livez`."""

    async def live(_: web.Request) -> web.Response:
        return web.Response(text="live\n")

    async def ready(_: web.Request) -> web.Response:
        if is_ready():
            return web.Response(text="ready\n")
        return web.Response(text="not ready\n", status=503)

    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(figures.registry), headers={"Content-Type": content_type})

    app = web.Application()
    app.add_routes(
        [web.get("/livez", live), web.get("/readyz", ready), web.get("/metrics", metrics)]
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
