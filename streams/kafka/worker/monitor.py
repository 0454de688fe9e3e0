"""What a worker reports: its log, the brokers' health, Prometheus metrics and exported traces.

The log has one JSON object per line, with names and counts but never a contract's text.
"""

import asyncio
import contextlib
import logging
import os
import sys
import warnings
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from datetime import UTC, datetime
from importlib.metadata import entry_points
from typing import Any, Literal

import orjson
from aiohttp import web
from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import choose_encoder

from ....schemas.errors import MicropatchError
from ....schemas.patch import Usage
from ... import tracing
from ..client.internals.requests import live_brokers
from .outbox import Outbox

_LOGGER = logging.getLogger("micropatch")


def log(level: Literal["info", "warning", "error"], event: str, **fields: object) -> None:
    getattr(_LOGGER, level)(event, extra={"fields": fields})


def safe_description(error: BaseException) -> str:
    """Describe an error for the log: the message of a Kafka error, and only the class of any other,
    since its message may quote a contract.
    """
    while type(error) is KafkaError and error.__cause__:
        error = error.__cause__
    return str(error) if isinstance(error, KafkaError) else type(error).__name__


def log_to_stderr(escape: Callable[[str], str]) -> None:
    """Send the worker's log and Python's warnings to stderr, passing each line through `escape`."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines(escape))
    _LOGGER.addHandler(handler)
    _LOGGER.setLevel(logging.INFO)
    _LOGGER.propagate = False
    warnings.showwarning = _on_warning
    logging.getLogger("opentelemetry").addHandler(_TracingWarnings(logging.WARNING))


class _TracingWarnings(logging.Handler):
    """Logs that OpenTelemetry complained, without its message, which may quote an API key."""

    def emit(self, record: logging.LogRecord) -> None:
        log("warning", "tracing_trouble", source=record.name)


def _on_warning(message: object, category: type[Warning], *_: object, **__: object) -> None:
    log("warning", "python_warning", category=category.__name__)


def log_stray(error: BaseException | None) -> None:
    """Log an exception that no task awaited."""
    # A broken connection fails all its futures at once, and the cause is already in the log.
    if error is not None and not isinstance(error, OSError):
        log("warning", "stray_error", error=safe_description(error))


class _JsonLines(logging.Formatter):
    def __init__(self, escape: Callable[[str], str]) -> None:
        super().__init__()
        self._escape = escape

    def format(self, record: logging.LogRecord) -> str:
        head = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.msg,
        }
        return self._escape(orjson.dumps({**head, **getattr(record, "fields", {})}).decode())


# Health and metrics

ANSWER_SECONDS = 5

_LATENCY_BUCKETS = (0.0001, 0.0005, 0.002, 0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120)


class BrokerHealth:
    """Tracks which brokers are running. The cluster is `reachable` while any of them answers.

    We have to poll, because to an idle consumer an outage looks the same as a quiet topic.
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
            # Producers can send any type name. Label unknown ones "", to limit the number of
            # series.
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


# Exporting traces

_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


def export_by_environment() -> None:
    """Set up the OpenTelemetry SDK if the OTEL_* variables name an exporter and none is set up yet.

    If that fails, the worker logs why and runs without tracing. The SDK flushes its spans at exit.
    """
    names = _setting("OTEL_TRACES_EXPORTER") or ("otlp" if _otlp_setting("ENDPOINT") else "none")
    if names == "none" or _setting("OTEL_SDK_DISABLED") == "true" or tracing.is_on():
        return
    try:
        from opentelemetry import propagate, trace
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        propagate.get_global_textmap()  # so that a wrong OTEL_PROPAGATORS is reported
        named = Resource.create({"service.name": "micropatch"})
        provider = TracerProvider(resource=named.merge(OTELResourceDetector().detect()))
        for exporter in [_exporter(name.strip()) for name in names.split(",")]:
            provider.add_span_processor(BatchSpanProcessor(exporter))
    except ImportError as error:
        why = f"{error}; install micropatch[otel], or the package of that exporter"
        log("warning", "tracing_off", why=why)
    except Exception as error:  # its message could quote a collector's API key
        why = f"setting up the SDK raised {type(error).__name__}; check the OTEL_* variables"
        log("warning", "tracing_off", why=why)
    else:
        trace.set_tracer_provider(provider)
        log("info", "tracing_on", exporters=names)


def _exporter(name: str) -> Any:
    installed = entry_points(group="opentelemetry_traces_exporter")
    if name == "otlp":
        protocol = _otlp_setting("PROTOCOL") or "http/protobuf"
        name = _OTLP_EXPORTERS.get(protocol, f"otlp over {protocol}")
    if name not in installed.names:
        raise ImportError(f"No exporter named '{name}'")
    return installed[name].load()()


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()


def _otlp_setting(name: str) -> str:
    return _setting(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _setting(f"OTEL_EXPORTER_OTLP_{name}")
