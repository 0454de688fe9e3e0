"""The part of the `evidence` guard that judges a boolean or an option of an enum.

The right option may be a synonym or a translation of what the text says, and code cannot judge
that. So this check looks for the three mistakes that code can see: there is no text that could mean
any option, the text names a different option, or the option was copied from a neighbouring field.
"""

import re
from decimal import Decimal
from functools import cached_property

from ...schemas.json.pointer import parent
from ...schemas.json.values import Json
from ...schemas.text.claims import claim_of, says_nothing
from ...schemas.text.codes import (
    currency_words,
    is_currency,
    names_another,
    other_names,
    symbols_differ,
    units_after,
    units_named,
)
from ...schemas.text.passage import Passage
from ...schemas.text.words import HUMP, WORDS, fold, is_negated
from .change import ModelChange, Written, key_of

_OWN_NUMBER = re.compile(r"(?<![^\W_])[0-9]{1,19}(?:\.[0-9]{1,19})?")
MOST_OPTIONS = 200
"""How many of a field's options are looked for in a text."""
_CLAUSE_END = re.compile(rf"[.,;!?\n\u3001\u3002\uff0c]|\b(?:{'|'.join(WORDS['clause_ends'])})\b")
# Words for true and for false. They only catch an answer that is the opposite of the faulty value,
# such as true for "no". A word in neither list may mean either.
_YES_OR_NO = {True: set(map(fold, WORDS["yes"])), False: set(map(fold, WORDS["no"]))}


class OptionCheck:
    """Judges the option that a model chose for the field at `path`."""

    def __init__(
        self, change: ModelChange, written: Written, path: str, options: list[Json]
    ) -> None:
        self._change, self._written, self._path = change, written, path
        self._options, self._cross_checked = options[:MOST_OPTIONS], change.is_cross_checked
        self._faulty, self._evidence = change.faulty(written), change.evidence(written)
        self._key = change.passage(key_of(path))

    @cached_property
    def _background(self) -> list[Passage]:
        """The request or, if there is none, the contract's prose near the field."""
        return self._change.request or self._sentences()

    def _sentences(self, *, own_item: bool = False) -> list[Passage]:
        """Return the contract's prose near the field, without mere names and codes."""
        change, path = self._change, self._written.path
        around = change.texts_around(path, own_item=own_item)
        notes = map(change.passage, change.notes(parent(path)).values())
        return [*(text for text in around if text.is_prose), *notes]

    def was_given_in_words(self) -> bool:
        """Whether a word stood for a number ("medium" for 1 to 3), and no text gives a number."""
        worded = isinstance(self._written.old, str) and not all(map(says_nothing, self._faulty))
        return worded and not any(
            t.numbers for t in (*self._faulty, *self._evidence, *self._background)
        )

    def is_meant(self, option: Json, beside: list[Json], used: int) -> bool:
        """Whether the texts may mean this option.

        `beside` has the values of the neighbouring fields. `used` is how many other values equal
        this option, among those fields and in the same field of other list items.
        """
        faulty = self._faulty
        # A faulty value such as "N/A" supports only an option like `unknown`. The exception is a
        # value that negates the key: "not available" does support false for `available`.
        if not says_nothing(self._spaced(str(option))):
            key = [word for word in self._key.words if option is False and len(word) > 3]
            faulty = [t for t in faulty if not says_nothing(t) or any(w in t.letters for w in key)]
        faulty = [
            text for text in faulty if not _is_uninformative(text.text.folded.strip(), option)
        ]
        own = [*faulty, *self._evidence]
        if not (own or (self._background and (self._cross_checked or self._is_stated(option)))):
            return False
        if isinstance(option, bool):
            return not any(
                each.text.folded.strip(" .!") in _YES_OR_NO[not option] for each in faulty
            )
        if not isinstance(option, str):
            return True
        if not self._evidence and self._names_another(option, faulty, beside):
            return False
        if self._is_one_of_several(option, faulty, beside):
            return False
        if own or self._sentences(own_item=True):
            # This item has text of its own, so other items with the same option are no sign of
            # copying. Count only the fields next to this one.
            used = beside.count(option)
        return self._has_its_numbers(option, own or self._background) and not (
            used and self._is_a_copy(option, faulty, used)
        )

    def _is_stated(self, option: Json) -> bool:
        """Whether the request (or nearby prose) names the option, and never in a negated clause.

        For a boolean we look for the key instead: "no gift wrap" states false for `gift_wrap`.
        """
        words = self._spaced(HUMP.sub(" ", self._key.text.cased)).words
        words = [word for word in words if word not in WORDS["flag_words"]] or words
        stems = tuple(word[: max(4, len(word) - 3)] for word in words if len(word) > 3)
        wanted = stems if isinstance(option, bool) else str(option)
        negated = {each for text in self._background for each in text.once(_negations, wanted)}
        return negated == {option is False}

    def _spaced(self, code: str) -> Passage:
        """Read a code such as `in_progress` as separate words."""
        return self._change.passage(code.replace("_", " "))

    def _states(self, texts: list[Passage], option: Json) -> bool:
        claim = claim_of(option, self._change.passage)
        return claim is not None and any(map(claim.found_in, texts))

    def _names_another(self, option: str, faulty: list[Passage], beside: list[Json]) -> bool:
        """Whether the texts name a different option, which no other field accounts for."""
        if any(symbols_differ(each.text.cased, option) for each in faulty):
            return True
        if self._states(faulty or self._background, option):
            return False
        if any(names_another(p.text.cased[:80], option, p.languages) for p in faulty):
            return True
        codes = (p.text.cased for p in faulty if re.fullmatch("[A-Z0-9]{2,4}", p.text.cased))
        if any(code.endswith(option) for code in codes):  # XXL is not L
            return True
        options = [o for o in self._options if isinstance(o, str)]
        others = [self._change.passage(o) for o in options if o != option and o not in beside]
        if faulty:
            return any(o.letters and o.letters == each.letters for o in others for each in faulty)
        if any(_refers_to(text, option) for text in self._background):
            return False
        # All signs and names of currencies are known, so a currency that the text never names is
        # wrong. Any other kind of option might be meant by a synonym that we do not know.
        if options and all(map(is_currency, options)):
            return True
        return any(
            self._spells(text, other) or _refers_to(text, other.text.cased, surely=True)
            for other in others
            for text in self._background
        )

    def _is_one_of_several(self, option: str, faulty: list[Passage], beside: list[Json]) -> bool:
        """Whether the faulty value is a part of several options, and nothing says which is meant.

        For example, "build" could be `build-web` as well as `build-api`.
        """
        request, part = self._change.request, {word for text in faulty for word in text.words}
        own = set(self._spaced(option).words)
        if not part or not part < own or (request and self._cross_checked):
            return False
        others = (
            set(self._spaced(o).words) for o in self._options if o != option and isinstance(o, str)
        )
        rivals = [words for words in others if part < words]
        near = [self._spaced(each) for each in (self._path, *beside) if isinstance(each, str)]
        texts = (*self._evidence, *(request or (*near, *self._sentences(own_item=True))))
        said = {word for text in texts for word in text.words}
        return any(len(own & said - part) <= len(words & said - part) for words in rivals)

    def _spells(self, text: Passage, option: Passage) -> bool:
        """Whether the text has the option, and does not negate it.

        A short option counts only next to the key: "priority is low", but not "ink is low".
        """
        spans = [s for s in text.quotes(option)[:50] if not is_negated(_clause_before(text, s[0]))]
        if len(option.letters) > 4 or not spans:
            return bool(spans)
        keys = text.quotes(self._key)[:50]
        return any(0 < max(s - b, a - e) <= 4 for s, e in spans for a, b in keys)

    def _has_its_numbers(self, option: str, nearest: list[Passage]) -> bool:
        """Whether the texts have the option's numbers: "30 days" cannot mean `last_90_days`."""
        if not (own := set(map(Decimal, _OWN_NUMBER.findall(option)))):
            return True
        spaced = [self._spaced(each.text.cased) for each in nearest]
        numbers = [m for each in spaced for m in each.of_kind("number", "code") if not m.weak]
        return not numbers or own <= {value for m in numbers for value in m.values}

    def _is_a_copy(self, option: str, faulty: list[Passage], copies: int) -> bool:
        """Whether the option seems copied: `copies` other fields account for all its mentions."""
        name = self._change.passage(option)
        # A faulty value that starts with the same letters is support: "euros" for EUR.
        begins = any(word.startswith(name.letters[:2]) for each in faulty for word in each.words)
        own = self._evidence or begins or self._states(faulty, option)
        if own and not self._path.rpartition("/")[2].isdigit():
            return False
        return not any(
            len(text.quotes(name)) > copies for text in (*self._evidence, *self._background)
        )


def _is_uninformative(faulty: str, option: Json) -> bool:
    """Whether the faulty value is a bare number or boolean that cannot hint at this option.

    For example, 0 says nothing about which role is meant.
    """
    if not re.fullmatch(r"-?\d[\d.e+-]*|true|false", faulty):
        return False
    word = fold(str(option))
    if isinstance(option, bool):
        return not any(faulty in words for words in _YES_OR_NO.values())
    both_figures = all(re.search(r"\d", each) for each in (faulty, word))
    return not (both_figures or any({faulty, word} <= words for words in _YES_OR_NO.values()))


def _negations(text: Passage, wanted: str | tuple[str, ...]) -> set[bool]:
    """Find the clauses that mention something, and return whether they are negated.

    The result is {True}, {False}, both or empty. `wanted` is an option, or a tuple of word stems.
    """
    clauses = text.once(_clauses, None)
    if isinstance(wanted, tuple):
        found = [c for c in clauses if any(word.startswith(wanted) for word in c.words)]
    else:
        claim, spaced = claim_of(wanted, text.read), text.read(wanted.replace("_", " "))
        assert claim is not None
        found = [c for c in clauses if claim.found_in(c) or _has_words(c, spaced)]
        found = found or [clause for clause in clauses if _refers_to(clause, wanted)]
    return {is_negated(clause.text.folded) for clause in found}


def _clauses(text: Passage, _: None) -> list[Passage]:
    return list(map(text.read, dict.fromkeys(_CLAUSE_END.split(text.text.cased))))


def _refers_to(text: Passage, code: str, *, surely: bool = False) -> bool:
    """Whether the text names the currency, unit, country or language that has this code.

    With `surely`, a unit is ignored if the text also has a number whose unit is unknown.
    """
    if is_currency(code):
        return bool(currency_words(code, text.languages).search(text.text.folded))
    if unit := units_named(code, ("en", *text.languages)):
        given = text.once(_units_in, None)
        if any(unit & each for each in given) and (all(given) or not surely):
            return True
    return any(text.quotes(text.read(name)) for name in other_names(code, text.languages))


def _has_words(clause: Passage, option: Passage) -> bool:
    """Whether a clause spells out an option with a number: "last seven days" for LAST_7_DAYS."""
    words = {word for word in option.words if not word.isdigit()}
    figures = option.numbers.keys()
    return bool(words and figures) and words <= {*clause.words} and figures <= clause.numbers.keys()


def _units_in(text: Passage, _: None) -> set[frozenset[str]]:
    return {units_after(text.text.folded, m.end, text.languages) for m in text.of_kind("number")}


def _clause_before(text: Passage, at: int) -> str:
    """Return the last few words before position `at`, as far as they are in the same clause."""
    return _CLAUSE_END.split(text.text.folded[max(at - 16, 0) : at])[-1]
