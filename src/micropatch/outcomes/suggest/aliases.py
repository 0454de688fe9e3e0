"""Finding possible aliases: values and keys that models and people always replace the same way."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...router.history import history, last_document
from ...schemas.issue import UNRESOLVED
from ...schemas.json.pointer import child, get, parent, split, starred
from ...schemas.json.values import MISSING, Json, dumps, same
from ...schemas.json_schema.index import SchemaIndex
from ...schemas.outcome import Outcome
from ...schemas.patch import Operation, Result, Tier
from ...schemas.private.mask import Mask
from ...schemas.submission import is_answer
from ...schemas.text.words import fold_name

MAX_LENGTH = 200  # longer texts are not considered
MAX_VALUES = 100_000
# A placeholder such as "n/a" stands for no particular value, so it must never become an alias.
_PLACEHOLDERS = {"-", "?", "n/a", "na", "none", "null", "tbd", "todo", "unknown", "unspecified"}
_MODEL_TIERS = (Tier.MICRO_PATCH, Tier.RECONSIDERATION)


@dataclass(slots=True)
class Replacements:
    """Everything that one wrong value, at one pattern, was replaced with.

    - `became` counts each replacement by its JSON text. None means that a model abstained.
    - `examples` has the id of one outcome for each replacement.
    - `counter_examples` are replacements that do not support an alias, but can contradict one.
    - `reserved` means that a rule sends this value to a person, so an alias would not apply.
    - `unresolved` means that a resolver could not resolve the value.
    - With `is_key`, `value` is an unknown key of the object at `pattern`.
    """

    type: str
    pattern: str
    value: str
    is_key: bool = False
    by_model: int = 0
    by_person: int = 0
    reserved: bool = False
    unresolved: bool = False
    became: Counter[str | None] = field(default_factory=Counter)
    counter_examples: set[str] = field(default_factory=set)
    examples: dict[str | None, str] = field(default_factory=dict)

    def meaning(self, min_count: int) -> str | None:
        """What an alias should map this value to, or None if the replacements disagree.

        Also None if a rule sends the value to a person, or if a model ever abstained and people
        gave fewer than `min_count` answers.
        """
        results = self.became.keys() - {None}
        contested = not self.counter_examples <= results
        doubted = self.reserved or (None in self.became and self.by_person < min_count)
        return results.pop() if len(results) == 1 and not (doubted or contested) else None


class ReplacementLog:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, str, str, bool], Replacements] = {}
        self.full = False

    def add(self, outcome: Outcome, mask: Mask, index: SchemaIndex | None = None) -> bool:
        """Log an outcome's replacements, except private ones. Returns whether it had any."""
        logged = False
        for document, path, result, by, is_key in _replacements(outcome):
            if is_key:
                value, pattern = split(path)[-1], _pattern(document, parent(path))
                if index and pattern:  # a map's keys, such as the names of jobs, become `*`
                    pattern = starred(index.masked(parent(path), document))
            else:
                value, pattern = get(document, path), _pattern(document, path)
            if not (isinstance(value, str) and fold_name(value) and len(value) <= MAX_LENGTH):
                continue
            if pattern is None or fold_name(value) in _PLACEHOLDERS:
                continue
            said = f"{path} {value} {result}"
            if mask and (mask.covers(path) or mask.text(said) != said):
                continue
            key = (outcome.type or "", pattern, value if is_key else fold_name(value), is_key)
            if key not in self._seen and len(self._seen) >= MAX_VALUES:
                self.full = True
                continue
            seen = self._seen.setdefault(key, Replacements(key[0], pattern, value, is_key))
            seen.examples.setdefault(result, outcome.id)
            if by is None:
                seen.counter_examples.add(result or "")
                continue
            seen.by_model += by == "model"
            seen.by_person += by == "person"
            seen.reserved |= _is_reserved(outcome, path)
            seen.unresolved |= any(
                i.code in UNRESOLVED and i.target == path for i in outcome.issues
            )
            seen.became[result] += 1
            logged = True
        return logged

    def frequent(self, min_count: int) -> dict[str, list[Replacements]]:
        """By type, the values that were repaired at least this often, the commonest first."""
        found = defaultdict(list)
        for seen in sorted(self._seen.values(), key=lambda each: -each.by_model - each.by_person):
            if seen.by_model + seen.by_person >= min_count:
                found[seen.type].append(seen)
        return found


def _replacements(outcome: Outcome) -> Iterator[tuple[Json, str, str | None, str | None, bool]]:
    """Yield (document, path, new value as JSON, author, is a key) for each replacement.

    The author is None if the replacement can only rule out an alias, as when a value was removed.
    """
    tiers = (each.tier for made in (outcome.attempts, outcome.repairs) for each in made)
    if not any(tier in _MODEL_TIERS for tier in tiers):
        return
    # Learn only from issues that concern a single value. Where an issue is semantic or has its
    # cause at another path, the repair depended on the rest of the contract.
    doubted = {issue.target for issue in outcome.issues if issue.kind == "semantic"}
    local = {issue.path for issue in outcome.issues if issue.cause is None} - doubted
    unknown = {issue.path for issue in outcome.issues if issue.unknown_key}
    if outcome.accepted or any(map(is_answer, outcome.repairs)):
        for repair, before in history(outcome):
            by = "person" if is_answer(repair) else "model" if outcome.usage.calls else ""
            patch = repair.patch if repair.tier in _MODEL_TIERS else []
            for path, name in _renamed(before, patch, unknown) if outcome.accepted else ():
                result = "nothing" if name is None else dumps(name).decode()
                yield before, path, result, None if name is None else by, True
            for operation in patch:
                path, value = operation["path"], operation.get("value", MISSING)
                if operation["op"] not in ("replace", "remove"):
                    continue
                counts = outcome.accepted and path in local
                result = "nothing" if value is MISSING else dumps(value).decode()
                if counts and isinstance(value, str | int | float):
                    yield before, path, result, by, False
                elif counts or by == "person":  # even a failed answer can rule out an alias
                    yield before, path, result, None, False
    if not outcome.accepted and any(each.result is Result.ABSTAINED for each in outcome.attempts):
        document = last_document(outcome)
        asked = {issue.target for issue in outcome.issues if issue.question} & local
        yield from ((document, path, None, "", path in unknown) for path in asked)


def _renamed(
    before: Json, patch: Sequence[Operation], unknown: set[str]
) -> Iterator[tuple[str, str | None]]:
    """Yield each unknown key that a patch removed, with its new name if it was clearly renamed.

    Tier 2 renames a key with `move`. Tier 3's patch has a `remove` and an `add` instead.
    """
    added = defaultdict(list)
    for operation in patch:
        if operation["op"] == "add":
            added[parent(operation["path"])].append(operation)
    for operation in patch:
        path = operation.get("from", operation["path"])
        if operation["op"] not in ("move", "remove") or path not in unknown:
            continue
        if operation["op"] == "move":
            targets = [operation["path"]]
        else:
            value = get(before, path)
            targets = [each["path"] for each in added[parent(path)] if same(each["value"], value)]
        is_rename = len(targets) == 1 and parent(targets[0]) == parent(path)
        yield path, split(targets[0])[-1] if is_rename else None


def _is_reserved(outcome: Outcome, path: str) -> bool:
    """Whether a rule sent this value to a person.

    An ordinary wrong value also goes to a person after a refused answer, but returns False here.
    """
    there = [issue for issue in outcome.issues if issue.target == path]
    local = {issue.code for issue in there if issue.kind == "local"}
    return any(issue.code not in (*local, *UNRESOLVED) for issue in there)


def _pattern(document: Json, path: str) -> str | None:
    """The path with `*` for each index. None if a key is `*` or `**`, which would be wildcards."""
    pattern = here = ""
    for key in split(path):
        if key in ("*", "**"):
            return None
        pattern = child(pattern, "*" if isinstance(get(document, here), list) else key)
        here = child(here, key)
    return pattern
