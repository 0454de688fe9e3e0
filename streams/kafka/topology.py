"""The whole topology: the topics, the agent that reads each, and where each result goes.

    generated -> validator --valid---------------------------> accepted
                     |                                            ^
                  issues <---------- still invalid ------+        |
                     |                                   |        |
                  router -> deterministic -+             |        |
                     |----> micro-patch ---+-> patches -> applier +-> receipts
                     |----> escalation ----+
                     +---------------------------------------> failed

A tier with no usable answer hands back to `issues`. Any stage may fail a record closed, and every
stage reports to `metrics`. Each name follows the prefix, as in `contracts.generated`.

The agents only compute. A lane (`lane.py`) feeds them a partition's records as jobs, and commits
what they made (`transaction.py`). Faust's own consumer is not used, since it commits offsets apart
from the records that were produced, and so loses or repeats some in a crash.
"""

import contextlib
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, Any

from ...router.flow import Flow
from ...router.steps import Ask, Step
from ...schemas.case import Case, Stage
from ...schemas.errors import FormatError
from ...schemas.issue import Issue
from ...schemas.outcome import Outcome, Reason
from ...schemas.patch import Tier
from .headers import Record, to_submission
from .outage import Backoff
from .watchdog import Pace

if TYPE_CHECKING:
    from .job import Job

INPUT = "generated"
ACCEPTED = "accepted"
FAILED = "failed"
RECEIPTS = "receipts"
METRICS = "metrics"

READS = {
    Stage.VALIDATOR: INPUT,
    Stage.ROUTER: "issues",
    Stage.DETERMINISTIC: "deterministic",
    Stage.MICRO_PATCH: "micro-patch",
    Stage.ESCALATION: "escalation",
    Stage.APPLIER: "patches",
}
MODEL_STAGES = (Stage.MICRO_PATCH, Stage.ESCALATION)

INNER = tuple(topic for topic in READS.values() if topic != INPUT)
WRITTEN = (*INNER, ACCEPTED, FAILED, RECEIPTS, METRICS)
TOPICS = (INPUT, *WRITTEN)


def destinations(result: Case | Outcome) -> list[tuple[str, bytes]]:
    """The topics that a result goes to, each with its value there."""
    if isinstance(result, Case):
        return [(READS[result.stage], result.to_json())]
    if result.text is None:
        return [(FAILED, result.to_json())]
    if result.tier is Tier.NONE:
        return [(ACCEPTED, result.text)]
    return [(ACCEPTED, result.text), (RECEIPTS, result.to_json())]


def admit(flow: Flow, record: Record) -> Step:
    submission, fault = to_submission(record)
    if fault is not None:
        return flow.refuse(submission, Reason.BAD_INPUT, Issue("bad_header", "", fault))
    return flow.admit(submission)


def resume(flow: Flow, stage: Stage, record: Record) -> Step | Ask:
    try:
        case = Case.from_json(record.value or b"")
    except FormatError as error:
        fault = str(error)
    else:
        if case.stage is stage:
            return flow.step(case)
        fault = f"a message for the {case.stage} stage"
    issue = Issue("bad_message", "", f"the record on {record.topic} is {fault}")
    return flow.refuse(to_submission(record)[0], Reason.BAD_MESSAGE, issue)


def give_up(
    flow: Flow, stage: Stage, record: Record, reason: Reason, issue: Issue, seconds: float
) -> Step:
    """The verdict for a record whose step did not end, with all that `redrive` needs."""
    if stage is Stage.VALIDATOR:
        return flow.give_up(to_submission(record)[0], reason, issue, seconds)
    return flow.give_up(Case.from_json(record.value or b""), reason, issue, seconds)


@contextlib.asynccontextmanager
async def agents(
    flow: Flow, stages: Collection[Stage], concurrency: int
) -> AsyncIterator[dict[Stage, Callable[["Job"], Awaitable[None]]]]:
    """Run one Faust agent a stage. Yields the way to hand each a job."""
    # Faust is slow to import, and `publish` and `tail` need only the names above.
    from .faust_app import channel_app
    from .job import Work

    async def without_model(work: Work, jobs: AsyncIterable["Job"]) -> None:
        async for job in jobs:
            await job.compute(work)

    async def with_model(work: Work, backoff: Backoff, jobs: AsyncIterable["Job"]) -> None:
        async for job in jobs:
            await job.consult(work, backoff)

    def body(stage: Stage) -> Any:
        step = partial(admit, flow) if stage is Stage.VALIDATOR else partial(resume, flow, stage)
        work = Work(step, partial(give_up, flow, stage), pace, priority=stage is Stage.VALIDATOR)
        if stage in MODEL_STAGES:
            return partial(with_model, work, Backoff(stage))
        return partial(without_model, work)

    app, pace = channel_app(), Pace()
    channels: dict[Stage, Any] = {stage: app.channel() for stage in stages}
    async with contextlib.AsyncExitStack() as running:
        for stage, channel in channels.items():
            actors = concurrency if stage in MODEL_STAGES else 1
            agent = app.agent(channel, name=stage.value, concurrency=actors)(body(stage))
            await running.enter_async_context(agent)
        yield {stage: channel.put for stage, channel in channels.items()}
