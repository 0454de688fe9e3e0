"""Turning the results of repair steps into Kafka records, each small enough for its topic."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from ....router.private import EVERYTHING
from ....router.steps import Step, fail, verdict_events
from ....schemas.case import Case
from ....schemas.issue import Issue
from ....schemas.outcome import Event, Outcome, Reason
from ....schemas.patch import Tier, Usage
from ....schemas.submission import Submission
from ...topology import ACCEPTED, FAILED, METRICS, destinations
from ..client.headers import (
    TIMESTAMP,
    TYPE,
    Header,
    Message,
    Record,
    hide_value_headers,
    input_timestamp,
    location,
    partition_of,
    private_header,
    restore_value_headers,
    stamp_headers,
    to_submission,
)
from ..client.internals.batches import BATCH_BYTES, pack, record_size
from ..client.topics import TopicLimits
from .traces import SpanData

Destination: TypeAlias = tuple[str, int]
"""Where a message goes: the topic's short name, and the partition of the original input."""

Labels: TypeAlias = tuple[str, str, str, str]
"""The metric labels of a verdict: its type, status, tier and reason."""

_UNTOUCHED = Tier.NONE


@dataclass(slots=True)
class RecordResult:
    """The messages to publish for one record.

    `verdict` is None if the repair continues in another stage. `unchanged` marks a contract that
    was accepted as it came. Such a contract's events for the `metrics` topic are not in `messages`,
    because `ResultEncoder.collect` merges them with those of the other unchanged contracts.
    """

    messages: list[tuple[Destination, Message]]
    verdict: Outcome | None
    unchanged: bool = False
    trace: SpanData | None = None


@dataclass(slots=True)
class Outbox:
    """A child process's reply: the messages to publish for `count` records, and their metrics.

    To save copying, a child leaves out the value of a record that was accepted unchanged.
    `omitted_values` maps the index of each such message to the index of its record, for `fill_in`.
    `errors` has the source and the detail of each internal error.
    """

    count: int
    messages: dict[Destination, list[Message]] = field(default_factory=lambda: defaultdict(list))
    seconds: dict[Labels, list[float]] = field(default_factory=lambda: defaultdict(list))
    usage: list[tuple[Labels, Usage]] = field(default_factory=list)
    errors: list[tuple[str | None, str | None]] = field(default_factory=list)
    omitted_values: dict[int, int] = field(default_factory=dict)
    traces: list[SpanData] = field(default_factory=list)

    def fill_in(self, partition: int, values: Sequence[bytes | None]) -> None:
        """Put back the unchanged values, which the child process left out to save copying."""
        accepted = self.messages.get((ACCEPTED, partition), [])
        for message, record in self.omitted_values.items():
            key, _, headers, time = accepted[message]
            accepted[message] = key, values[record] or b"", headers, time


class ResultEncoder:
    """Encodes the results of one partition's records. It keeps no state between records."""

    def __init__(
        self,
        limits: Mapping[str, TopicLimits],
        partition: int,
        hides_value_headers: bool,
        keeps_time: bool,
    ) -> None:
        self._limits = limits
        self._partition = partition
        self._hides_value_headers = hides_value_headers
        self._keeps_time = keeps_time

    def encode(self, record: Record, step: Step, inner: Sequence[Header] = ()) -> RecordResult:
        """Encode a step's result. The `inner` headers are added only if the repair continues."""
        result = step.result
        time = input_timestamp(record) if self._keeps_time else None
        if (
            isinstance(result, Outcome)
            and result.text is not None
            and result.tier is _UNTOUCHED
            and not result.readings  # a contract that a model confirmed needs a receipt
            and not result.input.resubmission  # its verdict may belong on another partition
        ):
            # The fast path for a valid contract, which is nearly all traffic.
            headers = stamp_headers(record.headers, result.id, _UNTOUCHED)
            if result.private:
                headers.append(private_header(result))
            value = result.input.record(result.text) if result.input.envelope else result.text
            if message := self._fit(ACCEPTED, result.id, record.key, value, headers, time):
                return RecordResult([((ACCEPTED, self._partition), message)], result, True)
        result, messages = self._messages_that_fit(record, result, time, inner)
        verdict = result if isinstance(result, Outcome) else None
        events = [*step.events, *verdict_events(verdict)] if verdict else step.events
        origin = partition_of(result.input.source)
        origin = self._partition if origin is None else origin
        placed = [((topic, origin), message) for topic, message in messages]
        return RecordResult([*self._event_messages(events, record.key), *placed], verdict)

    def collect(self, results: Sequence[RecordResult], values: Sequence[bytes | None]) -> Outbox:
        """Combine several records' `results` into one reply. `values` are their input values."""
        outbox = Outbox(len(results))
        unchanged: dict[str | None, list[Outcome]] = defaultdict(list)
        for index, result in enumerate(results):
            for place, message in result.messages:
                queue = outbox.messages[place]
                if result.unchanged and message[1] is values[index]:
                    outbox.omitted_values[len(queue)] = index
                    message = message[0], b"", message[2], message[3]
                queue.append(message)
            if result.trace:
                outbox.traces.append(result.trace)
            if (verdict := result.verdict) is None:
                continue
            if result.unchanged:
                unchanged[verdict.type].append(verdict)
                continue
            outbox.seconds[labels := _labels(verdict)].append(sum(verdict.seconds.values()))
            if verdict.usage.calls > 0:
                outbox.usage.append((labels, verdict.usage))
            if verdict.reason is Reason.INTERNAL_ERROR:
                outbox.errors.append((verdict.input.source, verdict.detail))
        for verdicts in unchanged.values():
            seconds = [sum(each.seconds.values()) for each in verdicts]
            outbox.seconds[_labels(verdicts[0])] += seconds
            for place, message in self._event_messages(_summed_events(verdicts[0], seconds), None):
                outbox.messages[place].append(message)
        return outbox

    def _messages_that_fit(
        self, record: Record, result: Case | Outcome, time: int | None, inner: Sequence[Header]
    ) -> tuple[Case | Outcome, list[tuple[str, Message]]]:
        """Return the result and its messages. If they are too large, return a failure that fits."""
        messages, too_small = self._messages_for(result, record.key, record.headers, time, inner)
        if too_small is None:
            return result, messages
        if isinstance(result, Case) or result.accepted:
            result = _too_large(result, too_small, self._limits[too_small].room)
        for outcome, key, headers in _shortened_versions(record, result):
            messages, too_small = self._messages_for(outcome, key, headers, time)
            if too_small is None:
                return outcome, messages
        raise AssertionError(f"topics.SMALLEST_LIMIT is too small for {FAILED}")

    def _messages_for(
        self,
        result: Case | Outcome,
        key: bytes | None,
        headers: Sequence[Header],
        time: int | None,
        inner: Sequence[Header] = (),
    ) -> tuple[list[tuple[str, Message]], str | None]:
        """Return a result's messages and None, or no messages and the topic that is too small."""
        stamped = stamp_headers(
            headers, result.id, result.tier if isinstance(result, Outcome) else None
        )
        ours = hide_value_headers(stamped) if self._hides_value_headers else stamped
        if time is not None:
            ours = [*ours, (TIMESTAMP, b"%d" % time)]
        if isinstance(result, Case):
            ours = [*ours, *inner]
        messages = []
        for topic, value in destinations(result):
            if topic == ACCEPTED:
                theirs = restore_value_headers(stamped)
                # The type's name was repaired, so correct the header too.
                if result.type and result.input.type not in (None, result.type):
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
        """Build a message for `topic`, compressed if need be. Return None if it is too large."""
        limit = self._limits[topic]
        if key is None and limit.compacted:
            key = id.encode()
        message = key, value, headers, None if time is None else limit.timestamp(time)
        size = record_size(key, value, headers)
        if size > limit.room:
            return pack(message, limit.room) if limit.keeps_codec else None
        if size > BATCH_BYTES and topic != ACCEPTED:
            # Compress a large message here in the child process, where it cannot delay any commit.
            return pack(message, limit.room) or message
        return message

    def _event_messages(
        self, events: Sequence[Event], key: bytes | None
    ) -> Iterator[tuple[Destination, Message]]:
        # An event that is too large for its topic is dropped. It is no reason to fail a contract.
        for event in events:
            if message := self._fit(METRICS, event.id or event.name, key, event.to_json(), []):
                yield (METRICS, self._partition), message


def _labels(verdict: Outcome) -> Labels:
    return str(verdict.type or ""), verdict.status, str(verdict.tier), str(verdict.reason or "")


def bare_failure(record: Record, reason: Reason, issue: Issue) -> Outcome:
    """A fail-closed verdict built from the raw record alone, so that writing it cannot fail."""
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


def _summed_events(first: Outcome, seconds: Sequence[float]) -> list[Event]:
    """Merge the events of valid inputs of one type into one set, with a count and total time."""
    events = verdict_events(first)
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


def _shortened_versions(
    record: Record, failed: Outcome
) -> Iterator[tuple[Outcome, bytes | None, Sequence[Header]]]:
    """Yield a failure with its key and headers, and then shorter and shorter versions of it.

    Every version keeps the reason and says where the original record is.
    """
    yield failed, record.key, record.headers
    source = (failed.input.source or location(record))[:300]
    detail = f"{(failed.detail or '')[:250]} (this record was cut to fit; see {source})"
    cut = replace(failed, detail=detail, escalated=None, issues=(), repairs=(), attempts=())
    # The list of repairs is gone, and it is needed to find private values in the input (a repair
    # may have renamed a key). So treat the whole input as private.
    if cut.private:
        cut = replace(cut, private=EVERYTHING, known_keys=None)
    yield cut, record.key, record.headers
    cut = replace(cut, input=Submission(None, cut.id, cut.type, source=source))
    yield cut, record.key, record.headers
    yield cut, record.key, ()
    yield cut, None, ()
    # The id, type and source came from outside and may be long, so keep only the record's location.
    here = location(record)
    detail = f"this record was cut to fit; see {here}"
    least = Submission(None, here, source=here)
    yield Outcome(id=here, type=None, input=least, reason=cut.reason, detail=detail), None, ()
