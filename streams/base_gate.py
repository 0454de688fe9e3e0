"""What `Gate` and `Tools` share: the options, and one input's way to its verdict."""

import asyncio
import inspect
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import Any, TypeAlias, TypeVar

from ..router.flow import Flow
from ..router.loop import Loop, with_loop
from ..router.round import RoundStore
from ..router.steps import Ask, Step
from ..schemas.contract_type import ContractType
from ..schemas.errors import ContractTypeError, describe_error
from ..schemas.event import EventSink
from ..schemas.finish import is_cut_off
from ..schemas.issue import Issue
from ..schemas.json.values import Json, as_json, dumps, dumps_checked
from ..schemas.model import Model
from ..schemas.outcome import Outcome, Reason
from ..schemas.policy import TypeSpec
from ..schemas.submission import Submission
from ..schemas.text.spelling import nearest, suggestion
from .bound import BoundType, Rounds
from .files.keeper import Keeper
from .models import open_model
from .runner import advance, finish, finish_blocking
from .tracing import abandon, traced

T = TypeVar("T")
Raw: TypeAlias = str | bytes | Mapping[str, Any] | list[Any]
Keep: TypeAlias = str | PathLike[str] | Callable[[Outcome], object]
Work: TypeAlias = Submission | Step
"""An input that waits for the validator, or the step that has refused it unread."""

# In bytes. Up to these sizes a step takes a few milliseconds at most.
_LARGE_SCHEMA, _VALIDATED_IN_LOOP, _REPAIRED_IN_LOOP = 32_000, 16_000, 4_000


class BaseGate:
    def __init__(
        self,
        types: Mapping[str, ContractType],
        *,
        patch_model: Model | str | None = None,
        primary_model: Model | str | None = None,
        second_model: Model | str | None = None,
        sinks: Iterable[EventSink] = (),
        store: RoundStore | None = None,
        loop: Loop | None = None,
        keep: Keep | None = None,
    ) -> None:
        if loop is not None:
            types = {name: with_loop(each, loop) for name, each in types.items()}
        self._sinks = tuple(map(guarded, sinks))
        models = opened(patch_model), opened(primary_model), opened(second_model)
        self._flow = Flow(types, *models, with_events=bool(self._sinks))
        self._store = None if store is None else guarded(store)
        keep = Keeper(keep) if isinstance(keep, str | PathLike) else keep
        self._keep = None if keep is None else guarded(keep)
        self._bound = {name: BoundType(each) for name, each in types.items()}
        self._only_name = next(iter(types), None)
        self._large_schemas = {
            name
            for name, each in types.items()
            if len(dumps_checked(each.shape.schema)) > _LARGE_SCHEMA
        }

    def _contract_types(self) -> Mapping[str, ContractType]:
        """What a command takes from this object, as `--type module:name`."""
        return self._flow.types

    def _submit(
        self,
        name: str | None,
        raw: Raw,
        context: Mapping[str, Json] | None,
        finish_reason: str | None,
        id: str | None,
    ) -> Work:
        submission, fault = submit(name, raw, context, finish_reason, id)
        if fault is None:
            return submission
        return self._flow.give_up(submission, Reason.BAD_INPUT, fault, 0.0)

    def _verdict(self, work: Work, flow: Flow | None = None) -> Outcome:
        """`flow` is given where this repair's trace has already begun."""
        flow, rounds = flow or traced(self._flow, work), Rounds(self._store)
        try:
            step = flow.admit(work) if isinstance(work, Submission) else work
            state = advance(flow, step, self._sinks, rounds)
            if isinstance(state, Ask):
                state = finish_blocking(flow, state, self._sinks, rounds)
        except BaseException as error:
            abandon(flow, error)
            raise
        return self._handed_over(state, rounds)

    async def _averdict(self, work: Work) -> Outcome:
        """Large work is done on a thread. For small work the hand-over would cost more."""
        if isinstance(work, Step):
            return self._verdict(work)
        flow = traced(self._flow)
        large_schema = (work.type or self._only_name) in self._large_schemas
        size = len(work.raw or b"")
        try:
            if large_schema or size > _VALIDATED_IN_LOOP:
                step = await asyncio.to_thread(flow.admit, work)
            else:
                step = flow.admit(work)
            if isinstance(step.result, Outcome):
                return self._verdict(step, flow)
            in_thread = large_schema or size + len(dumps_checked(work.context)) > _REPAIRED_IN_LOOP
            # A few lines of YAML can stand for megabytes, through aliases.
            in_thread |= self._flow.types[step.result.type].policy.yaml
            rounds = Rounds(self._store)
            outcome = await finish(flow, step, self._sinks, rounds, in_thread=in_thread)
        except BaseException as error:
            abandon(flow, error)
            raise
        return self._handed_over(outcome, rounds)

    def _handed_over(self, outcome: Outcome, rounds: Rounds) -> Outcome:
        bound = self._bound.get(outcome.type or "")
        if bound and outcome.reason:
            bound = BoundType(bound.contract_type, rounds.last_by_code)
        outcome._bind(bound)
        if self._keep is not None:
            self._keep(outcome)
        return outcome


_OPTIONS = inspect.getfullargspec(BaseGate.__init__).kwonlyargs


def split_options(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys of a type file, and the options of a gate. `loop` is a key where it is text."""
    for name in given.keys() - {*_OPTIONS, *TypeSpec.model_fields}:
        if nearest(name, [*_OPTIONS, *TypeSpec.model_fields]) in _OPTIONS:
            raise ContractTypeError(f"{name}: unknown key{suggestion(name, _OPTIONS)}")
    options = {name: value for name, value in given.items() if name in _OPTIONS}
    if isinstance(options.get("loop"), str):
        del options["loop"]
    return {name: value for name, value in given.items() if name not in options}, options


def opened(model: Model | str | None) -> Model | None:
    return open_model(model) if isinstance(model, str) else model


def submit(
    name: str | None,
    raw: Raw,
    context: Mapping[str, Json] | None,
    finish_reason: str | None,
    id: str | None,
) -> tuple[Submission, Issue | None]:
    """The submission, and the fault of data that JSON cannot hold."""
    if not (finish_reason is None or isinstance(finish_reason, str)):
        raise TypeError(f"expected finish_reason to be text, such as 'stop', got {finish_reason!r}")
    fault = None
    if isinstance(raw, str):
        text = raw.encode(errors="surrogatepass")  # a lone surrogate then fails closed as not text
    elif isinstance(raw, bytes):
        text = raw
    elif isinstance(raw, (dict, list, Mapping)):
        text, fault = _written(raw, finish_reason)
    else:
        raise TypeError(
            f"expected the model's text as str or bytes, or a dict or a list, "
            f"got {type(raw).__name__}"
        )
    id = os.urandom(12).hex() if id is None else str(id)
    known, parsed = _copied(context) if context else {}, not isinstance(raw, (str, bytes))
    return Submission(text, id, name, known, finish_reason, parsed=parsed), fault


def _copied(context: Mapping[str, Json]) -> dict[str, Json]:
    """Value by value where we can, so that a long plain text is not written out and read again."""
    if type(context) is dict and all(type(key) is str and key.isascii() for key in context):
        return {key: as_json(value) for key, value in context.items()}
    copy: dict[str, Json] = as_json(context)
    return copy


def _written(data: Json, finish_reason: str | None) -> tuple[bytes, Issue | None]:
    try:
        text = dumps(data)
    except ValueError as error:  # such as the NaN that Python's own parser lets in
        issue = Issue("not_json", "", f"not strict JSON: {str(error)[:300]}")
        try:
            return repr(data).encode(errors="backslashreplace"), issue
        except (RecursionError, ValueError):
            return b"", issue
    # SDKs and frameworks close a call that was cut off. The last bracket is then theirs, and
    # without it the input fails closed, now and whenever it is submitted again.
    return text[:-1] if finish_reason and is_cut_off(finish_reason) else text, None


def guarded(listener: Callable[[T], object]) -> Callable[[T], None]:
    """A listener's fault must not cost the caller a verdict, least of all one that was paid for."""
    if not callable(listener):
        raise TypeError(
            f"expected each sink, the store and `keep` to be callable, got {listener!r:.80}"
        )

    def tell(news: T) -> None:
        try:
            listener(news)
        except Exception as error:
            name = getattr(listener, "__qualname__", type(listener).__name__)
            logging.getLogger("micropatch").error(
                "%s raised %s; the repair goes on", name, describe_error(error)
            )

    return tell
