"""Fixes that take the right value from the schema, the type, a resolver or a rule."""

from collections.abc import Iterable, Iterator, Mapping

from ....schemas.issue import UNRESOLVED
from ....schemas.json.pointer import covered, covers, get, parent
from ....schemas.json.values import MISSING, Json, same
from ....schemas.text.parts import Part, find_part, spliced
from ....schemas.text.spelling import respells
from ....schemas.text.words import fold_name
from .fix import FixContext

Found = Iterator[tuple[str, Json]]


def only_match(value: Json, table: Mapping[str, Json]) -> Json:
    """What `value` stands for, where its case and spacing are only style; else MISSING.

    Every entry that it could be, in any case, must mean the same.
    """
    if not isinstance(value, str):
        return MISSING
    if value in table:
        match = table[value]
    else:
        folded = fold_name(value)
        alike = [name for name in table if fold_name(name) == folded]
        if not any(respells(value, name, table) for name in alike):
            return MISSING
        match = table[alike[0]]
        if len(alike) > 1 and not all(same(table[name], match) for name in alike):
            return MISSING
    return MISSING if same(match, value) else match


def option_of(value: Json, options: Iterable[Json]) -> Json:
    """The option that `value` is in another case or spacing; else MISSING."""
    return only_match(value, {option: option for option in options if isinstance(option, str)})


def enum_case(site: FixContext) -> Found:
    policy = site.contract_type.policy
    for path, value in site.wrong_values((*policy.enums, *policy.lossless)):
        choices = site.contract_type.outline.place(path, site.contract).choices
        if (match := option_of(value, choices)) is not MISSING:
            yield path, match


def aliases(site: FixContext) -> Found:
    for pattern, table in site.contract_type.policy.aliases.items():
        for path, value in (*site.wrong_values([pattern]), *_unresolved(site, pattern)):
            if (match := only_match(value, table)) is not MISSING:
                yield path, match


def _unresolved(site: FixContext, pattern: str) -> Found:
    """The names that a resolver left to a person. An alias for just that place is their answer."""
    if site.contract_type.policy.settle_names and covered(site.contract_type.resolvers, pattern):
        issues = site.case.issues
        doubted = {i.target for i in issues if i.kind != "local" and i.code not in UNRESOLVED}
        for issue in issues:
            path = issue.target
            if issue.code in UNRESOLVED and covers(pattern, path) and path not in doubted:
                yield path, get(site.contract, path)


def identities(site: FixContext) -> Found:
    for issue in site.issues:
        resolved = covered(site.contract_type.resolvers, issue.path)
        if resolved and issue.code == "alias" and len(issue.candidates) == 1:
            yield issue.path, issue.candidates[0]


def forced(site: FixContext) -> Found:
    """A root cause for which the rules' candidates, taken together, leave one value."""
    left: dict[str, list[Json]] = {}
    for issue in site.issues:
        if issue.candidates and covered(site.contract_type.policy.forced, issue.target):
            earlier = left.get(issue.target, issue.candidates)
            left[issue.target] = [a for a in earlier if any(same(a, b) for b in issue.candidates)]
    for path, values in left.items():
        found = get(site.contract, path)
        has_place = found is not MISSING or isinstance(get(site.contract, parent(path)), dict)
        if len(values) == 1 and has_place and not same(values[0], found):
            yield path, values[0]
    yield from _forced_in_texts(site)


def _forced_in_texts(site: FixContext) -> Found:
    """Each text with a wrong name for which its rule has just one replacement."""
    changes: dict[str, list[tuple[Part, str]]] = {}
    for issue in site.issues:
        if not (issue.part and covered(site.contract_type.policy.forced, issue.target)):
            continue
        text = get(site.contract, issue.target)
        part = find_part(text, issue.part) if isinstance(text, str) else None
        if part and len(set(issue.replacements)) == 1:
            changes.setdefault(issue.target, []).append((part, issue.replacements[0]))
    for path, own in changes.items():
        yield path, spliced(get(site.contract, path), own)
