"""The `evidence` guard: a model's value needs support.

It is stated in the faulty value, in a rule's evidence, in the request or in the contract's own
prose, or it is an option that one of those means.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from ...schemas.json.pointer import covered, leaves, parent
from ...schemas.json.values import Json, exactly, is_number, same
from ...schemas.written.mentions.languages import own_language
from .bounds import bounds
from .change import Change, Written, key_of
from .claims import Claim, claim_of
from .passage import Passage
from .placeholders import says_nothing
from .sources import Sources

_OWN_NUMBER = re.compile(r"(?<![^\W_])[0-9]{1,19}(?:\.[0-9]{1,19})?")
_OPTIONS = 200
_NAME = 4
"""In words: the longest text that may be a name."""


def unsupported(change: Change) -> Iterator[str]:
    """The path of each new value that nothing supports."""
    support = Support(change)
    for written, path, value in change.leaves():
        if isinstance(value, str) and covered(change.composed, path) and not support.options(path):
            supported = support.invents_nothing(written, value)
        else:
            supported = support.holds(written, path, value)
        support.note(path, value)
        if not supported:
            yield path


class Support:
    def __init__(self, change: Change) -> None:
        self._change, self._sources = change, Sources(change)
        self._answered: dict[str, dict[str, Json]] = defaultdict(dict)

    def note(self, path: str, value: Json) -> None:
        """One answer is a sibling to the next."""
        self._answered[parent(path)][path] = self._answered[key_of(path)][path] = value

    def options(self, path: str) -> list[Json]:
        return self._change.outline.choices(path, self._change.before)

    def holds(self, written: Written, path: str, value: Json) -> bool:
        if value is None or any(same(value, old) for _, old in leaves(written.old)):
            return True
        if isinstance(value, bool) or (options := self.options(path)):
            return (not isinstance(value, bool) and len(options) == 1) or self._meant(
                written, path, value
            )
        if isinstance(value, str) and self._only_says_unknown(written, value):
            return False
        return self.stated(written, path, value)

    def stated(self, written: Written, path: str, value: Json) -> bool:
        limits = bounds(self._change.outline.at(path, self._change.before))
        at_bound = is_number(value) and exactly(value) in (*limits.least, *limits.most)
        claim = claim_of(value, self._change.passage, sure=at_bound)
        if claim is None:
            return False  # an empty list or object claims that there are none
        faulty = self._sources.faulty(written)
        if any(claim.found_in(each) or self._respells(each, value) for each in faulty):
            return True
        evidence = self._sources.evidence(written)
        if any(self._is(each, claim) for each in evidence):
            return True
        # "a dozen" is not to be answered with the price beside it.
        if isinstance(written.old, str) and claim.kind != "text":
            said = [m for each in faulty for m in each.of_kind(claim.kind)]
            if claim.kind == "number" and any(not m.weak or m.values != {1} for m in said):
                return False
        prose = self._sources.prose(written)
        texts = [*evidence, *self._sources.request, *prose]
        return self._to_spare(claim, texts, self._siblings(path, value))

    def invents_nothing(self, written: Written, text: str) -> bool:
        """Composed text is the model's to word. The figures and the names in it are not."""
        sources, read = self._sources, self._change.passage
        known = [*sources.faulty(written), *sources.evidence(written), *sources.request]
        known += [read(str(leaf)) for _, leaf in leaves(self._change.before) if leaf]
        own = read(text)
        figures = [m for m in own.mentions if re.search(r"\d", own.text.cased[m.start : m.end])]
        if not all(
            any(m.values & each.values(m.kind) for each in known) for m in figures if m.values
        ):
            return False
        # German gives every noun a capital.
        capitals = [] if own_language(self._change.locale) == "de" else _capitalized(text)
        return all(any(each.quotes(read(name)) for each in known) for name in capitals)

    def _only_says_unknown(self, written: Written, text: str) -> bool:
        """That "the dates are unknown" names no city. A name has its capitals, or quotes."""
        own, sources = self._change.passage(text), self._sources
        if not says_nothing(own) or re.search(r"[\d@/]", text):
            return False
        if any(p.quotes(own) for p in (*sources.faulty(written), *sources.evidence(written))):
            return False
        named = rf"[\"'\u2018\u201c\u201e«「] ?{re.escape(own.text.cased)}"
        named += rf"|[^.!?] {re.escape(own.text.cased)}" if text != text.lower() else ""
        texts = (*sources.request, *sources.prose(written))
        return not any(re.search(named, each.text.cased) for each in texts)

    def _siblings(self, path: str, answer: Json, *, neighbours: bool = True) -> list[Json]:
        answered = self._answered[parent(path)] | (
            self._answered[key_of(path)] if neighbours else {}
        )
        return [*self._sources.siblings(path, answer, neighbours=neighbours), *answered.values()]

    def _is(self, passage: Passage, claim: Claim) -> bool:
        """Whether the passage is that value and no more."""
        if claim.kind == "text":
            return passage.letters == claim.fact
        if passage.length > _NAME + 2 or not claim.found_in(passage):
            return False
        own = claim_of(passage.text.cased, self._change.passage)
        return passage.is_one_amount or (own is not None and own.fact == claim.fact)

    def _to_spare(self, claim: Claim, texts: list[Passage], siblings: list[Json]) -> bool:
        """Whether one text states the fact more often than siblings have used it."""
        read = self._change.passage
        named = [read(value) for value in siblings if isinstance(value, str)]
        used = sum(self._is(each, claim) for each in named)
        used += sum(is_number(value) and exactly(value) == claim.fact for value in siblings)
        # The 2 of a sibling's "World War 2" is taken, wherever that name stands.
        holders = [n for n in named if claim.kind in ("number", "text") and n.length <= _NAME]
        holders = [n for n in holders if claim.found_in(n) and not self._is(n, claim)]
        quoted = {n for n in holders if any(t.letters != n.letters and t.quotes(n) for t in texts)}
        taken = [n for n in holders if (n in quoted and claim.kind == "number") or _is_title(n)]
        for text in texts:
            spans = [span for name in taken for span in text.quotes(name)]
            free = {a for a, _ in claim.found_in(text) if not any(s <= a < e for s, e in spans)}
            if len(free) > used:
                return True
        return False

    def _respells(self, faulty: Passage, value: Json) -> bool:
        """Only the faulty value is read loosely: 204 from "No204"."""
        if is_number(value):
            codes = faulty.of_kind("code")
            return len(faulty.mentions) == len(codes) == 1 and codes[0].values == {exactly(value)}
        if not isinstance(value, str):
            return False
        digits = "".join(re.findall(r"\d", faulty.letters))
        return value == digits and not faulty.of_kind("number", "date", "time")

    def _meant(self, written: Written, path: str, option: Json) -> bool:
        """An option may be a synonym, which code cannot judge. But something must mean it."""
        sources = self._sources
        faulty, evidence = sources.faulty(written), sources.evidence(written)
        # "N/A" means no option, unless that says as little.
        if option is not False and not says_nothing(self._change.passage(_spaced(option))):
            faulty = [each for each in faulty if not says_nothing(each)]
        wider = [*sources.request, *sources.sentences(written)]
        nearest = [*faulty, *evidence] or wider
        if is_number(option):
            if self.stated(written, path, option):
                return True
            worded = isinstance(written.old, str) and bool(faulty)
            return worded and not any(p.of_kind("number") for p in (*nearest, *wider))
        if not nearest or not isinstance(option, str):
            return bool(nearest)
        if not evidence and self._names_another(path, option, faulty, wider):
            return False
        # 30 is no synonym for 90.
        if own := set(map(Decimal, _OWN_NUMBER.findall(option))):
            spaced = [self._change.passage(_spaced(p.text.cased)) for p in nearest]
            numbers = [m for p in spaced for m in p.of_kind("number", "code") if not m.weak]
            if numbers and not own <= {value for m in numbers for value in m.values}:
                return False
        # With nothing of its own to go by, an option that a sibling has is likely a copy.
        alone = not (faulty or evidence or sources.sentences(written, own_item=True))
        copies = sum(
            same(option, value) for value in self._siblings(path, option, neighbours=alone)
        )
        if not copies or (
            not alone
            and not path.rpartition("/")[2].isdigit()
            and (evidence or self._names(faulty, option))
        ):
            return True
        name = self._change.passage(option)
        return any(len(text.quotes(name)) > copies for text in (*evidence, *wider))

    def _names_another(
        self, path: str, option: str, faulty: list[Passage], wider: list[Passage]
    ) -> bool:
        """Whether the facts spell out an option that no sibling has, and not this one."""
        read = self._change.passage
        if any(text.quotes(read(option)) for text in faulty or wider):
            return False
        used = self._siblings(path, option)
        free = (o for o in self.options(path)[:_OPTIONS] if isinstance(o, str) and o not in used)
        others = [read(other) for other in free if other != option]
        if faulty:
            return any(o.letters and o.letters == each.letters for o in others for each in faulty)
        return any(text.quotes(o) for o in others if len(o.letters) > 4 for text in wider)

    def _names(self, faulty: list[Passage], option: str) -> bool:
        """Whether the faulty value begins as the option does, as "euros" and EUR do."""
        start = self._change.passage(option).letters[:2]
        return any(word.startswith(start) for each in faulty for word in each.words)


def _spaced(code: Json) -> str:
    return str(code).replace("_", " ")


def _is_title(passage: Passage) -> bool:
    words = re.findall(r"[^\W\d_]+", passage.text.cased)
    return len(words) > 1 and all(word[0].isupper() for word in words)


def _capitalized(text: str) -> list[str]:
    """The words with a capital that do not begin a sentence."""
    return [word for word in re.findall(r"(?<=[^.!?:\s] )[^\W\d_]{2,}", text) if word[0].isupper()]
