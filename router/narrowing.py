"""The narrow slice of a contract that tier 2 is shown: one named target for each root cause."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..schemas.contract_type import ContractType
from ..schemas.identity import Table
from ..schemas.issue import Issue
from ..schemas.pointer import get, members, overlaps, parent, split, within
from ..schemas.values import Json

_MAX_FACTS = 8


@dataclass(frozen=True, slots=True)
class Target:
    """A value to ask for. The model knows it by `name`; only code knows its `path`."""

    name: str
    path: str
    issues: tuple[Issue, ...]
    schema: Json
    choices: Sequence[Json]
    facts: dict[str, Json]


def narrow(kind: ContractType, contract: Json, issues: Sequence[Issue]) -> list[Target]:
    paths = list(dict.fromkeys(issue.target for issue in issues))
    outermost = [p for p in paths if not any(p != other and within(p, other) for other in paths)]
    targets: dict[str, Target] = {}
    for path in outermost:
        stem = next((key for key in reversed(split(path)) if not key.isdigit()), "value")
        name = stem if stem not in targets else f"{stem}_{len(targets) + 1}"
        own = tuple(issue for issue in issues if within(issue.target, path))
        targets[name] = Target(
            name,
            path,
            own,
            kind.outline.at(path, contract),
            kind.outline.choices(path, contract),
            _facts(kind, contract, path, own),
        )
    return list(targets.values())


def _facts(
    kind: ContractType, contract: Json, path: str, issues: Sequence[Issue]
) -> dict[str, Json]:
    """The rules' evidence or, where they gave none, the scalars beside the target."""
    facts = {name: value for issue in issues for name, value in issue.evidence.items()}
    if not facts:
        beside = members(get(contract, parent(path)))
        scalars = [(str(key), v) for key, v in beside if not isinstance(v, dict | list | None)]
        facts = dict(scalars[:_MAX_FACTS])
    for pattern, resolver in kind.resolvers.items():
        if isinstance(resolver, Table) and overlaps(pattern, path):
            facts[f"known values of {split(pattern)[-1]}"] = list(resolver.identities)
    return facts
