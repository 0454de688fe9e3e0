"""`repair.lossless`: find the one form of a contract that fits its schema and keeps every value.

The search starts at the root and follows the issues' paths. At each invalid value it tries the
rewrites from `rewrites.py`, and repeats the search on each result, since faults are often stacked
(a list in a string in a wrapper). In an object it also renames keys that the schema knows under
another spelling, and removes empty optional values.

A value is changed only if all the readings that fit its schema are equal. If two different readings
fit, we cannot know which one the model meant, so the value is left for the next tier.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from ....schemas.issue import MAX_ISSUES
from ....schemas.json.pointer import all_covered, child, covered, names, split
from ....schemas.json.values import MISSING, Json, same
from ....schemas.json_schema.index import SchemaNode
from ....schemas.patch import Operation
from ....schemas.text.spelling import only_name
from ....schemas.text.words import bare
from .fix import Candidate, Fix, FixContext
from .rewrites import RANKS, Rewrite, is_meant_for

Hints: TypeAlias = dict[str, "Hints"] | None
"""A tree of the keys that lead to issues. None means that any part of the value may be wrong."""

EMPTY_OPTIONAL = "empty_optional"
# These fixes only decode or unwrap what the model wrote, so they apply even if faults remain.
_UNCOVERING = ("cast", "quoted_json", "wrapper")
_LOWER_BOUNDS = ("minItems", "contains", "minProperties", "minimum", "exclusiveMinimum")
_MAX_AT_ONE_PATH = 4  # rewrites, one on top of another
_MAX_FORMS = 20 * MAX_ISSUES
KEY_ALIAS = "key_alias"
_PATH = re.compile(r"[^.\[\]]+(?:\.[^.\[\]]+|\[[^.\[\]]+\])+")
_STEP = re.compile(r"[^.\[\]]+")

Route = tuple[str, ...]
"""The path that a key stands for, such as ("address", "city"), or () if none was found."""


def search(ctx: FixContext, only: Container[str]) -> list[Fix]:
    """Return the changes of form that the type allows. `only` names the fixes that may be used."""
    policy = ctx.contract_type.policy
    if ctx.case.shaped or not (ctx.targets and (policy.lossless or policy.key_aliases)):
        return []
    root = Candidate(ctx, ctx.contract, ctx.contract_type.schema_index.root)
    try:
        form = _FormSearch(only if policy.lossless else {KEY_ALIAS}).repaired(root, _hints(ctx))
    except (_TooManyForms, RecursionError):
        return []
    fixes = []
    for fix in form.fixes:
        # A value that another fix has just decoded or unwrapped waits for the next round, where the
        # type's own resolvers, aliases and converters get to try it first.
        declared = (*policy.resolvers, *policy.aliases, *policy.convert) if fix.after else ()
        if declared and any(covered(declared, path) for path in fix.paths):
            continue
        if fix.by == KEY_ALIAS or all_covered(policy.lossless, fix.paths):
            fixes.append(fix)
    return fixes


def _hints(ctx: FixContext) -> Hints:
    """Arrange the issues' paths as a tree, so that the search can skip everything that is valid."""
    tree: dict[str, Hints] = {}
    for path in ctx.targets:
        node: Hints = tree
        *above, last = "root", *split(path)
        for key in above:
            node = None if node is None else node.setdefault(key, {})
        if node is not None:
            node[last] = None
    return tree["root"]


class _TooManyForms(Exception):
    """The search gave up. In a recursive schema, the number of forms can double at each level."""


@dataclass(slots=True)
class _ValueForm:
    """A value after some fixes. `undecided` is true if a part of it had several valid forms."""

    value: Json
    fixes: list[Fix]
    undecided: bool = False


class _FormSearch:
    """One run of the `lossless` search. `only` names the fixes that it may use."""

    def __init__(self, only: Container[str]) -> None:
        self._only, self._left = only, _MAX_FORMS

    def repaired(self, candidate: Candidate, hints: Hints = None) -> _ValueForm:
        """Return the value's only valid form. If it has none, repair what is inside it."""
        if hints is None and not candidate.is_rejected:
            return _ValueForm(candidate.value, [])
        inside = self._with_members_repaired(candidate, hints)
        if hints is not None and not _holds_one(candidate.value):
            return inside  # the type is right and it cannot be a wrapper, so no rewrite applies
        uncovered: list[_ValueForm] = []
        undecided = inside.undecided
        for rank in RANKS:
            if not (others := self._rewritten(candidate, rank)):
                continue
            fitting = []
            for each in (inside, *others):
                # A form with an ambiguous part might be valid too, so no other form is chosen.
                undecided = undecided or each.undecided
                if each.fixes and _fits(each, candidate):
                    fitting.append(each)
            if fitting:
                form = None if undecided else _only_form(fitting)
                return form or _ValueForm(candidate.value, [], undecided=True)
            uncovered += [each for each in others if _uncovers(each, candidate)]
        form = (not inside.fixes and _only_form(uncovered)) or inside
        form.undecided = undecided
        return form

    def _rewritten(self, candidate: Candidate, rank: dict[str, Rewrite]) -> list[_ValueForm]:
        """Apply each rewrite of one rank to the value, and continue the search on each result."""
        forms = []
        for name, rewrite in rank.items() if len(candidate.made) < _MAX_AT_ONE_PATH else ():
            if name not in self._only or (name in candidate.made and name != "wrapper"):
                continue
            for other in rewrite(candidate):
                self._left -= 1
                if self._left < 0:
                    raise _TooManyForms
                patch = [{"op": "replace", "path": candidate.path, "value": other}]
                fix = Fix(name, patch, candidate.after)
                form = self.repaired(candidate.changed(other, fix))
                form.fixes.insert(0, fix)
                forms.append(form)
        return forms

    def _with_members_repaired(self, candidate: Candidate, hints: Hints) -> _ValueForm:
        """Keep the container, but rename keys, drop empty optional values and repair the rest."""
        value, fixes, undecided = candidate.value, [], False
        if not (isinstance(value, (dict, list)) and candidate.place.allows_type(value)):
            return _ValueForm(value, [])
        pending: dict[Json, tuple[Hints, Fix | None]]
        value = value.copy()
        if isinstance(value, list):
            hinted = dict.fromkeys(map(str, range(len(value)))) if hints is None else hints
            pending = {
                int(key): (inner, candidate.after)
                for key, inner in hinted.items()
                if key.isdecimal() and int(key) < len(value)
            }
        else:
            hinted = dict.fromkeys(value) if hints is None else hints
            pending = {
                key: (inner, candidate.after) for key, inner in hinted.items() if key in value
            }
            if hints is None or not hints.keys() <= pending.keys() <= candidate.place.names.keys():
                for move in (move for move in _key_moves(candidate) if move.by in self._only):
                    fixes.append(Fix(move.by, move.patch(candidate.path), candidate.after))
                    for key in move.old:
                        del value[key]
                        pending.pop(key, None)
                    value[move.key], pending[move.key] = move.value, (None, fixes[-1])
        for key, (inner, after) in pending.items():
            member = candidate.member(key, value, after)
            if EMPTY_OPTIONAL in self._only and _is_empty_optional(member, candidate, value):
                fixes.append(Fix(EMPTY_OPTIONAL, [{"op": "remove", "path": member.path}], after))
                del value[key]
            elif isinstance(value, list) or candidate.place.describes(key, value):
                form = self.repaired(member, inner)
                value[key] = form.value
                fixes += form.fixes
                undecided = undecided or form.undecided
        return _ValueForm(value, fixes, undecided)


def _holds_one(value: Json) -> bool:
    return isinstance(value, (dict, list)) and len(value) == 1


def _is_empty_optional(member: Candidate, candidate: Candidate, holder: Json) -> bool:
    """Whether a null or "" is just the model's way of leaving out an optional key."""
    key, place = member.key, member.place
    if key is None or member.value not in (None, "") or not member.is_rejected:
        return False
    if candidate.place.requires(key, holder):
        return False
    if not member.in_map:
        # Dropping `"where": ""` would get around the very constraint that refused it. So keep ""
        # if the field takes free text or has a lower bound.
        is_text = "string" in place.types and not place.choices
        return member.value is None or not (is_text or any(map(place.keywords, _LOWER_BOUNDS)))
    # The schema does not name this key. Keep an entry of a map, since its key alone has meaning.
    # Also keep the object's only key, and a key that may be a misspelled known key.
    outer = candidate.place
    is_entry = outer.describes(key, holder) or bool(outer.keywords("propertyNames"))
    is_sole_key = len(holder) == 1 and bool(outer.names)
    return not is_entry and not is_sole_key and not candidate.hides_known_key(key, holder)


def _fits(form: _ValueForm, candidate: Candidate) -> bool:
    value = form.value
    if not (candidate.place.allows_type(value) and candidate.place.accepts(value)):
        return False
    return not value or is_meant_for(value, candidate.place)


def _uncovers(form: _ValueForm, candidate: Candidate) -> bool:
    """Whether a cast or an unwrapping gave a value of the right type, even an invalid one."""
    if form.fixes[0].by not in _UNCOVERING or not candidate.place.allows_type(form.value):
        return False
    return form.fixes[0].by == "cast" or is_meant_for(form.value, candidate.place)


def _only_form(forms: list[_ValueForm]) -> _ValueForm | None:
    """If all the forms have the same value, return the one with the fewest fixes."""
    if forms and all(same(each.value, forms[0].value) for each in forms[1:]):
        return min(forms, key=lambda each: len(each.fixes))
    return None


def _alias(candidate: Candidate, key: str) -> Route:
    policy = candidate.ctx.contract_type.policy
    for pattern, aliases in policy.key_aliases.items():
        if names(pattern, candidate.path):
            alias = key if key in aliases or not policy.lossless else only_name(key, aliases)
            if alias in aliases:
                return (aliases[alias],)
    return ()


def _respelled(candidate: Candidate, key: str) -> Route:
    name = only_name(key, candidate.place.names)
    return () if name is None else (name,)


def _flattened(candidate: Candidate, key: str) -> Route:
    """Read a key such as `address.city` or `stops[0]` as a path."""
    head, *rest = _STEP.findall(key) if _PATH.fullmatch(key) else [""]
    name = head if head in candidate.place.names else only_name(head, candidate.place.names)
    return (name, *rest) if name and rest else ()


@dataclass(slots=True)
class _KeyMove:
    """Replaces the keys in `old` by one key, such as `a.x` and `a.y` by `a`."""

    by: str
    old: list[str]
    key: str
    value: Json

    def patch(self, holder: str) -> list[Operation]:
        """Move the first old key, so that the new key takes its position in the object."""
        path, (first, *others) = child(holder, self.key), (child(holder, key) for key in self.old)
        patch: list[Operation] = [{"op": "move", "from": first, "path": path}]
        if self.by == "flattened_keys":
            patch.append({"op": "replace", "path": path, "value": self.value})
        return patch + [{"op": "remove", "path": other} for other in others]


def routes(candidate: Candidate, key: str) -> list[tuple[str, Route]]:
    """Return (fix name, path) for each way to read an unknown key as a known one. Aliases win."""
    found = [(by, route) for by, fix in KEY_FIXES.items() if (route := fix(candidate, key))]
    return found[:1] if found and found[0][0] == KEY_ALIAS else found


def _key_moves(candidate: Candidate) -> Iterator[_KeyMove]:
    """Yield an object's key renames. The new key must be absent, and the match unambiguous."""
    holder, place = candidate.value, candidate.place
    claims: dict[str, list[tuple[str, str, Route]]] = defaultdict(list)
    ambiguous: set[str] = set()
    for key in (key for key in holder if key not in place.names):
        found = routes(candidate, key)
        for by, route in found:
            # A map allows any key, so there we rename one only if the new key is required, or if
            # `choices` lists it as one of the map's keys.
            if (
                by == KEY_ALIAS
                or not place.describes(key, holder)
                or place.requires(route[0], holder)
                or place.is_entry(route[0])
            ):
                claims[route[0]].append((by, key, route[1:]))
        # `a.b` is ambiguous if it could be either a path into `a` or a spelling of `aB`.
        if any(len(route) > 1 for _, route in found) and bare(key) in map(bare, place.names):
            ambiguous.update(route[0] for _, route in found)
    for name, claimed in claims.items():
        if name not in holder and name not in ambiguous:
            parts = [(rest, holder[key]) for _, key, rest in claimed]
            if (value := _assemble(parts, place.member(name, holder))) is not MISSING:
                yield _KeyMove(claimed[0][0], [key for _, key, _ in claimed], name, value)


def _assemble(parts: list[tuple[Route, Json]], place: SchemaNode) -> Json:
    """Build one value that has each part at its route.

    Returns MISSING if two parts collide, or if a list would have a gap.
    """
    if not all(route for route, _ in parts):
        return parts[0][1] if len(parts) == 1 else MISSING
    below: dict[str, list[tuple[Route, Json]]] = defaultdict(list)
    for route, value in parts:
        below[route[0]].append((route[1:], value))
    numbered = all(map(str.isdecimal, below))
    if numbered and {"array", "object"} <= place.types:
        return MISSING
    in_list = numbered and "object" not in place.types
    keys = list(map(str, range(len(below)))) if in_list else list(below)
    if below.keys() != set(keys):
        return MISSING
    inner = [_assemble(below[key], place.member(key, [] if in_list else {})) for key in keys]
    if any(value is MISSING for value in inner):
        return MISSING
    return inner if in_list else dict(zip(keys, inner, strict=True))


KEY_FIXES: dict[str, Callable[[Candidate, str], Route]] = {
    KEY_ALIAS: _alias,
    "key_spelling": _respelled,
    "flattened_keys": _flattened,
}
NAMES = frozenset({*(name for rank in RANKS for name in rank), *KEY_FIXES, EMPTY_OPTIONAL})
"""The names of all the fixes that `lossless` can make."""
