"""An amount with a unit, in a field whose key names one: "2 hours" is 120 `minutes`, and not 2."""

import re
from collections.abc import Iterator

from ...schemas.written.mentions import Mention
from ...schemas.written.mentions.languages import languages_of, own_language
from ...schemas.written.mentions.units import converted, differ, units_after, units_named
from .claims import Claim
from .passage import Passage, Span

_KEY_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
# In a key these are seldom units.
_OTHER_SENSES = {"min", "in", "second", "pt", "point", "points", "quarter", "st", "ct", "fl"}
_UNIT_AND_JOINER = re.compile(r" ?[^\W\d]{1,12},?(?: [^\W\d]{1,3})? ?")

_Part = tuple[Mention, frozenset[str]]


def measured(claim: Claim, key: str, locale: str | None) -> Claim:
    """The claim, as one in the unit that `key` names."""
    if claim.kind != "number":
        return claim
    words = [w for w in _KEY_WORD.findall(key) if len(w) > 1 and w.lower() not in _OTHER_SENSES]
    languages = ("en", own_language(locale))
    if not (wanted := frozenset(unit for word in words for unit in units_named(word, languages))):
        return claim

    def found_in(passage: Passage) -> list[Span]:
        spans = set(claim.found_in(passage))
        for parts in _amounts(passage):
            if any(differ(given, wanted) for _, given in parts):
                spans -= {(number.start, number.end) for number, _ in parts}
                sizes = [converted(number.values, given, wanted) for number, given in parts]
                if None not in sizes and sum(filter(None, sizes)) == claim.fact:
                    spans.add((parts[0][0].start, parts[-1][0].end))
        return sorted(spans)

    return claim._replace(found_in=found_in)


def _amounts(passage: Passage) -> Iterator[list[_Part]]:
    """Each number with its unit. Those of "1 hour and 30 minutes" come together."""
    folded, languages = passage.text.folded, languages_of(passage.text)
    parts: list[_Part] = []
    for number in sorted(passage.of_kind("number"), key=lambda each: each.start):
        given = units_after(folded, number.end, languages)
        if parts:
            last, unit = parts[-1]
            gap = _UNIT_AND_JOINER.fullmatch(folded, last.end, number.start)
            bare = not given and number.end == len(folded)  # the 30 of "2 hours 30"
            if not (gap and unit and (bare or differ(unit, given))):
                yield parts
                parts = []
        parts.append((number, given))
    yield parts
