"""What each guard doubts in a model's answer. Both tiers ask here, so one rule holds for both."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...schemas.json.pointer import get, label
from ...schemas.json.values import Json
from ...schemas.model import ModelReply
from ...schemas.policy import Guard
from .change import Change
from .confidence import confidences
from .evidence import unsupported
from .planted_text import dictated
from .second_question import disagreement
from .wrong_results import stand_ins


class Doubt(NamedTuple):
    path: str
    why: str


def doubt(guard: Guard, path: str, why: str) -> Doubt:
    return Doubt(path, f"the {guard} guard: {why}")


def obeyed(change: Change) -> Iterator[Doubt]:
    for path in dictated(change):
        yield doubt("planted_text", path, f"text in the contract dictates {label(path)}")


def made_up(change: Change, guards: Sequence[Guard]) -> Iterator[Doubt]:
    """A value that only fills its place is doubted whatever `guards` lists."""
    for path in unsupported(change) if "evidence" in guards else ():
        yield doubt("evidence", path, f"the facts do not state the answer for {label(path)}")
    yield from map(Doubt._make, stand_ins(change))


def unlikely(
    replies: Sequence[ModelReply], paths: Mapping[str, str], after: Json, floor: float
) -> Iterator[Doubt]:
    """`paths` has the path of each name that stands in the replies."""
    values = {name: get(after, path) for name, path in paths.items()}
    chances = [confidences(reply.logprobs or (), values) for reply in replies]
    for name, path in paths.items():
        if (chance := min((each[name] for each in chances), default=1.0)) < floor:
            why = f"the answer for {label(path)} has a probability of only {chance:.2f}"
            yield doubt("confidence", path, why)


def unconfirmed(change: Change, paths: Sequence[str], one: Json, other: Json) -> Iterator[Doubt]:
    """`one` and `other` are the whole contract, as each of two answers left it."""
    for path in paths:
        at = disagreement(change.outline, change.before, path, get(one, path), get(other, path))
        if at is not None:
            yield doubt("second_question", at, f"the model gave two answers for {label(at)}")
