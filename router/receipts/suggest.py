"""Model repairs that always turn one value into one other, and so could be free aliases."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...schemas.identity import fold
from ...schemas.json.pointer import child, get, split
from ...schemas.json.values import Json, dumps
from ...schemas.outcome import Outcome
from ...schemas.patch import Result, Tier
from ...schemas.resubmission import is_answer
from .history import history, last_document

MAX_LENGTH = 200  # a longer text is no alias
MAX_VALUES = 100_000
# These name no value, so whatever a model put in their place came from elsewhere or was a guess.
_PLACEHOLDERS = {"-", "?", "n/a", "na", "none", "null", "tbd", "todo", "unknown", "unspecified"}
_MODEL_TIERS = (Tier.MICRO_PATCH, Tier.RECONSIDERATION)


@dataclass(slots=True)
class Habit:
    """What became of one wrong value at one pattern, in any letter case and spacing.

    `became` counts each replacement by its JSON, with None for a model that could not tell.
    `examples` has one outcome's id for each.
    """

    type: str
    pattern: str
    value: str
    by_model: int = 0
    became: Counter[str | None] = field(default_factory=Counter)
    examples: dict[str | None, str] = field(default_factory=dict)

    @property
    def settled(self) -> bool:
        return len(self.became) == 1 and None not in self.became


class Habits:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, str, str], Habit] = {}
        self.full = False

    def add(self, outcome: Outcome) -> None:
        for document, path, result, by_model in _replacements(outcome):
            value, pattern = get(document, path), _pattern(document, path)
            if not (isinstance(value, str) and fold(value) and len(value) <= MAX_LENGTH):
                continue
            if pattern is None or fold(value) in _PLACEHOLDERS:
                continue
            key = (outcome.type or "", pattern, fold(value))
            if key not in self._seen and len(self._seen) >= MAX_VALUES:
                self.full = True
                continue
            habit = self._seen.setdefault(key, Habit(key[0], pattern, value))
            habit.by_model += by_model
            habit.became[result] += 1
            habit.examples.setdefault(result, outcome.id)

    def frequent(self, least: int) -> dict[str, list[Habit]]:
        """By type, the values that models repaired at least this often, the commonest first."""
        found = defaultdict(list)
        for habit in sorted(self._seen.values(), key=lambda habit: -habit.by_model):
            if habit.by_model >= least:
                found[habit.type].append(habit)
        return found


def _replacements(outcome: Outcome) -> Iterator[tuple[Json, str, str | None, bool]]:
    """Each document and path at which a value was replaced, its successor, and if by a model."""
    if not any(attempt.tier in _MODEL_TIERS for attempt in outcome.attempts):
        return
    # An alias acts only where a local issue points, so only such repairs could become one.
    doubted = {issue.target for issue in outcome.issues if issue.kind != "local"}
    local = {issue.path for issue in outcome.issues if issue.cause is None} - doubted
    if outcome.accepted:
        for repair, before in history(outcome):
            for operation in repair.patch if repair.tier in _MODEL_TIERS else ():
                path, value = operation["path"], operation.get("value")
                scalar = not isinstance(value, dict | list | None)
                if operation["op"] == "replace" and path in local and scalar:
                    by_model = outcome.usage.calls > 0 and not is_answer(repair)
                    yield before, path, dumps(value).decode(), by_model
    elif any(attempt.result is Result.ABSTAINED for attempt in outcome.attempts):
        document = last_document(outcome)
        asked = {issue.target for issue in outcome.issues if issue.question} & local
        yield from ((document, path, None, False) for path in asked)


def _pattern(document: Json, path: str) -> str | None:
    """The path with `*` for each index. None if a key is itself `*`, which no pattern can say."""
    pattern = here = ""
    for key in split(path):
        if key == "*":
            return None
        pattern = child(pattern, "*" if isinstance(get(document, here), list) else key)
        here = child(here, key)
    return pattern
