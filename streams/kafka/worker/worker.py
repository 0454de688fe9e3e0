"""A worker: the agents of some stages, their consumer groups, and the processes for their steps."""

import asyncio
import contextlib
from collections.abc import Collection, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient

from ....router.model_repair.models import Settings as ModelFlags
from ....schemas.case import Stage
from ....schemas.model import Model
from ....schemas.patch import Tier
from ... import tracing
from ...layout import PLAIN
from ...topology import FAILED, MODEL_STAGES, READERS, RESUBMISSIONS, TOPICS, WRITTEN
from ..client.cluster import Cluster
from ..client.connection import connect
from ..client.internals import live_brokers
from ..client.start import Start, choose_start
from ..client.tokens import Tokens
from ..client.topics import TopicPlan, create_missing, read_limits
from ..client.watch import Watch
from .agents import running_agents
from .broker_health import BrokerHealth
from .buffer_limits import BufferLimits
from .group import Member
from .job import ModelCaller, Work
from .lane import LaneContext
from .logs import log
from .monitor import Figures, serve
from .outbox import Outbox
from .pool import Pool
from .prefix_conflicts import refuse_prefix_conflicts
from .process import Limits
from .protocol import RemoteModel, Setup
from .resources import memory_limits, reserve_files
from .traces import export_by_environment, send_spans

WATCH_SECONDS = 3


@dataclass(frozen=True, slots=True)
class FlowSpec:
    """What a `Flow` is made from. Only the children load the `types`, as `--type` names them.

    Only the worker calls the `models`, each of which is under the keyword that `Flow` takes it by.
    """

    types: Sequence[str]
    models: Mapping[str, Model]
    model_flags: Mapping[Tier, ModelFlags]


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """`concurrency` is the most calls in flight for each model stage. `http` is a host and port.

    With `inline`, each stage also takes the later steps that need no model. `start` is where
    to read from if the groups have no offsets. Where `rule_megabytes` is None, it follows from
    the machine.
    """

    stages: Collection[Stage] = tuple(Stage)
    topics: TopicPlan = field(default_factory=TopicPlan)
    concurrency: int = 16
    inline: bool = False
    http: tuple[str, int] | None = None
    start: Start | None = None
    processes: int = 4
    rule_seconds: float = 30
    rule_megabytes: int | None = None

    @property
    def reads(self) -> list[str]:
        """The roles of the topics that these stages read."""
        return [role for role, stage in READERS.items() if stage in self.stages]


class Worker:
    def __init__(self, cluster: Cluster, flow: FlowSpec, settings: Settings) -> None:
        self._cluster = cluster
        self._settings = settings
        self._models = {keyword: ModelCaller(model) for keyword, model in flow.models.items()}
        export_by_environment()
        setup = Setup(
            types=flow.types,
            models=[RemoteModel(key, each.name, each.price) for key, each in flow.models.items()],
            model_flags=flow.model_flags,
            inline=settings.inline,
            layout=None if cluster.layout is PLAIN else cluster.layout,
            holds_headers=cluster.drops_in,
            keeps_time=cluster.keep_time,
            traces=tracing.is_on(),
        )
        limits = Limits(settings.rule_seconds, *memory_limits(settings.rule_megabytes))
        self._pool = Pool(setup, settings.processes, limits)
        self._figures = Figures()
        self._members: list[Member] = []
        self._health = BrokerHealth()

    @property
    def ready(self) -> bool:
        """The cluster answers, and every partition that was given to this worker is claimed."""
        members = self._members
        return self._health.reachable and bool(members) and all(each.ready for each in members)

    async def run(self) -> None:
        """Until cancelled, which is the orderly way to stop it. Raises MicropatchError."""
        await _together(self._pool.run(), self._serve())

    async def _serve(self) -> None:
        cluster, settings = self._cluster, self._settings
        self._figures.types = await self._pool.types()  # a wrong type is refused before all else
        async with contextlib.AsyncExitStack() as stack:
            if settings.http:
                server = serve(*settings.http, self._figures, lambda: self.ready)
                await stack.enter_async_context(server)
            admin = await stack.enter_async_context(connect(cluster, cache(_log_throttled)))
            if isinstance(cluster.login, Tokens):
                cluster.login.on_fault = _log_login
            await refuse_prefix_conflicts(admin, cluster)
            await _reserve_descriptors(admin, cluster, settings, self._pool.size)
            await _create_topics(admin, cluster, settings.topics)
            await _check_topics(admin, cluster, settings.topics)
            watch = await _start(admin, cluster, settings)
            inboxes = await stack.enter_async_context(
                running_agents(settings.stages, settings.concurrency)
            )
            await self._pool.started()
            buffers = BufferLimits()
            for role in settings.reads:
                work, submit = Work(role, self._pool, self._models), inboxes[READERS[role]]
                context = LaneContext(
                    watch, cluster, admin, work, buffers, submit, self._note_commit
                )
                self._members.append(Member(context))
            members = [member.run() for member in self._members]
            await _together(
                self._announce(), self._watch(admin), watch.run(WATCH_SECONDS), *members
            )

    def _note_commit(self, outbox: Outbox) -> None:
        for record, detail in outbox.errors:
            log("error", "record_raised", record=record, error=detail)
        if self._settings.http:
            self._figures.count(outbox)
        for notes in outbox.traces:
            send_spans(notes)

    async def _announce(self) -> None:
        while not self.ready:
            await asyncio.sleep(0.05)
        what = {"stages": [*self._settings.stages], "types": [*self._figures.types]}
        log("info", "ready", prefix=self._cluster.prefix, **what, processes=self._pool.size)

    async def _watch(self, admin: AIOKafkaAdminClient) -> None:
        while True:
            await self._health.look(admin)
            await asyncio.sleep(WATCH_SECONDS)
            if self._settings.http and self._health.reachable:
                await self._measure_lag()

    async def _measure_lag(self) -> None:
        with contextlib.suppress(errors.KafkaError, TimeoutError):
            async with asyncio.timeout(2 * WATCH_SECONDS):
                lags = [await member.lag() for member in self._members]
            self._figures.set_lag({part: n for lag in lags for part, n in lag.items()})


async def _together(*coroutines: Coroutine[None, None, None]) -> None:
    """If one raises, the others are cancelled."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for each in coroutines:
                tasks.create_task(each)
    except ExceptionGroup as failures:
        first: BaseException = failures
        while isinstance(first, ExceptionGroup):
            first = first.exceptions[0]  # the others are the same fault, met again
        raise first from None


async def _reserve_descriptors(
    admin: AIOKafkaAdminClient, cluster: Cluster, settings: Settings, processes: int
) -> None:
    counts = {each["topic"]: len(each["partitions"]) for each in await admin.describe_topics()}
    read = map(cluster.topic, settings.reads)
    partitions = sum(counts.get(topic, settings.topics.partitions) for topic in read)
    calls = settings.concurrency * sum(stage in MODEL_STAGES for stage in settings.stages)
    reserve_files(partitions, len(await live_brokers(admin)), calls + 2 * processes)


async def _create_topics(admin: AIOKafkaAdminClient, cluster: Cluster, plan: TopicPlan) -> None:
    if created := await create_missing(admin, cluster, TOPICS, plan):
        copies = min(each.copies for each in created.values())
        log("info", "topics_created", topics=[*created], copies=copies)
    if refused := {topic: each.refused for topic, each in created.items() if each.refused}:
        log("warning", "settings_refused", topics=refused)


async def _check_topics(admin: AIOKafkaAdminClient, cluster: Cluster, plan: TopicPlan) -> None:
    """Refuse unusable topics before joining any group."""
    # A broker may not yet have heard of a topic that was just created. The lanes look again.
    with contextlib.suppress(errors.UnknownTopicOrPartitionError):
        limits = await read_limits(admin, cluster, (RESUBMISSIONS, *WRITTEN))
        if hidden := {cluster.topic(name): at.hidden for name, at in limits.items() if at.hidden}:
            log("warning", "settings_hidden", topics=hidden)
        if (kept := limits[FAILED].retention) and plan.retention_days is None:
            why = "its open questions can no longer be answered once they expire"
            log("warning", "failures_expire", topic=cluster.topic(FAILED), settings=kept, why=why)


async def _start(admin: AIOKafkaAdminClient, cluster: Cluster, settings: Settings) -> Watch:
    started = await choose_start(admin, cluster, settings.reads, settings.start)
    if settings.start and started.skipped:
        log("warning", "start_chosen", start=settings.start, offsets_skipped=started.skipped)
    elif settings.start:
        why = "the groups have offsets; remove --start, or it will apply if they ever expire"
        log("warning", "start_ignored", why=why)
    watch = Watch(admin, cluster, started.anchored)
    await watch.check_topics()
    return watch


def _log_throttled(address: str) -> None:
    why = "the broker limits how many logins it takes a second, so this worker now makes fewer"
    log("warning", "logins_throttled", address=address, why=why)


def _log_login(fault: str | None) -> None:
    if fault:
        log("error", "login_failed", why=fault)
    else:
        log("info", "login_restored")
