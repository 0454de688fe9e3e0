"""The `evidence` guard: a model's value needs support.

It is stated in the request, in the faulty value or in a rule's evidence, or it is an option that
one of those may mean. The contract's own prose counts only where there is no request, so that a
note inside the contract can never outvote the user.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cache, cached_property
from itertools import islice

from ...schemas.json.pointer import covered, get, leaves, members, parent
from ...schemas.json.values import Json, exactly, is_number, same
from ...schemas.text.claims import Claim, claim_of, in_unit_of, is_partly_stated
from ...schemas.text.locales import own_language
from ...schemas.text.passage import Passage
from ...schemas.text.placeholders import says_nothing
from .change import FEW_WORDS, NEAREST, Change, Written, key_of
from .options import MOST_OPTIONS, Choice


class Support:
    """`agreed` says that a second model must give the same values, so a text needs less support.

    `vouched` says that this or the model's log-probabilities speak for a choice among options.
    """

    def __init__(self, change: Change, *, agreed: bool = False, vouched: bool = False) -> None:
        self._change, self._agreed, self._vouched = change, agreed, vouched
        self._answered: dict[str, list[tuple[str, Json]]] = defaultdict(list)
        self._claim = cache(lambda text: claim_of(text, change.passage))

    def lacking(self) -> Iterator[str]:
        """The path of each new value that nothing supports. Each answer uses up its fact."""
        for written, path, value in self._change.leaves():
            if not self._holds(written, path, value):
                yield path
            self._answered[parent(path)].append((path, value))
            self._under_key[key_of(path)].update(self._facts(value))

    def is_requested(self, path: str, answer: Json) -> bool:
        """Whether the request speaks of this field, be it for the answer or against it."""
        change = self._change
        if change.outline.offered(path, change.before):  # names that depend on the contract
            return False
        values = [leaf for _, leaf in leaves([answer, get(change.before, path)])]
        values += change.options(path, answer)[:MOST_OPTIONS]
        claims = [claim for value in values if (claim := claim_of(value, change.passage))]
        return any(claim.found_in(text) for claim in claims for text in change.request)

    def stated(self, written: Written, path: str, value: Json) -> bool:
        change = self._change
        claim = claim_of(value, change.passage, sure=self._at_bound(path, value))
        if claim is None:
            return False  # an empty list or object claims that there are none
        if claim.kind == "number":
            claim = in_unit_of(claim, self._measure(path), change.locale)
        faulty, evidence = change.faulty(written), change.evidence(written)
        if any(claim.found_in(each) or self._respells(each, value) for each in faulty):
            return True
        if any(self._is(each, claim) for each in evidence):
            return True
        if isinstance(written.old, str) and claim.kind == "number":
            # "a dozen" is not to be answered with the price beside it.
            said = (m for each in faulty for m in each.of_kind("number"))
            if any(not m.weak or m.values != {1} for m in said):
                return False
        if isinstance(value, str) and self._is_filler(path, value) and not evidence:
            return False
        if self._to_spare(claim, path, value, [*evidence, *change.request]):
            return True
        around = change.texts_around(written.path)
        if change.request:  # only a name that the contract has elsewhere, such as a step's id
            names = (t for t in around if t.text.cased in change.item_names)
            around = [t for t in names if t.length == 1 and t.letters == claim.fact]
        return self._to_spare(claim, path, value, around)

    def _holds(self, written: Written, path: str, value: Json) -> bool:
        change = self._change
        if value is None or any(same(value, old) for _, old in leaves(written.old)):
            return True
        options = change.options(path, value)
        if len(options) == 1:
            return True
        if options or isinstance(value, bool) or change.was_offered(path, value):
            choice = Choice(change, written, path, options, vouched=self._vouched)
            if is_number(value):
                worded = not self._at_bound(path, value) and choice.is_a_word()
                return worded or self.stated(written, path, value)
            near = self._beside(path, value)
            if change.outline.offered(path, change.before):  # its source may lie in the same object
                near = [(at, each) for at, each in near if parent(at) == parent(path)]
            beside = [each for _, each in near]
            return choice.means(value, beside, self._used(path, value, self._fact(value)))
        if isinstance(value, str) and covered(change.composed, path):
            return self._invents_nothing(written, value)
        return self.stated(written, path, value) or self._is_anchored(written, path, value)

    def _is_anchored(self, written: Written, path: str, value: Json) -> bool:
        """With a second model's agreement, "Boston" supports "Boston, MA". A copy gains nothing."""
        change = self._change
        claim = self._claim(value) if self._agreed and isinstance(value, str) else None
        if not claim or claim.kind != "text" or self._used(path, value, claim.fact):
            return False
        texts = (*change.request, *change.faulty(written), *change.evidence(written))
        own = change.passage(value)
        anchored = any(is_partly_stated(own, text) for text in texts)
        return anchored and not self._is_filler(path, value)

    def _invents_nothing(self, written: Written, text: str) -> bool:
        """Composed text is the model's to word. The figures and the names in it are not."""
        change, own = self._change, self._change.passage(text)
        known = [*change.faulty(written), *change.evidence(written), *change.request]
        known += self._whole_contract
        figures = [m for m in own.mentions if re.search(r"\d", own.text.cased[m.start : m.end])]
        if any(m.values and not any(m.values & t.values(m.kind) for t in known) for m in figures):
            return False
        # German gives every noun a capital. In any language, so does the start of a sentence.
        words = re.findall(r"(?<=[^.!?:\s] )[^\W\d_]{2,}", text)
        names = [w for w in words if w[0].isupper() and own_language(change.locale) != "de"]
        return all(any(each.quotes(change.passage(name)) for each in known) for name in names)

    @cached_property
    def _whole_contract(self) -> list[Passage]:
        values = "\n".join(str(leaf) for _, leaf in leaves(self._change.before) if leaf)
        return [self._change.passage(values)]

    def _at_bound(self, path: str, value: Json) -> bool:
        return is_number(value) and any(exactly(value) in s for s in self._change.bounds(path))

    def _measure(self, path: str) -> str:
        """The words that may name the field's unit or currency."""
        about = str(self._change.schema(path).get("description", ""))[:200]
        named = re.findall(r"\b[Ii]n (?:US )?(\w+)", about)
        beside = islice(members(get(self._change.before, parent(path))), NEAREST)
        named += [v for k, v in beside if isinstance(v, str) and "currency" in str(k).lower()]
        return " ".join([key_of(path), *named])

    def _is_filler(self, path: str, text: str) -> bool:
        """Neither "my city" nor "the city is unknown" names a city."""
        own = self._change.passage(text)
        is_key = own.letters == self._change.passage(key_of(path)).letters
        return text == text.lower() and (is_key or says_nothing(own))

    def _is(self, passage: Passage, claim: Claim) -> bool:
        """Whether the passage is that value and no more."""
        return claim.fact in self._facts(passage.text.cased)

    def _fact(self, value: Json) -> Hashable:
        claim = self._claim(value) if isinstance(value, str) else None
        return claim and claim.fact

    def _facts(self, value: Json) -> set[Hashable]:
        """What a value uses up: 12, "twelve", "12 cm" and "Apollo 12" all take a 12."""
        if not isinstance(value, str):
            return {exactly(value)} if is_number(value) else set()
        own = self._change.passage(value)
        short = len(value) < 40 and (own.is_one_amount or len(value.split()) == 2)
        days = [fact[:1]] if isinstance(fact := self._fact(value), tuple) else []
        return {fact, *days, *(own.numbers if short else ())}

    @cached_property
    def _under_key(self) -> dict[str, Counter[Hashable]]:
        """For each key that was answered, the facts that its values use anywhere else."""
        found: dict[str, Counter[Hashable]] = defaultdict(Counter)
        wanted = {key_of(path) for _, path, _ in self._change.leaves()}
        for path, value in leaves(self._change.before):
            if (key := key_of(path)) in wanted and self._change.stays(path):
                found[key].update(self._facts(value))
        return found

    def _beside(self, path: str, answer: Json) -> list[tuple[str, Json]]:
        """The other fields of the same object, or items of the same list, with their paths."""
        change, holder = self._change, parent(path)
        notes = {at for at, text in change.notes(holder).items() if text != answer}
        own = islice(leaves(get(change.before, holder), holder), NEAREST)
        stay = [(at, value) for at, value in own if at not in notes and change.stays(at)]
        return stay + self._answered[holder][-NEAREST:]

    def _used(self, path: str, value: Json, fact: Hashable) -> int:
        """How many values beside `path`, or under the same key anywhere, have taken the fact."""
        key = key_of(path)
        beside = (each for at, each in self._beside(path, value) if key_of(at) != key)
        return self._under_key[key][fact] + sum(fact in self._facts(each) for each in beside)

    def _to_spare(self, claim: Claim, path: str, value: Json, texts: list[Passage]) -> bool:
        """Whether one text states the fact more often than other fields have used it."""
        if not (texts := [text for text in texts if claim.found_in(text)]):
            return False
        used, read = self._used(path, value, claim.fact), self._change.passage
        beside = [(at, v) for at, v in self._beside(path, value) if isinstance(v, str)]
        if claim.kind == "text" and any(
            parent(at) == parent(path) and claim.fact == self._fact(v) for at, v in beside
        ):  # a name that comes up again in another sentence is still the other field's
            texts = [read(part) for text in texts for part in text.sentences]
        # The 2 of another field's "World War 2" is taken, wherever that name stands.
        names = [read(v) for _, v in beside if claim.kind in ("number", "text")]
        names = [n for n in names if n.length <= FEW_WORDS and claim.found_in(n)]
        names = [n for n in names if not self._is(n, claim)]
        if claim.kind == "number":
            names = [read(_up_to(n.text.cased, claim.found_in(n)[0][1])) for n in names]
        else:
            names = [n for n in names if not any(w[0].islower() for w in n.text.cased.split())]
        for text in texts:
            apart = text.text.cased.istitle() or not any(text is read(v) for _, v in beside)
            taken = [span for name in names if apart for span in text.quotes(name)]
            found = claim.found_in(text)
            if taken:
                found = [span for span in found if not any(s <= span[0] < e for s, e in taken)]
            if len(dict(found)) > used:
                return True
        return False

    def _respells(self, faulty: Passage, value: Json) -> bool:
        """Only the faulty value is read loosely: 204 from "No204", 09:30 from 0930."""
        if is_number(value):
            codes = faulty.of_kind("code")
            return len(faulty.mentions) == len(codes) == 1 and codes[0].values == {exactly(value)}
        if not isinstance(value, str):
            return False
        own = self._change.passage(value)
        theirs, mine = (re.sub(r"\D", "", each.letters).lstrip("0") for each in (faulty, own))
        if not mine or mine != theirs or re.search(r"[^\W\d]", value):
            return False
        # Digits that read as something else are not the same value: 12.5, 3:30 PM, 03/04/2027.
        read = [m for m in faulty.mentions if m.kind != "code"]
        bare = faulty.text.cased.strip().isdigit() and not re.search(r"^-|[.,]", value)
        marks = [re.findall(r"\d[.,]", text) for text in (faulty.text.cased, value)]
        return bare or (not read and marks[1] in ([], marks[0]))


def _up_to(name: str, end: int) -> str:
    """Up to a number, or the word after a first one. A sentence may bend the rest of a name."""
    return name[:end] if " " in name[:end] else " ".join(name.split()[:2])
