"""OpenTelemetry spans: one for each repair, with a child span for each stage and each model call.

Spans carry names, counts and times. They never carry a contract's text or paths, a prompt, a reply
or an exception's message. OpenTelemetry is imported only if the program has set up an SDK.
"""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Container, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from ..router.flow import Flow
from ..router.steps import Ask, Step
from ..schemas.case import Case, Stage
from ..schemas.contract_type import ContractType
from ..schemas.errors import ModelUnavailable
from ..schemas.json.values import Json
from ..schemas.model import Model, ModelReply, ModelRequest
from ..schemas.outcome import Outcome
from ..schemas.submission import Submission

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span, Tracer

Attributes: TypeAlias = dict[str, Any]
Taken = TypeVar("Taken", bound=Step | Ask)

PREFIX = "micropatch."
REPAIR = PREFIX + "repair"
_PROVIDER_IS_NAMED = "OTEL_PYTHON_TRACER_PROVIDER" in os.environ


def is_on() -> bool:
    """Whether the program has set up an OpenTelemetry SDK, which it may do at any time."""
    # `get_tracer_provider` reads the environment on each call, which is too slow to do for every
    # valid contract. So we first look at the module's private variable.
    api = sys.modules.get("opentelemetry.trace")
    if not _PROVIDER_IS_NAMED and (api is None or getattr(api, "_TRACER_PROVIDER", True) is None):
        return False
    from opentelemetry import trace

    idle = trace.ProxyTracerProvider, trace.NoOpTracerProvider
    return not isinstance(trace.get_tracer_provider(), idle)


def tracer() -> "Tracer":
    from opentelemetry import trace

    return _tracer_of(trace.get_tracer_provider())


@cache
def _tracer_of(provider: Any) -> "Tracer":
    from importlib.metadata import version

    made: Tracer = provider.get_tracer("micropatch", version("micropatch"))
    return made


def summary(outcome: Outcome, known_types: Container[str | None]) -> Attributes:
    """A repair span's attributes. We omit an unknown type name, which a model may have written."""
    attributes = {
        "micropatch.id": outcome.id,
        "micropatch.type": outcome.type if outcome.type in known_types else None,
        "micropatch.status": str(outcome.status),
        "micropatch.tier": str(outcome.tier),
        "micropatch.issues": len(outcome.issues),
        "micropatch.calls": outcome.usage.calls,
        "error.type": outcome.reason and str(outcome.reason),
    }
    return {name: value for name, value in attributes.items() if value is not None}


def end(span: "Span", attributes: Attributes, at: int | None = None) -> None:
    """Set a span's attributes and end it, with an error status if they include `error.type`."""
    from opentelemetry.trace import StatusCode

    span.set_attributes(attributes)
    if "error.type" in attributes:
        span.set_status(StatusCode.ERROR)
    span.end(at)


@contextlib.contextmanager
def _inside(span: "Span") -> Iterator[None]:
    """Make `span` current, so that spans from a rule or an HTTP client become its children."""
    from opentelemetry.trace import use_span

    try:
        with use_span(span, record_exception=False, set_status_on_exception=False):
            yield
    except BaseException as error:
        end(span, {"error.type": type(error).__name__})
        raise


class TracedFlow(Flow):
    """Wraps a flow to trace a single repair, whose span starts now and ends with the verdict.

    If the caller has already taken the first step, it passes that as `first`, and the span is
    backdated to include it. `context` is the parent for the spans of model calls.
    """

    def __init__(self, flow: Flow, first: object = None) -> None:
        from opentelemetry.trace import set_span_in_context

        vars(self).update(vars(flow))
        self._untraced = flow
        self._stage_span: Span | None = None
        now = time.time_ns()
        seconds = sum(first.result.seconds.values()) if isinstance(first, Step) else 0
        began = now - int(seconds * 1e9)
        self._span = tracer().start_span(REPAIR, start_time=began)
        self.context = set_span_in_context(self._span)
        if isinstance(first, Step):
            # Add the validator's span only if it ran. It is not timed for a caller's own patch, or
            # for an input that was refused without being read.
            if seconds:
                self._begin(Stage.VALIDATOR, began).end(now)
            self._note(first)

    def admit(self, submission: Submission) -> Step:
        return self._take(self._begin(Stage.VALIDATOR), self._untraced.admit, submission)

    def step(self, case: Case) -> Step | Ask:
        return self._take(self._begin(case.stage), self._untraced.step, case)

    def apply(
        self, contract_type: ContractType, submission: Submission, patch: Json, by: str
    ) -> Step:
        span = self._begin(Stage.APPLIER)
        return self._take(span, self._untraced.apply, contract_type, submission, patch, by)

    def abandon(self, error: BaseException) -> None:
        """End any open spans with an error, because the caller was cancelled or interrupted."""
        for span in (self._stage_span, self._span):
            if span and span.is_recording():
                end(span, {"error.type": type(error).__name__})

    def _begin(self, stage: Stage, at: int | None = None) -> "Span":
        self._stage_span = tracer().start_span(PREFIX + stage, self.context, start_time=at)
        return self._stage_span

    def _take(self, span: "Span", take: Callable[..., Taken], *arguments: object) -> Taken:
        """Take a step inside `span`, which stays open while the step waits for a model."""
        with _inside(span):
            taken = take(*arguments)
        if isinstance(taken, Ask):
            resume = partial(self._take, span, taken.resume)
            return Ask(taken.model, taken.request, resume)  # type: ignore[return-value]
        span.end()
        self._note(taken)
        return taken

    def _note(self, step: Step) -> None:
        if isinstance(step.result, Outcome):
            end(self._span, summary(step.result, self.types))


def traced(flow: Flow, first: object = None) -> Flow:
    """Wrap `flow` to trace one repair, or return it unchanged if tracing is off."""
    return TracedFlow(flow, first) if is_on() else flow


def parent_in(flow: Flow) -> "Context | None":
    """The parent for the spans of model calls, or None if `flow` is not traced."""
    return flow.context if isinstance(flow, TracedFlow) else None


def abandon(flow: Flow, error: BaseException) -> None:
    """End the open spans of a repair that was interrupted, if `flow` is traced."""
    if isinstance(flow, TracedFlow):
        flow.abandon(error)


@contextlib.contextmanager
def model_span(
    model: Model, request: ModelRequest, parent: "Context"
) -> Iterator[Callable[[ModelReply | ModelUnavailable], None]]:
    """Trace one model call, including its retries, with OpenTelemetry's GenAI attributes.

    This yields a function. Call it with the reply or the error before the block ends.
    """
    from opentelemetry.trace import SpanKind

    provider, _, name = model.name.partition(":") if ":" in model.name else ("", "", model.name)
    asked: Attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider or "custom",
        "gen_ai.request.model": name,
        "gen_ai.request.max_tokens": request.max_tokens,
    }
    if request.schema is not None:
        asked["gen_ai.output.type"] = "json"
    if address := getattr(model, "host_and_port", None):
        asked["server.address"], asked["server.port"] = address
    answered: Attributes = {}
    span = tracer().start_span(f"chat {name}", parent, SpanKind.CLIENT, asked)
    with _inside(span):
        yield lambda reply: answered.update(_of_reply(reply))
    end(span, answered)


def _of_reply(reply: ModelReply | ModelUnavailable) -> Attributes:
    if not isinstance(reply, ModelReply):
        return {"error.type": type(reply).__name__}
    attributes: Attributes = {
        "gen_ai.response.finish_reasons": [reply.finish],
        "gen_ai.usage.input_tokens": reply.input_tokens,
        "gen_ai.usage.output_tokens": reply.output_tokens,
    }
    if reply.thinking_tokens:
        attributes["gen_ai.usage.reasoning.output_tokens"] = reply.thinking_tokens
    if reply.cost_usd is not None:
        attributes["micropatch.cost_usd"] = reply.cost_usd
    return attributes
