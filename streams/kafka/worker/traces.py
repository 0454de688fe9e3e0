"""Tracing on Kafka, where one repair passes through several topics, processes and workers.

A child process only records when each stage ran. The worker turns those times into spans after it
has committed the results, so a step that was redone appears once.

The span for the whole repair is sent by whichever worker gives the verdict, long after the stages'
spans have named it as their parent. So its ids are chosen at the start, and are passed from stage
to stage in a header, with its start time. The producer's `traceparent` header travels beside it,
unchanged.
"""

import copy
import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ... import tracing
from ..client.headers import TRACE, Header

if TYPE_CHECKING:
    from opentelemetry.context import Context

_HEADER_VALUE = re.compile(rb"([0-9a-f]{32})-([0-9a-f]{16})-([0-9]{1,19})")


class RepairSpan(NamedTuple):
    """The ids and start of a repair's span. `trace_id` is used if the producer sent no trace."""

    trace_id: int
    span_id: int
    began: int

    @classmethod
    def of(cls, location: str, timestamp: int, headers: Iterable[Header], now: int) -> Self:
        """Read the trace header. Without one, derive the ids from the record's location and
        timestamp, so that every process gets the same ids.
        """
        if known := _HEADER_VALUE.fullmatch(dict(headers).get(TRACE) or b""):
            return cls(int(known[1], 16), int(known[2], 16), int(known[3]))
        digest = hashlib.blake2b(f"{location}/{timestamp}".encode(), digest_size=24).digest()
        return cls(int.from_bytes(digest[:16]), int.from_bytes(digest[16:]), now)

    @property
    def header(self) -> Header:
        return TRACE, b"%032x-%016x-%d" % self

    # These three methods let a RepairSpan serve as the id generator of an SDK's tracer.
    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id

    def is_trace_id_random(self) -> bool:
        return False


@dataclass(slots=True)
class SpanData:
    """What a child recorded about one record, for the worker to turn into spans.

    `stages` has each stage's name, start and end in nanoseconds. `carrier` has the producer's
    headers. `verdict` has the attributes of the repair's span, or None if the repair continues.
    """

    repair_span: RepairSpan
    carrier: dict[str, str]
    stages: Sequence[tuple[str, int, int]]
    verdict: tracing.Attributes | None = None


def carrier_of(headers: Iterable[Header]) -> dict[str, str]:
    """The headers for a trace propagator, minus `micropatch-*`, which may hold a user's request."""
    return {
        name.lower(): value.decode(errors="replace")
        for name, value in headers
        if value and not name.startswith("micropatch-")
    }


def parent_of(repair_span: RepairSpan, carrier: dict[str, str]) -> "Context":
    """A context whose current span is the repair's, although that span has not been sent yet.

    It carries the sampling decision that the span will get. The standard samplers decide from the
    producer's flag and the trace id, so all workers reach the same decision.
    """
    from opentelemetry import trace

    producer = _extracted(carrier)
    above = trace.get_current_span(producer).get_span_context()
    trace_id = above.trace_id if above.is_valid else repair_span.trace_id
    sampled = above.trace_flags.sampled or not above.is_valid
    if sampler := getattr(tracing.tracer(), "sampler", None):
        sampled = sampler.should_sample(producer, trace_id, tracing.REPAIR).decision.is_sampled()
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if sampled else trace.TraceFlags.DEFAULT)
    repair = trace.SpanContext(trace_id, repair_span.span_id, False, flags, above.trace_state)
    return trace.set_span_in_context(trace.NonRecordingSpan(repair), producer)


def _extracted(carrier: dict[str, str]) -> "Context":
    """The producer's trace context. If the propagator is missing or raises, an empty context."""
    from opentelemetry.context import Context

    try:
        from opentelemetry import propagate

        return propagate.extract(carrier, Context())
    except Exception:
        return Context()


def send_spans(data: SpanData) -> None:
    """Send the spans of the stages, and the span of the whole repair if it has ended."""
    from opentelemetry.trace import SpanKind

    tracer, parent = tracing.tracer(), parent_of(data.repair_span, data.carrier)
    for stage, began, ended in data.stages:
        tracer.start_span(tracing.PREFIX + stage, parent, start_time=began).end(ended)
    if data.verdict is not None:
        with_our_ids: Any = copy.copy(tracer)
        with_our_ids.id_generator = data.repair_span
        producer, began = _extracted(data.carrier), data.repair_span.began
        span = with_our_ids.start_span(
            tracing.REPAIR, producer, SpanKind.CONSUMER, start_time=began
        )
        tracing.end(span, data.verdict, max(began, data.stages[-1][2]))
