"""The `second_question` guard: put another way, the question must get the same answer."""

from dataclasses import replace

from ...schemas.identity import fold
from ...schemas.json.pointer import leaves
from ...schemas.json.values import Json, same
from ...schemas.shape.outline import Outline
from ...schemas.target import Target
from .words import is_prose, words_of


def mirrored(target: Target) -> Target:
    """The target with its facts and options in reverse, since a guess follows their order."""
    facts = dict(reversed(target.facts.items()))
    return replace(target, facts=facts, choices=list(reversed(target.choices)))


def disagreement(outline: Outline, contract: Json, path: str, one: Json, other: Json) -> str | None:
    """The first path, at or below `path`, where two answers differ in more than their wording."""
    first, second = dict(leaves(one, path)), dict(leaves(other, path))
    for place in first | second:
        if place not in first or place not in second:
            return place
        if not _alike(first[place], second[place], outline.choices(place, contract)):
            return place
    return None


def _alike(one: Json, other: Json, choices: list[Json]) -> bool:
    if not (isinstance(one, str) and isinstance(other, str)) or one == other:
        return same(one, other, loose_numbers=True)
    if choices:  # nothing holds the second reply to the options' spelling
        return other not in choices and fold(one) == fold(other)
    if not (is_prose(one) and is_prose(other)):
        return False
    mine, theirs = set(words_of(one)), set(words_of(other))
    if any(not word.isalpha() for word in mine ^ theirs):
        return False
    return 2 * len(mine & theirs) >= max(len(mine), len(theirs))
