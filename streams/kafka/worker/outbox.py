"""A task's results as the records to publish, none too large for its topic."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from ....router.events import of_verdict
from ....router.private import EVERYTHING
from ....router.steps import Step, fail
from ....schemas.case import Case
from ....schemas.event import Event
from ....schemas.issue import Issue
from ....schemas.outcome import Outcome, Reason
from ....schemas.patch import Tier, Usage
from ....schemas.submission import Submission
from ...topology import ACCEPTED, FAILED, METRICS, destinations
from ..client.headers import (
    TIMESTAMP,
    TYPE,
    Header,
    Message,
    Record,
    first_time,
    held,
    location,
    partition_of,
    private_header,
    restored,
    stamp,
    to_submission,
)
from ..client.internals import record_size
from ..client.topics import Limit
from .compression import BATCH_BYTES, pack
from .traces import Notes

SchemaNode: TypeAlias = tuple[str, int]
"""A topic's short name, and the partition that the original input came from."""

Labels: TypeAlias = tuple[str, str, str, str]
"""A verdict's type, status, tier and reason."""

_UNTOUCHED = Tier.NONE


@dataclass(slots=True)
class Result:
    """All that comes of one record. `verdict` is None if its repair goes on.

    The events of one that `passed` untouched are left out, to be summed with those of the others.
    """

    messages: list[tuple[SchemaNode, Message]]
    verdict: Outcome | None
    passed: bool = False
    trace: Notes | None = None


@dataclass(slots=True)
class Outbox:
    """What to publish for `count` records, and the figures of their verdicts.

    A child does not send back a value that is accepted just as it came. `echoes` has the index of
    each such message, and of its record. `errors` has the place and detail of each internal error.
    """

    count: int
    messages: dict[SchemaNode, list[Message]] = field(default_factory=lambda: defaultdict(list))
    seconds: dict[Labels, list[float]] = field(default_factory=lambda: defaultdict(list))
    usage: list[tuple[Labels, Usage]] = field(default_factory=list)
    errors: list[tuple[str | None, str | None]] = field(default_factory=list)
    echoes: dict[int, int] = field(default_factory=dict)
    traces: list[Notes] = field(default_factory=list)

    def fill_in(self, partition: int, values: Sequence[bytes | None]) -> None:
        """In the worker: give the `echoes` their values, from those of the task's records."""
        accepted = self.messages.get((ACCEPTED, partition), [])
        for message, record in self.echoes.items():
            key, _, headers, time = accepted[message]
            accepted[message] = key, values[record] or b"", headers, time


class Encoder:
    """For the records of one partition. It keeps nothing from one record to the next."""

    def __init__(
        self, limits: Mapping[str, Limit], partition: int, holds_headers: bool, keeps_time: bool
    ) -> None:
        self._limits = limits
        self._partition = partition
        self._holds = holds_headers
        self._keeps_time = keeps_time

    def encode(self, record: Record, step: Step, inner: Sequence[Header] = ()) -> Result:
        """`inner` are headers for the record that takes the repair on to another stage."""
        result = step.result
        time = first_time(record) if self._keeps_time else None
        if (
            isinstance(result, Outcome)
            and result.text is not None
            and result.tier is _UNTOUCHED
            and not result.readings  # which have a receipt
            and not result.input.resubmission  # which goes to its original's partition
        ):
            # Nearly all traffic. It takes the long way only if it does not fit.
            headers = stamp(record.headers, result.id, _UNTOUCHED)
            if result.private:
                headers.append(private_header(result))
            value = result.input.record(result.text) if result.input.envelope else result.text
            if message := self._fit(ACCEPTED, result.id, record.key, value, headers, time):
                return Result([((ACCEPTED, self._partition), message)], result, True)
        result, messages = self._pack(record, result, time, inner)
        verdict = result if isinstance(result, Outcome) else None
        events = [*step.events, *of_verdict(verdict)] if verdict else step.events
        origin = partition_of(result.input.source)
        origin = self._partition if origin is None else origin
        placed = [((topic, origin), message) for topic, message in messages]
        return Result([*self._report(events, record.key), *placed], verdict)

    def collect(self, results: Sequence[Result], values: Sequence[bytes | None]) -> Outbox:
        """`results` are those of a task's first records, and `values` those records' values."""
        outbox = Outbox(len(results))
        passed: dict[str | None, list[Outcome]] = defaultdict(list)
        for index, result in enumerate(results):
            for place, message in result.messages:
                queue = outbox.messages[place]
                if result.passed and message[1] is values[index]:
                    outbox.echoes[len(queue)] = index
                    message = message[0], b"", message[2], message[3]
                queue.append(message)
            if result.trace:
                outbox.traces.append(result.trace)
            if (verdict := result.verdict) is None:
                continue
            if result.passed:
                passed[verdict.type].append(verdict)
                continue
            outbox.seconds[labels := _labels(verdict)].append(sum(verdict.seconds.values()))
            if verdict.usage.calls > 0:
                outbox.usage.append((labels, verdict.usage))
            if verdict.reason is Reason.INTERNAL_ERROR:
                outbox.errors.append((verdict.input.source, verdict.detail))
        for alike in passed.values():
            seconds = [sum(each.seconds.values()) for each in alike]
            outbox.seconds[_labels(alike[0])] += seconds
            for place, message in self._report(_summed(alike[0], seconds), None):
                outbox.messages[place].append(message)
        return outbox

    def _pack(
        self, record: Record, result: Case | Outcome, time: int | None, inner: Sequence[Header]
    ) -> tuple[Case | Outcome, list[tuple[str, Message]]]:
        """The result as it can be published, which is a failure if the result itself cannot."""
        messages, full = self._address(result, record.key, record.headers, time, inner)
        if full is None:
            return result, messages
        if isinstance(result, Case) or result.accepted:
            result = _too_large(result, full, self._limits[full].room)
        for outcome, key, headers in _ever_shorter(record, result):
            messages, full = self._address(outcome, key, headers, time)
            if full is None:
                return outcome, messages
        raise AssertionError(f"topics.SMALLEST_LIMIT is too small for {FAILED}")

    def _address(
        self,
        result: Case | Outcome,
        key: bytes | None,
        headers: Sequence[Header],
        time: int | None,
        inner: Sequence[Header] = (),
    ) -> tuple[list[tuple[str, Message]], str | None]:
        """A result's messages, and the topic that has no room for its own, if there is one."""
        stamped = stamp(headers, result.id, result.tier if isinstance(result, Outcome) else None)
        ours = held(stamped) if self._holds else stamped
        if time is not None:
            ours = [*ours, (TIMESTAMP, b"%d" % time)]
        if isinstance(result, Case):
            ours = [*ours, *inner]
        messages = []
        for topic, value in destinations(result):
            if topic == ACCEPTED:
                theirs = restored(stamped)
                if result.type and result.input.type not in (None, result.type):  # a mended name
                    theirs = [*(h for h in theirs if h[0] != TYPE), (TYPE, result.type.encode())]
                if isinstance(result, Outcome) and result.private:
                    theirs.append(private_header(result))
                message = self._fit(topic, result.id, key, value, theirs, time)
            else:
                message = self._fit(topic, result.id, key, value, ours)
            if message is None:
                return [], topic
            messages.append((topic, message))
        return messages, None

    def _fit(
        self,
        topic: str,
        id: str,
        key: bytes | None,
        value: bytes,
        headers: list[Header],
        time: int | None = None,
    ) -> Message | None:
        limit = self._limits[topic]
        if key is None and limit.compacted:
            key = id.encode()
        message = key, value, headers, None if time is None else limit.timestamp(time)
        size = record_size(key, value, headers)
        if size > limit.room:
            return pack(message, limit.room) if limit.keeps_codec else None
        if size > BATCH_BYTES and topic != ACCEPTED:
            return pack(message, limit.room) or message  # here, and not in the worker's commit
        return message

    def _report(
        self, events: Sequence[Event], key: bytes | None
    ) -> Iterator[tuple[SchemaNode, Message]]:
        # An event too large for its topic is left out: it is no reason to fail a contract.
        for event in events:
            if message := self._fit(METRICS, event.id or event.name, key, event.to_json(), []):
                yield (METRICS, self._partition), message


def _labels(verdict: Outcome) -> Labels:
    return str(verdict.type or ""), verdict.status, str(verdict.tier), str(verdict.reason or "")


def bare_failure(record: Record, reason: Reason, issue: Issue) -> Outcome:
    """A verdict made from the record alone, with nothing in it that could fail to be written."""
    read = to_submission(record)[0]
    kept = Submission(read.raw, read.id, read.type, source=read.source)
    return Outcome(
        id=kept.id,
        type=kept.type,
        input=kept,
        reason=reason,
        detail=issue.message,
        issues=(issue,),
        private=EVERYTHING,
    )


def _summed(first: Outcome, seconds: Sequence[float]) -> list[Event]:
    """One valid input's events, made to stand for all of its type in the task."""
    events = of_verdict(first)
    if len(seconds) == 1:
        return events
    summed = []
    for event in events:
        spent = {"seconds": round(sum(seconds), 6)} if "seconds" in event.data else {}
        summed.append(replace(event, id=None, data={**event.data, **spent, "count": len(seconds)}))
    return summed


def _too_large(result: Case | Outcome, topic: str, room: int) -> Outcome:
    detail = (
        f"its record for the `{topic}` topic would be over {room} bytes; raise that topic's "
        f"max.message.bytes. The original is at {result.input.source}"
    )
    if isinstance(result, Outcome):
        issue = Issue("too_large", "", detail)
        return replace(result, text=None, reason=Reason.TOO_LARGE, detail=detail, issues=(issue,))
    failed = fail(result, Reason.TOO_LARGE, detail).result
    assert isinstance(failed, Outcome)
    return failed


def _ever_shorter(
    record: Record, failed: Outcome
) -> Iterator[tuple[Outcome, bytes | None, Sequence[Header]]]:
    """A fail-closed record with less and less in it. Each keeps the reason and the source."""
    yield failed, record.key, record.headers
    source = (failed.input.source or location(record))[:300]
    detail = f"{(failed.detail or '')[:250]} (this record was cut to fit; see {source})"
    cut = replace(failed, detail=detail, escalated=None, issues=(), repairs=(), attempts=())
    if cut.private:  # without the repairs, the private paths may not fit the input
        cut = replace(cut, private=EVERYTHING, known_keys=None)
    yield cut, record.key, record.headers
    cut = replace(cut, input=Submission(None, cut.id, cut.type, source=source))
    yield cut, record.key, record.headers
    yield cut, record.key, ()
    yield cut, None, ()
    # All that is left of unbounded length came from outside, so only the location is kept.
    here = location(record)
    detail = f"this record was cut to fit; see {here}"
    least = Submission(None, here, source=here)
    yield Outcome(id=here, type=None, input=least, reason=cut.reason, detail=detail), None, ()
