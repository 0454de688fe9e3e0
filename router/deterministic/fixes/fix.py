"""What every fix works with: the contract and its issues, and the form of a fix's result."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from ....schemas.case import Case
from ....schemas.contract_type import ContractType
from ....schemas.json.pointer import child, covered, get, leaves, lineage, overlaps
from ....schemas.json.values import MISSING, Json
from ....schemas.json_schema.index import SchemaNode
from ....schemas.outcome import Reason
from ....schemas.patch import Operation, Repair, Tier
from ...validator.validate import NUMBER_RANGE


class Fix:
    """Patch operations that are applied all together or not at all.

    `by` is the name of the fix. If `after` is given, this fix is valid only once that one is
    applied.
    """

    def __init__(self, by: str, patch: list[Operation], after: "Fix | None" = None) -> None:
        self.by, self.patch, self.after = by, patch, after
        self.depth: int = 0 if after is None else after.depth + 1
        self.paths: list[str] = [op[key] for op in patch for key in ("path", "from") if key in op]


class CannotFix(Exception):
    """The user's own function or context is faulty, so the contract must fail closed."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def as_repairs(fixes: Iterable[Fix]) -> tuple[Repair, ...]:
    """Group the fixes into one repair for each name. A fix that depends on another comes later."""
    patches: dict[tuple[int, str], list[Operation]] = {}
    for fix in sorted(fixes, key=attrgetter("depth")):
        patches.setdefault((fix.depth, fix.by), []).extend(fix.patch)
    return tuple([Repair(Tier.DETERMINISTIC, by, patch) for (_, by), patch in patches.items()])


class FixContext:
    """A contract, with those of its issues that code may fix.

    `targets` are the paths of those issues. Any other issue needs a model or a person.
    """

    def __init__(self, contract_type: ContractType, case: Case) -> None:
        self.contract_type, self.case, self.contract = contract_type, case, case.contract
        # Code fixes only local issues. It also skips a number outside a float's range, because a
        # converter would receive infinity or zero.
        held = {i.target for i in case.issues if i.kind != "local" or i.code == NUMBER_RANGE}
        self.issues = [issue for issue in case.issues if issue.target not in held]
        self.targets = {issue.target: None for issue in self.issues}

    def is_failing(self, path: str) -> bool:
        """Whether there is an issue at `path` or at one of its parents."""
        return not self.targets.keys().isdisjoint(lineage(path))

    def wrong_values(self, patterns: Collection[str]) -> Iterator[tuple[str, Json]]:
        """Yield the path and value of each invalid scalar that one of the patterns covers.

        A union reports its issue on a whole object, so we check each scalar inside against the
        schema.
        """
        accepts = self.contract_type.schema_index.accepts
        for target in self.targets if patterns else ():
            if not any(overlaps(pattern, target) for pattern in patterns):
                continue
            for path, value in leaves(get(self.contract, target), target):
                if (
                    value is not MISSING
                    and covered(patterns, path)
                    and (path in self.targets or not accepts(path, value, self.contract))
                ):
                    yield path, value


@dataclass(slots=True)
class Candidate:
    """A value that the `lossless` search is looking at, with its schema in `place`.

    `key` is the value's key in its object, or None in a list. `in_map` is true if the schema does
    not name that key, so the model chose it. `after` is the last fix that was needed to arrive at
    this value, and `made` names the fixes that were already made at this same path.
    """

    ctx: FixContext
    value: Json
    place: SchemaNode
    path: str = ""
    key: str | None = ""
    after: Fix | None = None
    made: tuple[str, ...] = ()
    in_map: bool = False

    @property
    def is_rejected(self) -> bool:
        """Whether the value is invalid.

        A scalar with an issue counts as invalid even if the schema accepts it, because a pydantic
        model can refuse more than its schema shows.
        """
        untouched = self.after is None and not isinstance(self.value, (dict, list))
        return (untouched and self.path in self.ctx.targets) or not self.place.accepts(self.value)

    def member(self, key: str | int, container: Json, after: Fix | None) -> "Candidate":
        place, name = self.place.member(str(key), container), key if isinstance(key, str) else None
        path, in_map = child(self.path, key), name is not None and self.place.is_entry(name)
        return Candidate(self.ctx, container[key], place, path, name, after, in_map=in_map)

    def changed(self, value: Json, fix: Fix) -> "Candidate":
        made = (*self.made, fix.by)
        return Candidate(self.ctx, value, self.place, self.path, self.key, fix, made, self.in_map)

    def hides_known_key(self, key: str, holder: dict[str, Json]) -> bool:
        """Whether an unknown key of this object may be a known key that is misspelled or nested."""
        known = self.ctx.contract_type.key_check.known(self.place.forms, holder)
        return known.hidden_by(key, holder) is not None
