"""`Gate`, the entry point for one contract type, and the base class it shares with `Tools`."""

import asyncio
import inspect
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Generic, Self, TypeAlias, overload

from pydantic import BaseModel
from typing_extensions import TypeVar

from ...router.flow import Flow
from ...router.loop import Loop, with_loop
from ...router.model_repair.dialogue import Round, RoundStore
from ...router.private import mask_for
from ...router.steps import Ask, Step, verdict
from ...router.validator.validate import CALL_REPAIRS
from ...schemas.choices import IndexWithOptions, read_choices
from ...schemas.contract_type import ContractType
from ...schemas.errors import ContractTypeError, describe_error
from ...schemas.issue import UNCONFIRMED, Issue
from ...schemas.json.pointer import related
from ...schemas.json.values import (
    MISSING,
    Context,
    Json,
    as_json,
    dumps,
    dumps_checked,
    parse_exact,
    parse_trusted,
)
from ...schemas.json_schema.shapes import ModelShape
from ...schemas.model import Model
from ...schemas.outcome import EventSink, Outcome, Reason, Value, describe_issues
from ...schemas.patch import Tier
from ...schemas.policy import TypeSpec
from ...schemas.submission import Submission, is_cut_off
from ...schemas.text.spelling import nearest, suggestion
from ..files import Keeper
from ..loader import load_type, load_types
from ..loader.build import define_type
from ..models import open_model
from ..runner import advance, finish, finish_blocking
from ..tracing import abandon, traced

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
Raw: TypeAlias = str | bytes | Mapping[str, Any] | list[Any]
Keep: TypeAlias = str | PathLike[str] | Callable[[Outcome], object]
Work: TypeAlias = Submission | Step
"""An input that has yet to be validated, or the result of a step that refused it outright."""

# Size limits in bytes. Below them a step takes a few milliseconds at most, so `arepair` runs it
# directly on the caller's event loop.
_LARGE_SCHEMA, _LARGE_TO_VALIDATE, _LARGE_TO_REPAIR = 32_000, 16_000, 4_000


class BaseGate:
    """Holds the options that `Gate` and `Tools` share, and takes one input to its verdict."""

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
        self._sinks = tuple(map(logging_errors, sinks))
        models = as_model(patch_model), as_model(primary_model), as_model(second_model)
        self._flow = Flow(types, *models, with_events=bool(self._sinks))
        self._store = None if store is None else logging_errors(store)
        keep = Keeper(keep) if isinstance(keep, str | PathLike) else keep
        self._keep = None if keep is None else logging_errors(keep)
        self._bound = {name: _BoundType(each) for name, each in types.items()}
        self._only_name = next(iter(types), None)
        self._large_schemas = {
            name
            for name, each in types.items()
            if len(dumps_checked(each.shape.schema)) > _LARGE_SCHEMA
        }

    @classmethod
    def load(
        cls,
        type: str | PathLike[str],
        *,
        patch_model: Model | str | None = None,
        primary_model: Model | str | None = None,
        second_model: Model | str | None = None,
        sinks: Iterable[EventSink] = (),
        store: RoundStore | None = None,
        loop: Loop | None = None,
        keep: Keep | None = None,
    ) -> Self:
        """Load from a YAML file, a folder of types or a bundled name. Raises ContractTypeError.

        A `Gate` takes exactly one type. `Tools` usually takes a file that has the key `tools`.
        """
        return cls(
            cls._read_types(type),
            patch_model=patch_model,
            primary_model=primary_model,
            second_model=second_model,
            sinks=sinks,
            store=store,
            loop=loop,
            keep=keep,
        )

    @staticmethod
    def _read_types(path: str | PathLike[str]) -> Any:
        """Load the types at `path`, in the form that this class's constructor takes."""
        return load_types([path])

    def _contract_types(self) -> Mapping[str, ContractType]:
        """Return the types, for a command that was given this object as `--type module:name`."""
        return self._flow.types

    def _submit(
        self,
        name: str | None,
        raw: Raw,
        context: Context | None,
        finish_reason: str | None,
        id: str | None,
    ) -> Work:
        submission, fault = make_submission(name, raw, context, finish_reason, id)
        return self._flow.give_up(submission, Reason.BAD_INPUT, fault, 0.0) if fault else submission

    def _verdict(self, work: Work, flow: Flow | None = None) -> Outcome:
        """Take an input to its verdict. Pass `flow` if this repair's trace has already begun."""
        flow, rounds = flow or traced(self._flow, work), _RoundRecorder(self._store)
        try:
            step = flow.admit(work) if isinstance(work, Submission) else work
            state = advance(flow, step, self._sinks, rounds)
            if isinstance(state, Ask):
                state = finish_blocking(flow, state, self._sinks, rounds)
        except BaseException as error:
            abandon(flow, error)
            raise
        return self._deliver(state, rounds)

    async def _averdict(self, work: Work) -> Outcome:
        """The async form of `_verdict`. Only large inputs are worth moving to a thread."""
        if isinstance(work, Step):
            return self._verdict(work)
        flow = traced(self._flow)
        large_schema = (work.type or self._only_name) in self._large_schemas
        size = len(work.raw or b"")
        try:
            if large_schema or size > _LARGE_TO_VALIDATE:
                step = await asyncio.to_thread(flow.admit, work)
            else:
                step = flow.admit(work)
            if isinstance(step.result, Outcome):
                return self._verdict(step, flow)
            in_thread = large_schema or size + len(dumps_checked(work.context)) > _LARGE_TO_REPAIR
            # YAML always goes to a thread, because aliases can expand a few lines into megabytes.
            in_thread |= self._flow.types[step.result.type].policy.yaml
            rounds = _RoundRecorder(self._store)
            outcome = await finish(flow, step, self._sinks, rounds, in_thread=in_thread)
        except BaseException as error:
            abandon(flow, error)
            raise
        return self._deliver(outcome, rounds)

    def _deliver(self, outcome: Outcome, rounds: "_RoundRecorder") -> Outcome:
        """Attach the contract type, which `unwrap` and `feedback` need, and then call `keep`."""
        bound = self._bound.get(outcome.type or "")
        if bound and outcome.reason:
            bound = _BoundType(bound.contract_type, rounds.last_by_code)
        outcome._bind(bound)
        if self._keep is not None:
            self._keep(outcome)
        return outcome


class Gate(BaseGate, Generic[Value]):
    """Validates and repairs contracts of one type. Safe to share between threads and tasks.

    A bad contract never raises an exception: it gives a failed outcome. The options are:

    - `patch_model`, `primary_model`, `second_model`: "openai:NAME", "anthropic:NAME" or a `Model`.
    - `sinks`: functions that are called with each event.
    - `store`: a function that is called with each round of a repair.
    - `keep`: a file to append each outcome to, or a function that is called with it.
    - `loop`: replaces parts of the critic loop.

    If a sink, `store` or `keep` raises, the error is logged and the repair continues.
    """

    @staticmethod
    def _read_types(path: str | PathLike[str]) -> ContractType:
        return load_type(path)

    def __init__(self, contract_type: ContractType, **options: Any) -> None:
        super().__init__({contract_type.name: contract_type}, **options)
        self._type = self._flow.types[contract_type.name]

    @overload
    @classmethod
    def define(cls, shape: type[M], **keys: Any) -> "Gate[M]": ...

    @overload
    @classmethod
    def define(cls, shape: Mapping[str, Any], **keys: Any) -> "Gate[Any]": ...

    @classmethod
    def define(cls, shape: type[BaseModel] | Mapping[str, Any], **keys: Any) -> "Gate[Any]":
        """Make a gate for a pydantic model or a JSON Schema. Raises ContractTypeError.

        `keys` are the keys of a type file, with functions in place of `module:name`, together with
        the options of `load`.
        """
        policy, options = split_options(keys)
        return cls(define_type(shape, policy), **options)

    def repair(
        self,
        raw: Raw,
        *,
        context: Context | None = None,
        finish_reason: str | None = None,
        id: str | None = None,
    ) -> Outcome[Value]:
        """Validate a model's text, or an SDK's dict or list, and repair it if allowed.

        `context` is JSON data that the rules and repairs may use.
        """
        return self._verdict(self._submit(None, raw, context, finish_reason, id))

    async def arepair(
        self,
        raw: Raw,
        *,
        context: Context | None = None,
        finish_reason: str | None = None,
        id: str | None = None,
    ) -> Outcome[Value]:
        """Like `repair`, but awaits any model call."""
        return await self._averdict(self._submit(None, raw, context, finish_reason, id))

    def apply(
        self,
        raw: Raw,
        patch: Json,
        *,
        context: Context | None = None,
        id: str | None = None,
        by: str = "patch",
    ) -> Outcome[Value]:
        """Apply your own RFC 6902 patch. It may change only what the policy lets tier 2 change."""
        submission = self._submit(None, raw, context, None, id)
        if not isinstance(submission, Submission):
            return self._verdict(submission)
        patch, flow = as_json(patch), traced(self._flow)
        return self._verdict(flow.apply(self._type, submission, patch, by), flow)


_OPTIONS = inspect.getfullargspec(BaseGate.__init__).kwonlyargs


def split_options(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split keyword arguments into the keys of a type file and the options of a gate.

    `loop` exists as both. A `module:name` string is the type file's key, and an object is the
    option.
    """
    for name in given.keys() - {*_OPTIONS, *TypeSpec.model_fields}:
        if nearest(name, [*_OPTIONS, *TypeSpec.model_fields]) in _OPTIONS:
            raise ContractTypeError(f"{name}: unknown key{suggestion(name, _OPTIONS)}")
    options = {name: value for name, value in given.items() if name in _OPTIONS}
    if isinstance(options.get("loop"), str):
        del options["loop"]
    return {name: value for name, value in given.items() if name not in options}, options


def as_model(model: Model | str | None) -> Model | None:
    return open_model(model) if isinstance(model, str) else model


def make_submission(
    name: str | None,
    raw: Raw,
    context: Context | None,
    finish_reason: str | None,
    id: str | None,
) -> tuple[Submission, Issue | None]:
    """Wrap a caller's arguments as a Submission. Also return an issue if `raw` cannot be JSON."""
    if not (finish_reason is None or isinstance(finish_reason, str)):
        raise TypeError(f"expected finish_reason to be text, such as 'stop', got {finish_reason!r}")
    fault = None
    if isinstance(raw, str):
        text = raw.encode(errors="surrogatepass")  # the validator refuses a lone surrogate
    elif isinstance(raw, bytes):
        text = raw
    elif isinstance(raw, (dict, list, Mapping)):
        text, fault = _serialize(raw, finish_reason)
    else:
        raise TypeError(
            f"expected the model's text as str or bytes, or a dict or a list, "
            f"got {type(raw).__name__}"
        )
    id = os.urandom(12).hex() if id is None else str(id)
    known = _copy_context(context) if context else {}
    parsed = not isinstance(raw, (str, bytes))
    return Submission(text, id, name, known, finish_reason, parsed=parsed), fault


def _copy_context(context: Context) -> dict[str, Json]:
    """Copy the context as JSON data. Going value by value avoids serializing long strings."""
    if type(context) is dict and all(type(key) is str and key.isascii() for key in context):
        return {key: as_json(value) for key, value in context.items()}
    copy: dict[str, Json] = as_json(context)
    return copy


def _serialize(data: Json, finish_reason: str | None) -> tuple[bytes, Issue | None]:
    try:
        text = dumps(data)
    except ValueError as error:  # for example NaN, which Python's `json.loads` accepts
        issue = Issue("not_json", "", f"not strict JSON: {str(error)[:300]}")
        try:
            return repr(data).encode(errors="backslashreplace"), issue
        except (RecursionError, ValueError):
            return b"", issue
    # SDKs and frameworks add closing brackets to a call that was cut off, so that it looks
    # complete. We remove the last bracket again, so that the stored input is refused, both now and
    # if it is resubmitted later.
    return text[:-1] if finish_reason and is_cut_off(finish_reason) else text, None


def logging_errors(listener: Callable[[T], object]) -> Callable[[T], None]:
    """Wrap a user's callback so that an exception is logged and the caller still gets a verdict."""
    if not callable(listener):
        raise TypeError(
            f"expected each sink, the store and `keep` to be callable, got {listener!r:.80}"
        )

    def call(item: T) -> None:
        try:
            listener(item)
        except Exception as error:
            name = getattr(listener, "__qualname__", type(listener).__name__)
            logging.getLogger("micropatch").error(
                "%s raised %s; the repair goes on", name, describe_error(error)
            )

    return call


@dataclass(slots=True)
class _RoundRecorder:
    """Passes each round of a repair (the contract and its issues) to the user's `store`.

    `last_by_code` is the last round before any model tried a repair. `feedback` describes that one.
    """

    store: RoundStore | None
    last_by_code: Round | None = None

    def __call__(self, round: Round, /) -> None:
        if all(each.tier is Tier.DETERMINISTIC for each in round.attempts):
            self.last_by_code = round
        if self.store is not None:
            self.store(round)


@dataclass(frozen=True, slots=True)
class _BoundType:
    """Implements the methods of an Outcome that need the contract type: `unwrap` and `feedback`."""

    contract_type: ContractType
    last_by_code: Round | None = None

    def value(self, text: bytes) -> Json:
        shape = self.contract_type.shape
        return shape.instance(text) if isinstance(shape, ModelShape) else parse_trusted(text)

    def feedback(self, outcome: Outcome) -> str:
        """Describe a failure for the model that wrote the contract.

        The description is of the contract after tier 1. Changes by repair models are left out,
        because the model being addressed never saw them, and would be confused by issues that they
        caused.
        """
        issues = outcome.issues
        contract: Json = MISSING
        if any(repair.by not in CALL_REPAIRS for repair in outcome.repairs):
            if self.last_by_code is not None:
                case = self.last_by_code.case
                contract = parse_trusted(case.text) if case.readable else None
                if outcome.tier is not Tier.DETERMINISTIC:
                    own = verdict(case, outcome.reason).issues
                    issues = (*own, *_unconfirmed_elsewhere(outcome, own))
        elif outcome.input.raw and any(issue.path for issue in issues):
            try:
                contract = parse_exact(outcome.input.raw)
            except ValueError:
                contract = MISSING
        context = dict(outcome.input.context)
        if privacy := self.contract_type.privacy:
            earlier = mask_for(self.contract_type, outcome).values()
            mask = privacy.mask(contract, issues, earlier)
            contract, context = mask.contract, mask.value(context)
        choices = read_choices(self.contract_type.spec.choices, contract, context)
        index = self.contract_type.schema_index
        if listed := [choice for choice in choices if choice.options]:
            index = IndexWithOptions(index, contract, listed)
        return describe_issues(issues, index, contract)


def _unconfirmed_elsewhere(outcome: Outcome, issues: Sequence[Issue]) -> list[Issue]:
    """Return the issues for values that a second model did not confirm, at paths not in `issues`.

    Values are confirmed only once a contract is valid, so the earlier rounds lack these issues.
    """
    return [
        issue
        for issue in outcome.issues
        if issue.code == UNCONFIRMED and not any(related(issue.path, i.path) for i in issues)
    ]
