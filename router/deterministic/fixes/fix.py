"""What every fix works with: the values that it may act on, and the form of its result."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from ....schemas.case import Case
from ....schemas.contract_type import ContractType
from ....schemas.json.pointer import child, covered, get, leaves, lineage, overlaps
from ....schemas.json.values import MISSING, Json
from ....schemas.json_schema.schema_index.node import SchemaNode
from ....schemas.outcome import Reason
from ....schemas.patch import Operation, Repair, Tier
from ...validator.ranges import NUMBER_RANGE


class Fix:
    """Its operations are made together or not at all, and only once the fix `after` is made."""

    def __init__(self, by: str, patch: list[Operation], after: "Fix | None" = None) -> None:
        self.by, self.patch, self.after = by, patch, after
        self.depth: int = 0 if after is None else after.depth + 1
        self.paths: list[str] = [op[key] for op in patch for key in ("path", "from") if key in op]


class CannotFix(Exception):
    """The user's own function or context is at fault, so the contract fails closed."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def as_repairs(fixes: Iterable[Fix]) -> tuple[Repair, ...]:
    """One repair for each name, and a further one only where a fix must wait for another."""
    patches: dict[tuple[int, str], list[Operation]] = {}
    for fix in sorted(fixes, key=attrgetter("depth")):
        patches.setdefault((fix.depth, fix.by), []).extend(fix.patch)
    return tuple([Repair(Tier.DETERMINISTIC, by, patch) for (_, by), patch in patches.items()])


class FixContext:
    """A contract with the issues that code may take on. The others need a model or a person."""

    def __init__(self, contract_type: ContractType, case: Case) -> None:
        self.contract_type, self.case, self.contract = contract_type, case, case.contract
        # No fix may hand on a number out of range, since a converter would get it as infinity.
        held = {i.target for i in case.issues if i.kind != "local" or i.code == NUMBER_RANGE}
        self.issues = [issue for issue in case.issues if issue.target not in held]
        self.targets = {issue.target: None for issue in self.issues}

    def is_failing(self, path: str) -> bool:
        """Whether an issue points at `path` or at something that holds it."""
        return not self.targets.keys().isdisjoint(lineage(path))

    def wrong_values(self, patterns: Collection[str]) -> Iterator[tuple[str, Json]]:
        """The scalars that the patterns cover and that are themselves wrong.

        An issue on a whole object, as a union gives, does not make its sound members wrong.
        """
        accepts = self.contract_type.outline.accepts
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
    """A value that `lossless` looks at.

    `after` is the last fix that it took to get this value here, and `made` names those of them
    that were made at this very path. `key` is its own in its object, and None in a list.
    `in_map` says that the writer chose that key, and the schema does not name it.
    """

    site: FixContext
    value: Json
    place: SchemaNode
    path: str = ""
    key: str | None = ""
    after: Fix | None = None
    made: tuple[str, ...] = ()
    in_map: bool = False

    @property
    def is_rejected(self) -> bool:
        """An issue on a scalar settles it, since a pydantic model can refuse more than it shows."""
        untouched = self.after is None and not isinstance(self.value, (dict, list))
        return (untouched and self.path in self.site.targets) or not self.place.accepts(self.value)

    def member(self, key: str | int, container: Json, after: Fix | None) -> "Candidate":
        place, name = self.place.member(str(key), container), key if isinstance(key, str) else None
        path, in_map = child(self.path, key), name is not None and self.place.is_entry(name)
        return Candidate(self.site, container[key], place, path, name, after, in_map=in_map)

    def changed(self, value: Json, fix: Fix) -> "Candidate":
        made = (*self.made, fix.by)
        return Candidate(self.site, value, self.place, self.path, self.key, fix, made, self.in_map)

    def hides_known_key(self, key: str, holder: dict[str, Json]) -> bool:
        """Whether an unknown key of the object here may be a known one in disguise."""
        known = self.site.contract_type.key_check.known(self.place.forms, holder)
        return known.hidden_by(key, holder) is not None
