"""The whole topology: the topics, the agent that reads each one, and where each result goes.

    generated -> validator --valid---------------------------> accepted
                     |                                            ^
                  issues <---------- still invalid ------+        |
                     |                                   |        |
                  router -> deterministic -+             |        |
                     |----> micro-patch ---+-> patches -> applier +-> receipts
                     |----> escalation ----+
                     +---------------------------------------> failed

These short names are called roles. A topic's full name has the prefix in front, as in
`contracts.generated`. Every stage also writes events to `metrics`. The validator also reads
`resubmissions`, where `answer` and `redrive` put a failure back. Only a record on that topic can
carry a person's answer.

Two cases that need a model's check, and not its repair, also go to `micro-patch`: a valid contract
with `confirm` paths, and a reply whose surrounding prose is not plainly safe to drop. That way only
`micro-patch` and `escalation` ever wait for a model.

`router/flow.py` decides where each result goes. Each agent's docstring below lists the possible
topics, and a test checks those lists against the table in that file.

An agent may also take the later steps that need no model, skipping the topics in between. The
applier does so after a repair by code, and with `--inline` every agent does.

Faust runs the agents, but we do not use its Kafka consumer. That consumer commits offsets
separately from the records that were produced, so a crash can lose or repeat records. Instead, each
partition has a `Lane` (`kafka/worker/lane.py`), which feeds its records to the agent as jobs and
commits the results in a transaction. The steps run in child processes (`kafka/worker/child.py`).
"""

from collections.abc import AsyncIterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from ..schemas.case import Case, Stage
from ..schemas.outcome import Outcome
from ..schemas.patch import Tier

if TYPE_CHECKING:  # Faust is slow to import, and `publish` and `tail` need only the names
    from faust.types import AgentT, AppT, ChannelT

GENERATED = "generated"
RESUBMISSIONS = "resubmissions"
ISSUES = "issues"
DETERMINISTIC = "deterministic"
MICRO_PATCH = "micro-patch"
ESCALATION = "escalation"
PATCHES = "patches"
ACCEPTED = "accepted"
FAILED = "failed"
RECEIPTS = "receipts"
METRICS = "metrics"

READS = {
    Stage.VALIDATOR: GENERATED,
    Stage.ROUTER: ISSUES,
    Stage.DETERMINISTIC: DETERMINISTIC,
    Stage.MICRO_PATCH: MICRO_PATCH,
    Stage.ESCALATION: ESCALATION,
    Stage.APPLIER: PATCHES,
}
"""The topic that each stage reads."""
READERS = {topic: stage for stage, topic in READS.items()} | {RESUBMISSIONS: Stage.VALIDATOR}
"""The stage that reads each topic. Each of these topics has its own consumer group."""
MODEL_STAGES = (Stage.MICRO_PATCH, Stage.ESCALATION)

INNER = tuple(topic for topic in READS.values() if topic != GENERATED)
"""The topics that carry a repair in progress from one stage to the next."""
WRITTEN = (*INNER, ACCEPTED, FAILED, RECEIPTS, METRICS)
TOPICS = (GENERATED, RESUBMISSIONS, *WRITTEN)


def destinations(result: Case | Outcome) -> list[tuple[str, bytes]]:
    """The topics that a step's result is published to, each with the record's value."""
    if isinstance(result, Case):
        return [(READS[result.stage], result.to_json())]
    if result.text is None:
        return [(FAILED, result.to_json())]
    accepted = ACCEPTED, result.input.record(result.text)
    if result.tier is Tier.NONE and not result.readings:
        return [accepted]
    return [accepted, (RECEIPTS, result.to_json())]


class AgentJob(Protocol):
    """Some records of one topic. Each gets one result, which is published to its `destinations`."""

    def start(self) -> None:
        """Start the job without waiting, so that it does not delay other partitions' jobs."""

    async def run(self) -> None:
        """Start the job, and wait until it has finished, including its model calls."""


def declare_agents(
    app: "AppT", channels: Mapping[str, "ChannelT[Any]"], concurrency: int
) -> dict[Stage, "AgentT[Any]"]:
    """Declare the six agents on a Faust app.

    `channels` delivers the jobs of each topic. `concurrency` limits how many jobs each of the two
    model stages runs at once.
    """

    @app.agent(channels[GENERATED])
    async def validator(jobs: AsyncIterable[AgentJob]) -> None:
        """Validates each input, and sends it to `accepted`, `issues`, `micro-patch` or `failed`.

        An input that carries a person's answer may also go to `receipts` or `escalation`.
        """
        async for job in jobs:
            job.start()

    @app.agent(channels[ISSUES])
    async def router(jobs: AsyncIterable[AgentJob]) -> None:
        """Picks a tier: `deterministic`, `micro-patch` or `escalation`, or else `failed`."""
        async for job in jobs:
            job.start()

    @app.agent(channels[DETERMINISTIC])
    async def deterministic(jobs: AsyncIterable[AgentJob]) -> None:
        """Tier 1 repairs by code, and sends the case to `patches`, `micro-patch` or `failed`."""
        async for job in jobs:
            job.start()

    @app.agent(channels[MICRO_PATCH], concurrency=concurrency)
    async def micro_patch(jobs: AsyncIterable[AgentJob]) -> None:
        """Tier 2 asks a small model, and sends the case to `patches`, `issues` or `failed`.

        A valid contract that a model has confirmed goes to `accepted` and `receipts`.
        """
        async for job in jobs:
            await job.run()

    @app.agent(channels[ESCALATION], concurrency=concurrency)
    async def escalation(jobs: AsyncIterable[AgentJob]) -> None:
        """Tier 3 asks the primary model, and sends the case to `patches`, `issues` or `failed`."""
        async for job in jobs:
            await job.run()

    @app.agent(channels[PATCHES])
    async def applier(jobs: AsyncIterable[AgentJob]) -> None:
        """Applies a patch. A contract that is now valid goes to `accepted` and `receipts`.

        Otherwise the case goes to `issues`, `micro-patch` or `failed`.
        """
        async for job in jobs:
            job.start()

    return {
        Stage.VALIDATOR: validator,
        Stage.ROUTER: router,
        Stage.DETERMINISTIC: deterministic,
        Stage.MICRO_PATCH: micro_patch,
        Stage.ESCALATION: escalation,
        Stage.APPLIER: applier,
    }
