"""Creating the topics that are missing, and reading the limits of those that exist.

Hosted Kafka services refuse some topic settings and hide others, each in its own way. So a topic is
created with the best settings that the service accepts, and a hidden setting is assumed to have a
cautious value.
"""

import asyncio
import math
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from ....schemas.submission import MAX_BYTES
from ...topology import FAILED, GENERATED, INNER, RESUBMISSIONS
from .cluster import LEDGER, Cluster, ClusterError, TopicPlan
from .connection import permission_denied
from .internals.requests import create_topics, live_brokers, topic_configs

REPLICAS = 3
USUAL_RETENTION_DAYS = 7
FALLBACK_RETENTION_DAYS = (90, 30, USUAL_RETENTION_DAYS)
"""The retention periods to try for `failed`, in order, if a service refuses unlimited retention."""
SMALLEST_LIMIT = 4096
"""The lowest `max.message.bytes` that we accept. The shortest fail-closed record must still fit."""
_CLOCK_MARGIN_MS = 60_000
"""Milliseconds allowed for a commit to finish, and for the broker's clock to differ from ours."""
_DAY_MS = 86_400_000
_UNLIMITED = "-1"
_SKEW = "message.timestamp.{}.max.ms"
"""The topic settings that limit how far a record's timestamp may be from the broker's clock. Fill
in `before` or `after`, or `difference` for brokers older than Kafka 3.6.
"""
_RETENTION = ("retention.ms", "retention.bytes")
_REFUSALS = (
    errors.InvalidConfigurationError,
    errors.PolicyViolationError,
    errors.InvalidRequestError,
)
_ASSUMED = {"max.message.bytes": "1000000", "cleanup.policy": "delete"}
"""The values to assume if a hosted service hides these settings. Both suit Kafka's defaults."""


@dataclass(frozen=True, slots=True)
class TopicLimits:
    """What a topic's configuration allows us to write to it.

    - `room` is the size of the largest record that it is sure to accept.
    - `compacted` means that every record needs a key.
    - `behind` and `ahead` are how many milliseconds a timestamp may differ from the broker's clock.
    - `keeps_codec` means that the broker stores a batch as we compressed it, so `room` applies
      to the compressed size.
    - `hidden` names the settings that the service did not show, and that we had to assume.
    - `retention` has the settings under which the topic deletes old records.
    """

    room: int
    compacted: bool
    behind: float = math.inf
    ahead: float = math.inf
    keeps_codec: bool = False
    hidden: tuple[str, ...] = ()
    retention: Mapping[str, str] = field(default_factory=dict)

    def timestamp(self, wanted: int) -> int | None:
        """Return `wanted` if the topic accepts that timestamp, or else None, which means now.

        A refused timestamp would fail the same transaction on every retry, and block the partition.
        """
        ahead_by = wanted - time.time() * 1000
        fits = _CLOCK_MARGIN_MS - self.behind < ahead_by < self.ahead - _CLOCK_MARGIN_MS
        return wanted if fits and wanted >= 0 else None


@dataclass(frozen=True, slots=True)
class CreatedTopic:
    """A new topic's replica count, and the names of the settings that the service refused."""

    replicas: int
    refused: tuple[str, ...]


async def create_missing(
    admin: AIOKafkaAdminClient, cluster: Cluster, roles: Collection[str], plan: TopicPlan
) -> dict[str, CreatedTopic]:
    """Create whichever of these topics are missing. Existing ones are never altered."""
    existing = set(await admin.list_topics())
    missing = {cluster.topic(role): role for role in roles if cluster.topic(role) not in existing}
    if not missing:
        return {}
    # Kafka does not list a broker that is down, but it does assign replicas to one. So we cannot
    # count the brokers, and instead try each replication factor in turn.
    for replicas in [plan.replication] if plan.replication else await _replicas_to_try(admin):
        answers = await _create(admin, missing, replicas, plan)
        if not any(error is errors.InvalidReplicationFactorError for error, *_ in answers.values()):
            break
    created = {}
    for topic, (error, message, refused) in answers.items():
        if error is errors.NoError:
            created[topic] = CreatedTopic(replicas, refused)
        elif error is errors.TopicAuthorizationFailedError:
            raise permission_denied(f"see or create the topic {topic}")
        elif error is not errors.TopicAlreadyExistsError:
            raise ClusterError(
                f"cannot create the topic {topic}: {(message or error.__name__).rstrip('.')}; "
                "change --partitions, --replication or --retention, or create it yourself"
            )
    # The brokers learn of a new topic a moment after it is created.
    for _ in range(100):
        if missing.keys() <= set(await admin.list_topics()):
            break
        await asyncio.sleep(0.1)
    return created


async def _create(
    admin: AIOKafkaAdminClient, role_of: Mapping[str, str], replicas: int, plan: TopicPlan
) -> dict[str, tuple[type[Exception], str | None, tuple[str, ...]]]:
    """Create topics, and retry each with fewer of our settings for as long as it is refused.

    Services word their refusals differently, so the message cannot tell us which setting to drop.
    Returns each topic's last error (perhaps `NoError`), its message, and the settings given up.
    """
    choices = {topic: _configs(role, replicas, plan) for topic, role in role_of.items()}
    answers = {}
    while tried := {topic: each for topic in choices if (each := next(choices[topic], None))}:
        wanted = [
            NewTopic(topic, plan.partitions, replicas, None, config)
            for topic, (config, _) in tried.items()
        ]
        for topic, error, message in await create_topics(admin, wanted):
            answers[topic] = error, message, tried[topic][1]
            if error not in _REFUSALS:
                del choices[topic]
    return answers


async def _replicas_to_try(admin: AIOKafkaAdminClient) -> range:
    """Replication factors from 3 down to the number of brokers that run or hold a replica."""
    known = set(await live_brokers(admin))
    for topic in await admin.describe_topics():
        known.update(node for partition in topic["partitions"] for node in partition["replicas"])
    return range(REPLICAS, min(REPLICAS, len(known) or 1) - 1, -1)


def _configs(
    role: str, replicas: int, plan: TopicPlan
) -> Iterator[tuple[dict[str, str], tuple[str, ...]]]:
    """Yield a topic's possible configurations, best first, with the settings each gives up."""
    options = _setting_choices(role, replicas, plan)
    for ranks in sorted(product(*(range(len(each)) for each in options.values())), key=sum):
        picked = dict(zip(options, ranks, strict=True))
        config = {key: value for key, rank in picked.items() if (value := options[key][rank])}
        # The `resubmitted` topic must never lose an entry. If unlimited retention is refused,
        # compaction does the same job, because every entry has a different key.
        if role == LEDGER and "retention.ms" not in config:
            config["cleanup.policy"] = "compact"
        yield config, tuple(key for key, rank in picked.items() if rank)


def _setting_choices(role: str, replicas: int, plan: TopicPlan) -> dict[str, list[str | None]]:
    """The values to try for each topic setting, best first. None leaves the broker's default."""
    options: dict[str, list[str | None]] = {
        "retention.ms": [str(USUAL_RETENTION_DAYS * _DAY_MS), None],
        "cleanup.policy": ["delete", None],
        "min.insync.replicas": ["2" if replicas >= 3 else "1", None],
    }
    if plan.retention_days is not None:
        # The user asked for this value, so there is no fallback.
        options["retention.ms"] = [str(round(plan.retention_days * _DAY_MS))]
    elif role in (FAILED, LEDGER):
        capped = [str(days * _DAY_MS) for days in FALLBACK_RETENTION_DAYS if role == FAILED]
        options["retention.ms"] = [_UNLIMITED, *capped, None]
        options["retention.bytes"] = [_UNLIMITED, None]
    if role != GENERATED:
        # Our messages are larger than the input: they also hold the repaired contract, the issues
        # and the patches.
        options["max.message.bytes"] = [str(MAX_BYTES), None]
    return options


async def read_limits(
    admin: AIOKafkaAdminClient, cluster: Cluster, roles: Collection[str]
) -> dict[str, TopicLimits]:
    """Return each topic's limits, by its short name. Raises ClusterError if a topic is unusable."""
    role_of = {cluster.topic(role): role for role in roles}
    skews = map(_SKEW.format, ("before", "after", "difference"))
    keys = ["max.message.bytes", "cleanup.policy", "compression.type", *_RETENTION, *skews]
    limits = {}
    for topic, error, config in await topic_configs(admin, role_of, keys):
        forbidden = error is errors.TopicAuthorizationFailedError
        # A topic named with --topic may be another team's, so tolerate being denied its settings.
        if forbidden and role_of[topic] not in cluster.names:
            raise permission_denied(f"read the configuration of the topic {topic}")
        if not forbidden and error not in (errors.NoError, *_REFUSALS):
            raise error(topic)
        limits[role_of[topic]] = _limits_of(topic, role_of[topic], config)
    return limits


def _limits_of(topic: str, role: str, config: dict[str, str]) -> TopicLimits:
    hidden = {key: value for key, value in _ASSUMED.items() if not config.get(key)}
    config = config | hidden
    largest = int(config["max.message.bytes"])
    compacted = "compact" in config["cleanup.policy"]
    if largest < SMALLEST_LIMIT:
        raise ClusterError(
            f"the topic {topic} takes no more than {largest} bytes, too few for a fail-closed "
            f"record; raise its max.message.bytes to {SMALLEST_LIMIT} or more"
        )
    if compacted and role in (*INNER, RESUBMISSIONS):
        raise ClusterError(
            f"the topic {topic} is compacted, which would drop repairs that share a key; "
            "set its cleanup.policy to delete"
        )
    behind, ahead = (
        min(float(config.get(_SKEW.format(key)) or math.inf) for key in (side, "difference"))
        for side in ("before", "after")
    )
    keeps_codec = config.get("compression.type") == "producer"
    limiting = _RETENTION if "delete" in config["cleanup.policy"] else ()
    retention = {
        key: config[key] for key in limiting if config.get(key) not in (None, "", _UNLIMITED)
    }
    # Leave a margin, because incompressible data grows a little if the topic compresses it.
    room = largest - largest // 100 - 64
    return TopicLimits(room, compacted, behind, ahead, keeps_codec, (*hidden,), retention)
