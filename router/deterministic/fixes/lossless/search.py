"""Of the forms that keep every value, the one that fits the schema, if there is just one."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from .....schemas.json import pointer as pointers
from .....schemas.json.values import Json, same
from .....schemas.limits import MAX_ISSUES
from ..fix import Candidate, Fix, FixContext
from . import nestings, spellings
from .keys import KEY_ALIAS, KEY_FIXES, moves

Rewrite: TypeAlias = Callable[[Candidate], Iterator[Json]]
Hints: TypeAlias = dict[str, "Hints"] | None
"""The members that hold the issues, or None where any part may be wrong."""

# The first rank in which something fits decides, so that `lossless` does all that `enums` and
# `casts` do. A receipt holds these names: never change one.
RANKS: tuple[dict[str, Rewrite], ...] = (
    {"enum_case": spellings.enum_case},
    {"cast": spellings.cast},
    {
        "enum_spelling": spellings.enum_spelling,
        "escaped_option": spellings.escaped_option,
        "quoted_word": spellings.quoted_word,
        "quoted_json": spellings.quoted_json,
        "joined_options": spellings.joined_options,
        "written_number": spellings.written_number,
        "written_date": spellings.written_date,
        "wrapper": nestings.wrapper,
        "list_of_one": nestings.list_of_one,
        "one_for_list": nestings.one_for_list,
        "bare_list": nestings.bare_list,
    },
)
EMPTY_OPTIONAL = "empty_optional"
NAMES = frozenset({*(name for rank in RANKS for name in rank), *KEY_FIXES, EMPTY_OPTIONAL})
# These lay bare what the model wrote, so they are right even if a fault inside is left for later.
_OPENING = ("cast", "quoted_json", "wrapper")
_LOWER_BOUNDS = ("minItems", "contains", "minProperties", "minimum", "exclusiveMinimum")
_MAX_AT_ONE_PATH = 4
_MAX_READINGS = 20 * MAX_ISSUES


def lossless(site: FixContext, only: Container[str]) -> list[Fix]:
    policy = site.contract_type.policy
    if site.case.shaped or not (site.targets and (policy.lossless or policy.key_aliases)):
        return []
    root = Candidate(site, site.contract, site.contract_type.outline.root)
    try:
        reading = Search(only if policy.lossless else {KEY_ALIAS}).mended(root, _hints(site))
    except (TooManyReadings, RecursionError):
        return []
    fixes = []
    for fix in reading.fixes:
        # A value that another fix has just laid bare waits a round, for the type's own fixes.
        declared = (*policy.resolvers, *policy.aliases, *policy.convert) if fix.after else ()
        if declared and any(pointers.covered(declared, path) for path in fix.paths):
            continue
        if fix.by == KEY_ALIAS or pointers.all_covered(policy.lossless, fix.paths):
            fixes.append(fix)
    return fixes


def _hints(site: FixContext) -> Hints:
    """The issues' paths as a tree, so that the search passes over all that is sound."""
    tree: dict[str, Hints] = {}
    for path in site.targets:
        node: Hints = tree
        *above, last = "root", *pointers.split(path)
        for key in above:
            node = None if node is None else node.setdefault(key, {})
        if node is not None:
            node[last] = None
    return tree["root"]


class TooManyReadings(Exception):
    """In a recursive schema they can double at each level."""


@dataclass(slots=True)
class Reading:
    """`undecided` says that some part was left as it is because several of its forms fit."""

    value: Json
    fixes: list[Fix]
    undecided: bool = False


class Search:
    """`only` names the fixes that it may use."""

    def __init__(self, only: Container[str]) -> None:
        self._only, self._left = only, _MAX_READINGS

    def mended(self, spot: Candidate, hints: Hints = None) -> Reading:
        """The value in its one fitting form; or else with what can be done inside it."""
        if hints is None and not spot.is_rejected:
            return Reading(spot.value, [])
        inside = self._inside(spot, hints)
        if hints is not None and not _holds_one(spot.value):
            return inside  # it has the right type, and more than a wrapper would hold
        opened: list[Reading] = []
        undecided = inside.undecided
        for rank in RANKS:
            if not (others := self._others(spot, rank)):
                continue
            fitting = []
            for each in (inside, *others):
                # A form that could go on in two ways is still a rival of one that fits.
                undecided = undecided or each.undecided
                if each.fixes and _fits(each, spot):
                    fitting.append(each)
            if fitting:
                return (not undecided and _only(fitting)) or Reading(spot.value, [], True)
            opened += [each for each in others if _opens(each, spot)]
        reading = (not inside.fixes and _only(opened)) or inside
        reading.undecided = undecided
        return reading

    def _others(self, spot: Candidate, rank: dict[str, Rewrite]) -> list[Reading]:
        readings = []
        for name, rewrite in rank.items() if len(spot.made) < _MAX_AT_ONE_PATH else ():
            if name not in self._only or (name in spot.made and name != "wrapper"):
                continue
            for other in rewrite(spot):
                self._left -= 1
                if self._left < 0:
                    raise TooManyReadings
                fix = Fix(name, [{"op": "replace", "path": spot.path, "value": other}], spot.after)
                reading = self.mended(spot.changed(other, fix))
                reading.fixes.insert(0, fix)
                readings.append(reading)
        return readings

    def _inside(self, spot: Candidate, hints: Hints) -> Reading:
        value, fixes, undecided = spot.value, [], False
        if not (isinstance(value, (dict, list)) and spot.place.allows_type(value)):
            return Reading(value, [])
        pending: dict[Json, tuple[Hints, Fix | None]]
        value = value.copy()
        if isinstance(value, list):
            hinted = dict.fromkeys(map(str, range(len(value)))) if hints is None else hints
            pending = {
                int(key): (inner, spot.after)
                for key, inner in hinted.items()
                if key.isdecimal() and int(key) < len(value)
            }
        else:
            hinted = dict.fromkeys(value) if hints is None else hints
            pending = {key: (inner, spot.after) for key, inner in hinted.items() if key in value}
            if hints is None or not hints.keys() <= pending.keys() <= spot.place.names.keys():
                for move in (move for move in moves(spot) if move.by in self._only):
                    fixes.append(Fix(move.by, move.patch(spot.path), spot.after))
                    for key in move.old:
                        del value[key]
                        pending.pop(key, None)
                    value[move.key], pending[move.key] = move.value, (None, fixes[-1])
        for key, (inner, after) in pending.items():
            member = spot.member(key, value, after)
            if EMPTY_OPTIONAL in self._only and _is_empty_optional(member, spot, value):
                fixes.append(Fix(EMPTY_OPTIONAL, [{"op": "remove", "path": member.path}], after))
                del value[key]
            elif isinstance(value, list) or spot.place.describes(key, value):
                reading = self.mended(member, inner)
                value[key] = reading.value
                fixes += reading.fixes
                undecided = undecided or reading.undecided
        return Reading(value, fixes, undecided)


def _holds_one(value: Json) -> bool:
    return isinstance(value, (dict, list)) and len(value) == 1


def _is_empty_optional(member: Candidate, spot: Candidate, holder: Json) -> bool:
    """Whether a null or an empty text only stands for a key that the model had no use for."""
    key, place = member.key, member.place
    if key is None or member.value not in (None, "") or not member.is_rejected:
        return False
    if spot.place.requires(key, holder):
        return False
    if not member.in_map:
        # Dropping `"where": ""` would lift the very constraint that refused it. So "" stays where
        # it is an attempt at free text, or where the value has a lower bound.
        is_text = "string" in place.types and not place.choices
        return member.value is None or not (is_text or any(map(place.keywords, _LOWER_BOUNDS)))
    # An entry of a map says something by being there. Any other unknown key goes only if the
    # object has more to it, and the key is no known one that cannot be mended.
    is_entry = spot.place.describes(key, holder) or bool(spot.place.keywords("propertyNames"))
    is_all = len(holder) == 1 and bool(spot.place.names)
    return not is_entry and not is_all and not spot.hides_known_key(key, holder)


def _fits(reading: Reading, spot: Candidate) -> bool:
    value = reading.value
    if not (spot.place.allows_type(value) and spot.place.accepts(value)):
        return False
    return not value or nestings.is_meant_for(value, spot.place)


def _opens(reading: Reading, spot: Candidate) -> bool:
    if reading.fixes[0].by not in _OPENING or not spot.place.allows_type(reading.value):
        return False
    return reading.fixes[0].by == "cast" or nestings.is_meant_for(reading.value, spot.place)


def _only(readings: list[Reading]) -> Reading | None:
    """The shortest way to the one value that they all give."""
    if readings and all(same(each.value, readings[0].value) for each in readings[1:]):
        return min(readings, key=lambda each: len(each.fixes))
    return None
