"""The default narrowing: one named target for each root cause, with the slice around it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from ...schemas.contract_type import ContractType
from ...schemas.identity import Table
from ...schemas.issue import Issue
from ...schemas.json.pointer import child, get, members, overlaps, parent, split, within
from ...schemas.json.values import MISSING, Json
from ...schemas.references import References
from ...schemas.target import Target
from .cap import capped

_MAX_FACTS = 8
_MAX_NAME = 64
_PLAIN_NAME = re.compile(r"[\w.-]{1,24}", re.ASCII)


def narrow(contract_type: ContractType, contract: Json, issues: Sequence[Issue]) -> list[Target]:
    """A target for each cause that can be shown within the cap."""
    references = (
        References(contract_type.spec.references, contract)
        if contract_type.spec.references
        else None
    )
    by_target: dict[str, list[Issue]] = {}
    paths = {issue.target for issue in issues}
    for issue in issues:
        by_target.setdefault(_outermost(issue.target, paths), []).append(issue)
    targets: dict[str, Target] = {}
    for path, own in by_target.items():
        name = stem = _name(contract, path, references)
        number = len(targets)
        while name in targets:
            name = f"{stem}_{(number := number + 1)}"
        choices = contract_type.outline.choices(path, contract)
        facts, needed = _facts(contract, path, own, bool(choices))
        if references:
            facts |= {k: v for k, v in _neighbours(references, contract, path) if k not in facts}
        for pattern, resolver in contract_type.resolvers.items():
            if isinstance(resolver, Table) and overlaps(pattern, path):
                facts[f"known values of {split(pattern)[-1]}"] = list(resolver.identities)
        whole = Target(
            name, path, tuple(own), contract_type.outline.at(path, contract), choices, facts
        )
        if target := capped(whole, needed):
            targets[name] = target
    return list(targets.values())


def _outermost(path: str, paths: set[str]) -> str:
    outermost = path
    while path:
        path = parent(path)
        outermost = path if path in paths else outermost
    return outermost


def _name(contract: Json, path: str, references: References | None) -> str:
    """The target's key; with its item's own name, which no repair shifts, where there is one."""
    stem = next((key for key in reversed(split(path)) if not key.isdigit()), "value")
    if not stem or len(stem) > _MAX_NAME or not stem.isprintable():
        stem = "value"
    if references is None:
        return stem
    item = references.item_at(path)
    name = item[1] if item else get(contract, child(parent(path), "id"))
    plain = isinstance(name, str | int) and _PLAIN_NAME.fullmatch(str(name)) and name != stem
    return f"{stem}_of_{name}" if plain else stem


def _facts(
    contract: Json, path: str, issues: Sequence[Issue], listed: bool
) -> tuple[dict[str, Json], list[str]]:
    """The rules' evidence or else the values beside the target; and those that may not be cut."""
    if evidence := {name: value for issue in issues for name, value in issue.evidence.items()}:
        return evidence, list(evidence)
    facts = scalars(get(contract, parent(path)))
    key, value = (split(path) or ("value",))[-1], get(contract, path)
    if value is MISSING or value is None:
        return facts, []
    # Any part of a wrong value may hint at the right option, but a text must be rewritten whole.
    return facts | {key: value}, [] if listed and isinstance(value, str) else [key]


def scalars(item: Json) -> dict[str, Json]:
    scalars = ((str(k), v) for k, v in members(item) if not isinstance(v, dict | list | None))
    return dict(islice(scalars, _MAX_FACTS))


def _neighbours(references: References, contract: Json, path: str) -> Iterator[tuple[str, Json]]:
    """The items one reference away from the item that holds `path`, each under a label."""
    named = references.item_at(path)
    home = named[0] if named else None
    seen: set[str] = set()
    for link in references.links:
        inside = within(link.path, home) if home else within(path, link.holder)
        if inside and link.item and link.item not in seen and link.path != path:
            seen.add(link.item)
            role = " ".join(split(link.path)[len(split(link.holder)) :])
            yield f"{role} item", scalars(get(contract, link.item))
    referring = (link for link in references.links if home and link.item == home)
    for number, link in enumerate(islice(referring, _MAX_FACTS), 1):
        yield f"referred to by ({number})", _referrer(get(contract, link.holder), link.name)


def _referrer(item: Json, name: Json) -> Mapping[str, Json]:
    return {key: "(this item)" if v == name else v for key, v in scalars(item).items()}
