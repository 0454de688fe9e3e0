"""Starting a worker: checking the cluster, and running its agents, groups and child processes."""

import asyncio
import contextlib
import resource
import signal
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Coroutine,
    Mapping,
    Sequence,
)
from dataclasses import dataclass
from functools import cache
from typing import Any

import faust
from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient

from ....router.model_repair.calls import OptionNames, Role
from ....schemas.case import Stage
from ....schemas.errors import MicropatchError
from ....schemas.model import Model
from ... import tracing
from ...layout import PLAIN
from ...topology import (
    FAILED,
    MODEL_STAGES,
    READERS,
    READS,
    RESUBMISSIONS,
    TOPICS,
    WRITTEN,
    declare_agents,
)
from ..client.cluster import Cluster, TokenProvider, TopicPlan
from ..client.connection import connect
from ..client.internals.requests import live_brokers
from ..client.topics import create_missing, read_limits
from .group import GroupMember, refuse_prefix_conflicts
from .job import Job, JobContext, ModelCaller
from .lane import BufferLimits, LaneContext
from .monitor import BrokerHealth, Metrics, export_by_environment, log, serve_http
from .offsets import Start, TopicWatcher, choose_start
from .outbox import Outbox
from .pool import ProcessPool
from .process import ProcessLimits, memory_limits
from .protocol import ChildSetup, RemoteModel
from .traces import send_spans

CHECK_CLUSTER_SECONDS = 3
"""How often the worker checks the brokers, its topics and its lag."""

SPARE_FILES = 100
"""Extra file descriptors for the group consumers, the HTTP server and closing connections."""
PREFERRED_FILES = 65_536
"""The open-file limit that we ask for if we may, in case partitions are added while we run."""


@dataclass(frozen=True, slots=True)
class FlowSpec:
    """What the child processes need to build a `Flow`.

    `types` are the values of `--type`. Only the children load them, so no rule runs in the worker
    process. Only the worker calls the `models`, which are keyed by the name of their parameter in
    `Flow`, such as `patch_model`.
    """

    types: Sequence[str]
    models: Mapping[str, Model]
    model_flags: Mapping[Role, OptionNames]


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerSettings:
    """The options of `micropatch worker`, which has their defaults and describes each in `--help`.

    `rule_timeout` is in seconds and `rule_memory` in megabytes. `http` is a host and a port.
    """

    stages: Collection[Stage]
    topics: TopicPlan
    concurrency: int
    processes: int
    rule_timeout: float
    rule_memory: int | None = None
    inline: bool = False
    http: tuple[str, int] | None = None
    start: Start | None = None

    @property
    def reads(self) -> list[str]:
        """The short names, such as `generated`, of the topics that the chosen stages read."""
        return [role for role, stage in READERS.items() if stage in self.stages]


class Worker:
    """Runs some or all of the gate's stages on one cluster."""

    def __init__(self, cluster: Cluster, flow: FlowSpec, settings: WorkerSettings) -> None:
        self._cluster = cluster
        self._settings = settings
        self._models = {keyword: ModelCaller(model) for keyword, model in flow.models.items()}
        export_by_environment()
        setup = ChildSetup(
            types=flow.types,
            models=[RemoteModel(key, each.name, each.price) for key, each in flow.models.items()],
            model_flags=flow.model_flags,
            inline=settings.inline,
            layout=None if cluster.layout is PLAIN else cluster.layout,
            hides_value_headers=cluster.in_existing_pipeline,
            keeps_time=cluster.keep_time,
            traces=tracing.is_on(),
        )
        limits = ProcessLimits(settings.rule_timeout, *memory_limits(settings.rule_memory))
        self._pool = ProcessPool(setup, settings.processes, limits)
        self._metrics = Metrics()
        self._members: list[GroupMember] = []
        self._health = BrokerHealth()

    @property
    def ready(self) -> bool:
        """Whether the cluster answers, and all of this worker's partitions are claimed."""
        members = self._members
        return self._health.reachable and bool(members) and all(each.ready for each in members)

    async def run(self) -> None:
        """Run until cancelled, which stops the worker cleanly. Raises MicropatchError."""
        await _run_all(self._pool.run(), self._serve())

    async def run_until_signalled(self) -> None:
        """Run until SIGTERM or SIGINT, and then stop cleanly. Raises MicropatchError."""
        running = asyncio.create_task(self.run())
        loop = asyncio.get_running_loop()

        def stop() -> None:
            if not running.cancelling():  # a second signal must not interrupt the clean stop
                log("info", "stopping")
                running.cancel()

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
        with contextlib.suppress(asyncio.CancelledError):
            await running

    async def _serve(self) -> None:
        cluster, settings = self._cluster, self._settings
        # Wait for the types first, so that a bad type file is reported before we touch Kafka.
        self._metrics.types = await self._pool.types()
        async with contextlib.AsyncExitStack() as stack:
            if settings.http:
                server = serve_http(*settings.http, self._metrics, lambda: self.ready)
                await stack.enter_async_context(server)
            admin = await stack.enter_async_context(connect(cluster, cache(_log_throttled)))
            if isinstance(cluster.login, TokenProvider):
                cluster.login.on_fault = _log_login
            await refuse_prefix_conflicts(admin, cluster)
            await _reserve_files(admin, cluster, settings)
            await _create_topics(admin, cluster, settings.topics)
            await _check_topic_settings(admin, cluster, settings.topics)
            watcher = await _choose_start(admin, cluster, settings)
            senders = await stack.enter_async_context(
                running_agents(settings.stages, settings.concurrency)
            )
            await self._pool.started()
            buffers = BufferLimits()
            for role in settings.reads:
                jobs, submit = JobContext(role, self._pool, self._models), senders[READERS[role]]
                context = LaneContext(
                    watcher, cluster, admin, jobs, buffers, submit, self._report_commit
                )
                self._members.append(GroupMember(context))
            members = [member.run() for member in self._members]
            await _run_all(
                self._log_when_ready(),
                self._monitor(admin),
                watcher.run(CHECK_CLUSTER_SECONDS),
                *members,
            )

    def _report_commit(self, outbox: Outbox) -> None:
        for record, detail in outbox.errors:
            log("error", "record_raised", record=record, error=detail)
        if self._settings.http:
            self._metrics.count(outbox)
        for span_data in outbox.traces:
            send_spans(span_data)

    async def _log_when_ready(self) -> None:
        while not self.ready:
            await asyncio.sleep(0.05)
        what = {"stages": [*self._settings.stages], "types": [*self._metrics.types]}
        log("info", "ready", prefix=self._cluster.prefix, **what, processes=self._pool.size)

    async def _monitor(self, admin: AIOKafkaAdminClient) -> None:
        while True:
            await self._health.check(admin)
            await asyncio.sleep(CHECK_CLUSTER_SECONDS)
            if self._settings.http and self._health.reachable:
                await self._measure_lag()

    async def _measure_lag(self) -> None:
        with contextlib.suppress(errors.KafkaError, TimeoutError):
            async with asyncio.timeout(2 * CHECK_CLUSTER_SECONDS):
                lags = [await member.lag() for member in self._members]
            self._metrics.set_lag({part: n for lag in lags for part, n in lag.items()})


async def _run_all(*coroutines: Coroutine[None, None, None]) -> None:
    """Run coroutines concurrently. If one raises, cancel the others and raise its error."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for each in coroutines:
                tasks.create_task(each)
    except ExceptionGroup as failures:
        first: BaseException = failures
        while isinstance(first, ExceptionGroup):
            # The other errors are almost always the same failure, seen by other tasks.
            first = first.exceptions[0]
        raise first from None


async def _create_topics(admin: AIOKafkaAdminClient, cluster: Cluster, plan: TopicPlan) -> None:
    if created := await create_missing(admin, cluster, TOPICS, plan):
        replicas = min(each.replicas for each in created.values())
        log("info", "topics_created", topics=[*created], copies=replicas)
    if refused := {topic: each.refused for topic, each in created.items() if each.refused}:
        log("warning", "settings_refused", topics=refused)


async def _check_topic_settings(
    admin: AIOKafkaAdminClient, cluster: Cluster, plan: TopicPlan
) -> None:
    """Refuse topics that we cannot use, and warn of risky settings, before joining any group."""
    # A broker may not yet know of a topic that was just created. That is safe to ignore, because
    # the topics are checked again whenever a partition is claimed.
    with contextlib.suppress(errors.UnknownTopicOrPartitionError):
        limits = await read_limits(admin, cluster, (RESUBMISSIONS, *WRITTEN))
        if hidden := {cluster.topic(role): at.hidden for role, at in limits.items() if at.hidden}:
            log("warning", "settings_hidden", topics=hidden)
        if (kept := limits[FAILED].retention) and plan.retention_days is None:
            why = "its open questions can no longer be answered once they expire"
            log("warning", "failures_expire", topic=cluster.topic(FAILED), settings=kept, why=why)


async def _choose_start(
    admin: AIOKafkaAdminClient, cluster: Cluster, settings: WorkerSettings
) -> TopicWatcher:
    """Give any new consumer groups their first offsets, and return a watcher for the topics."""
    started = await choose_start(admin, cluster, settings.reads, settings.start)
    if settings.start and started.skipped:
        log("warning", "start_chosen", start=settings.start, offsets_skipped=started.skipped)
    elif settings.start:
        why = "the groups have offsets; remove --start, or it will apply if they ever expire"
        log("warning", "start_ignored", why=why)
    watcher = TopicWatcher(admin, cluster, started.with_offsets)
    await watcher.check_topics()
    return watcher


def _log_throttled(address: str) -> None:
    why = "the broker limits how many logins it takes a second, so this worker now makes fewer"
    log("warning", "logins_throttled", address=address, why=why)


def _log_login(fault: str | None) -> None:
    if fault:
        log("error", "login_failed", why=fault)
    else:
        log("info", "login_restored")


@contextlib.asynccontextmanager
async def running_agents(
    stages: Collection[Stage], concurrency: int
) -> AsyncIterator[dict[Stage, Callable[[Job], Awaitable[None]]]]:
    """Start the Faust agents of `stages`, and yield for each a function that sends it a job."""
    # Without `env={}`, Faust reads variables meant for other programs, such as BROKER_URL.
    app = faust.App("micropatch", web_enabled=False, env={})
    # Every Faust stream accesses `app.consumer`, though we never start it. Loading it here means
    # that an incompatible aiokafka stops the whole worker, and not just its agents.
    _ = app.consumer
    channels: dict[str, Any] = {topic: app.channel() for topic in READS.values()}
    agents = declare_agents(app, channels, concurrency)
    # Faust keeps channels paused until its own consumer has partitions, which ours never will.
    app.flow_control.resume()
    # Start only the agents. Starting the app would create a data folder and connect to Kafka.
    async with contextlib.AsyncExitStack() as running:
        for stage in stages:
            await running.enter_async_context(agents[stage])
        yield {stage: channels[READS[stage]].put for stage in stages}


async def _reserve_files(
    admin: AIOKafkaAdminClient, cluster: Cluster, settings: WorkerSettings
) -> None:
    """Raise this process's limit on open files, or raise MicropatchError if it stays too low.

    We count every partition of the worker's stages, since it gets them all when it runs alone.
    """
    counts = {each["topic"]: len(each["partitions"]) for each in await admin.describe_topics()}
    read = map(cluster.topic, settings.reads)
    partitions = sum(counts.get(topic, settings.topics.partitions) for topic in read)
    brokers = len(await live_brokers(admin))
    calls = settings.concurrency * sum(stage in MODEL_STAGES for stage in settings.stages)
    # Each partition reads from one broker, writes to up to five, and talks to two coordinators.
    connections = partitions * (1 + min(brokers, 5) + min(brokers, 2))
    needed = connections + calls + 2 * settings.processes + SPARE_FILES
    limit, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return
    preferred = max(PREFERRED_FILES, 2 * needed)
    for wanted in (preferred, ceiling, needed):
        if limit < wanted <= preferred:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, ceiling))
                limit = wanted
    if limit < needed:
        raise MicropatchError(
            f"the {partitions} partitions of this worker's stages need about {needed} open files, "
            f"and it may have only {limit}; raise the hard limit (ulimit -Hn, systemd's "
            "LimitNOFILE or Docker's --ulimit nofile), or give it fewer --stages"
        )
