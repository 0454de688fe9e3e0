"""The library's face."""

import logging
import secrets
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import Self, TypeVar

from ..router.flow import Flow
from ..router.loop import Loop, with_loop
from ..router.round import RoundStore
from ..router.steps import Ask
from ..schemas.contract_type import ContractType
from ..schemas.event import EventSink
from ..schemas.json.values import Json, as_json
from ..schemas.model import Model
from ..schemas.outcome import Outcome
from ..schemas.submission import Submission
from .loader import load_type
from .models import open_model
from .runner import advance, finish, finish_blocking

T = TypeVar("T")


class Gate:
    """Validates and repairs contracts of one type. Safe to share between threads and tasks.

    A model is `"openai:NAME"`, `"anthropic:NAME"` or any `Model`. Each sink is called with each
    event, and `store` with each round of a repair; if one raises, that is logged and the repair
    goes on. `loop` replaces parts of the critic loop. A bad contract never raises: it gives a
    failed outcome.
    """

    def __init__(
        self,
        contract_type: ContractType,
        *,
        patch_model: Model | str | None = None,
        primary_model: Model | str | None = None,
        sinks: Iterable[EventSink] = (),
        store: RoundStore | None = None,
        loop: Loop | None = None,
    ) -> None:
        if loop is not None:
            contract_type = with_loop(contract_type, loop)
        self._type = contract_type
        self._sinks = tuple(map(_guarded, sinks))
        self._flow = Flow(
            {contract_type.name: contract_type},
            _model(patch_model),
            _model(primary_model),
            with_events=bool(self._sinks),
        )
        self._store = None if store is None else _guarded(store)

    @classmethod
    def load(
        cls,
        type: str | PathLike[str],
        *,
        patch_model: Model | str | None = None,
        primary_model: Model | str | None = None,
        sinks: Iterable[EventSink] = (),
        store: RoundStore | None = None,
        loop: Loop | None = None,
    ) -> Self:
        """A gate for a type's YAML file or a bundled name. Raises ContractTypeError."""
        return cls(
            load_type(type),
            patch_model=patch_model,
            primary_model=primary_model,
            sinks=sinks,
            store=store,
            loop=loop,
        )

    def repair(
        self,
        raw: str | bytes,
        *,
        context: Mapping[str, Json] | None = None,
        finish_reason: str | None = None,
        id: str | None = None,
    ) -> Outcome:
        """The verdict on a model's text. `context` is JSON data for the rules and the repairs."""
        state = self._start(_submission(raw, context, finish_reason, id))
        return finish_blocking(self._flow, state, self._sinks, self._store)

    async def arepair(
        self,
        raw: str | bytes,
        *,
        context: Mapping[str, Json] | None = None,
        finish_reason: str | None = None,
        id: str | None = None,
    ) -> Outcome:
        """As `repair`, awaiting any model call."""
        state = self._start(_submission(raw, context, finish_reason, id))
        return await finish(self._flow, state, self._sinks, self._store)

    def apply(
        self,
        raw: str | bytes,
        patch: Json,
        *,
        context: Mapping[str, Json] | None = None,
        id: str | None = None,
        by: str = "patch",
    ) -> Outcome:
        """Put an RFC 6902 patch from anywhere through the applier, with tier 2's authority."""
        step = self._flow.apply(self._type, _submission(raw, context, None, id), as_json(patch), by)
        outcome = advance(self._flow, step, self._sinks)
        assert isinstance(outcome, Outcome)  # a patch from outside gets its verdict in one step
        return outcome

    def _start(self, submission: Submission) -> Outcome | Ask:
        return advance(self._flow, self._flow.admit(submission), self._sinks, self._store)


def _guarded(listener: Callable[[T], object]) -> Callable[[T], None]:
    """A listener's fault must not cost the caller a verdict, least of all one that was paid for."""
    if not callable(listener):
        raise TypeError(f"expected each sink and the store to be callable, got {listener!r:.80}")

    def tell(news: T) -> None:
        try:
            listener(news)
        except Exception:
            logging.getLogger("micropatch").exception("%r raised; the repair goes on", listener)

    return tell


def _model(model: Model | str | None) -> Model | None:
    return open_model(model) if isinstance(model, str) else model


def _submission(
    raw: str | bytes, context: Mapping[str, Json] | None, finish_reason: str | None, id: str | None
) -> Submission:
    if isinstance(raw, str):
        raw = raw.encode(errors="surrogatepass")  # a lone surrogate then fails closed as not text
    elif not isinstance(raw, bytes):
        raise TypeError(f"expected the model's text as str or bytes, got {type(raw).__name__}")
    if not isinstance(finish_reason, str | None):
        raise TypeError(f"expected finish_reason to be text, such as 'stop', got {finish_reason!r}")
    given = as_json(context) if context else {}
    return Submission(
        raw, secrets.token_hex(12) if id is None else str(id), None, given, finish_reason
    )
