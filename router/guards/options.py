"""Whether something means the option that a model chose.

An option may be a synonym or a translation, which code cannot judge. It can tell where nothing
could mean any option, where the facts name another, and where a sibling's was copied.
"""

import re
from decimal import Decimal

from ...schemas.json.values import Json, same
from ...schemas.written.mentions.languages import fold, languages_of
from ...schemas.written.mentions.names import (
    currency_words,
    is_currency,
    names_another,
    other_names,
)
from ...schemas.written.mentions.units import units_after, units_named
from .change import Change, Written, key_of
from .claims import claim_of
from .passage import Passage
from .placeholders import says_nothing
from .sources import Sources

_OWN_NUMBER = re.compile(r"(?<![^\W_])[0-9]{1,19}(?:\.[0-9]{1,19})?")
_MOST_OPTIONS = 200
# Only to catch the opposite. A word that is in neither list may mean either.
_YES = "true 1 yes ja oui sí sim tak evet да так כן نعم हाँ はい 是 네 예"
_NO = "false 0 no nein non não nee nej nie hayır нет ні לא لا नहीं いいえ 否 아니요"  # noqa: RUF001
_SAID = {True: fold(_YES).split(), False: fold(_NO).split()}


class Choice:
    def __init__(self, change: Change, sources: Sources, written: Written, path: str) -> None:
        self._change, self._sources, self._written, self._path = change, sources, written, path
        self._faulty, self._evidence = sources.faulty(written), sources.evidence(written)
        self._wider = [*sources.request, *sources.sentences(written)]

    def is_a_word(self) -> bool:
        """Whether a word stood here and nothing has a figure, as with "medium" for 2 of 1 to 3."""
        worded = isinstance(self._written.old, str) and not all(map(says_nothing, self._faulty))
        texts = (*self._faulty, *self._evidence, *self._wider)
        return worded and not any(text.of_kind("number") for text in texts)

    def means(self, option: Json) -> bool:
        faulty = self._faulty
        # "N/A" means no option, unless that says as little. "Not available" answers `available`.
        if not says_nothing(self._spaced(str(option))):
            key = self._change.passage(key_of(self._path)).words if option is False else []
            faulty = [
                each
                for each in faulty
                if not says_nothing(each) or any(w in each.letters for w in key if len(w) > 3)
            ]
        nearest = [*faulty, *self._evidence] or self._wider
        if isinstance(option, bool):
            opposite = any(each.text.folded.strip(" .!") in _SAID[not option] for each in faulty)
            return bool(nearest) and not opposite
        if not nearest or not isinstance(option, str):
            return bool(nearest)
        if not self._evidence and self._names_another(option, faulty):
            return False
        return self._has_its_numbers(option, nearest) and not self._is_a_copy(option, faulty)

    def _spaced(self, code: str) -> Passage:
        return self._change.passage(code.replace("_", " "))

    def _states(self, texts: list[Passage], option: str) -> bool:
        claim = claim_of(option, self._change.passage)
        return claim is not None and any(map(claim.found_in, texts))

    def _names_another(self, option: str, faulty: list[Passage]) -> bool:
        """Whether the facts spell out an option that no sibling has, and not this one."""
        if self._states(faulty or self._wider, option):
            return False
        if any(names_another(p.text.cased[:80], option, languages_of(p.text)) for p in faulty):
            return True
        codes = (p.text.cased for p in faulty if re.fullmatch("[A-Z0-9]{2,4}", p.text.cased))
        if any(code.endswith(option) for code in codes):  # XXL is not L
            return True
        used = [option, *self._sources.siblings(self._path, option)]
        options = self._change.outline.choices(self._path, self._change.before)[:_MOST_OPTIONS]
        others = [self._change.passage(o) for o in options if isinstance(o, str) and o not in used]
        if faulty:
            return any(o.letters and o.letters == each.letters for o in others for each in faulty)
        if any(self._names(text, option) for text in self._wider):
            return False
        # A currency goes by its sign or its name. Any other option may be meant in other words.
        if options and all(isinstance(o, str) and is_currency(o) for o in options):
            return True
        return any(
            self._spells(text, other) or self._names(text, other.text.cased, surely=True)
            for other in others
            for text in self._wider
        )

    def _spells(self, text: Passage, option: Passage) -> bool:
        """A short word counts only beside the key: "priority is low", but not "ink is low"."""
        spans = text.quotes(option)
        if len(option.letters) > 4 or not spans:
            return bool(spans)
        keys = text.quotes(self._change.passage(key_of(self._path)))
        return any(0 < max(s - b, a - e) <= 4 for s, e in spans for a, b in keys)

    def _names(self, text: Passage, code: str, *, surely: bool = False) -> bool:
        """Whether the text speaks of the currency, unit, country or language that has this code.

        It does not `surely` where another amount has a unit that code cannot read.
        """
        folded, languages = text.text.folded, languages_of(text.text)
        if is_currency(code):
            return bool(currency_words(code, languages).search(folded))
        if unit := units_named(code, ("en", *languages)):
            given = [units_after(folded, m.end, languages) for m in text.of_kind("number")]
            if any(unit & each for each in given) and (all(given) or not surely):
                return True
        return any(text.quotes(self._change.passage(n)) for n in other_names(code, languages))

    def _has_its_numbers(self, option: str, nearest: list[Passage]) -> bool:
        """30 is no synonym for 90."""
        if not (own := set(map(Decimal, _OWN_NUMBER.findall(option)))):
            return True
        spaced = [self._spaced(each.text.cased) for each in nearest]
        numbers = [m for each in spaced for m in each.of_kind("number", "code") if not m.weak]
        return not numbers or own <= {value for m in numbers for value in m.values}

    def _is_a_copy(self, option: str, faulty: list[Passage]) -> bool:
        """With nothing of its own to go by, an option that a sibling has is likely a copy."""
        sources, name = self._sources, self._change.passage(option)
        alone = not (faulty or self._evidence or sources.sentences(self._written, own_item=True))
        siblings = sources.siblings(self._path, option, neighbours=alone)
        if not (copies := sum(same(option, value) for value in siblings)):
            return False
        # "euros" begins as EUR does.
        begins = any(word.startswith(name.letters[:2]) for each in faulty for word in each.words)
        own = self._evidence or begins or self._states(faulty, option)
        if own and not self._path.rpartition("/")[2].isdigit():
            return False
        return not any(len(text.quotes(name)) > copies for text in (*self._evidence, *self._wider))
