"""The `evidence` guard: something must support each value that a model writes.

A value is supported if the request, the faulty value or a rule's evidence states it. An enum's
option may also be a synonym of what they say, which `options.py` judges. The contract's own prose
counts only if there is no request, so that a note inside the contract cannot overrule the user.

Each mention can support only one value. In "50 bolts and some nuts", the bolts use up the 50, so it
does not also support 50 nuts. Much of this file is the counting for that rule.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cache, cached_property
from itertools import islice

from ...schemas.json.pointer import covered, get, label, leaves, members, parent
from ...schemas.json.values import Json, exactly, is_number, same
from ...schemas.text.claims import ValueClaim, claim_of, in_unit_of, is_partly_stated, says_nothing
from ...schemas.text.locales import own_language
from ...schemas.text.passage import Passage
from .change import FEW_WORDS, NEAREST, Doubt, ModelChange, Written, key_of
from .options import OptionCheck


def unsupported(change: ModelChange) -> Iterator[Doubt]:
    """Doubt each new value that nothing supports."""
    if "evidence" in change.ctx.guards:
        for path in Support(change).lacking():
            yield Doubt.of("evidence", path, f"the facts do not state the answer for {label(path)}")


class Support:
    """Finds support for one answer's values. Each mention in a text supports only one value."""

    def __init__(self, change: ModelChange) -> None:
        self._change = change
        self._answered: dict[str, list[tuple[str, Json]]] = defaultdict(list)
        self._claim = cache(lambda text: claim_of(text, change.passage))

    def lacking(self) -> Iterator[str]:
        """Yield the path of each new value that has no support."""
        for written, path, value in self._change.leaves():
            if not self._is_supported(written, path, value):
                yield path
            self._answered[parent(path)].append((path, value))
            self._under_key[key_of(path)].update(self._facts(value))

    def stated(self, written: Written, path: str, value: Json) -> bool:
        """Whether some text states the value itself, and no other field has used that mention."""
        change = self._change
        claim = claim_of(value, change.passage, sure=self._at_bound(path, value))
        if claim is None:
            return False  # no text can state an empty list or object
        if claim.kind == "number":
            claim = in_unit_of(claim, self._unit_words(path), change.locale)
        faulty, evidence = change.faulty(written), change.evidence(written)
        if any(claim.found_in(each) or self._has_same_digits(each, value) for each in faulty):
            return True
        if any(self._is_exactly(each, claim) for each in evidence):
            return True
        if isinstance(written.old, str) and claim.kind == "number":
            # If the faulty value states a number ("a dozen"), the answer must be that number.
            said = (m for each in faulty for m in each.of_kind("number"))
            if any(not m.weak or m.values != {1} for m in said):
                return False
        if isinstance(value, str) and self._is_filler(path, value) and not evidence:
            return False
        if self._has_unused_mention(claim, path, value, [*evidence, *change.request]):
            return True
        around = change.texts_around(written.path)
        # If there is a request, the only support taken from the contract is the name of one of its
        # items, such as a step's id.
        if change.request:
            names = (t for t in around if t.text.cased in change.item_names)
            around = [t for t in names if t.length == 1 and t.letters == claim.fact]
        return self._has_unused_mention(claim, path, value, around)

    def _is_supported(self, written: Written, path: str, value: Json) -> bool:
        change = self._change
        if value is None or any(same(value, old) for _, old in leaves(written.old)):
            return True
        options = change.options(path, value)
        if len(options) == 1:
            return True
        if options or isinstance(value, bool) or change.was_offered(path, value):
            check = OptionCheck(change, written, path, options)
            if is_number(value):
                worded = not self._at_bound(path, value) and check.was_given_in_words()
                return worded or self.stated(written, path, value)
            near = self._beside(path, value)
            # With `choices`, an option may be the name of something nested in this same object.
            # That name defines the option and does not use it, so compare only direct siblings.
            if change.schema_index.offered(path, change.before):
                near = [(at, each) for at, each in near if parent(at) == parent(path)]
            beside = [each for _, each in near]
            return check.is_meant(value, beside, self._times_used(path, value, self._fact(value)))
        if isinstance(value, str) and covered(change.composed, path):
            return self._invents_nothing(written, value)
        return self.stated(written, path, value) or self._is_completion(written, path, value)

    def _is_completion(self, written: Written, path: str, value: Json) -> bool:
        """Whether the value completes a stated text, as "Boston, MA" completes "Boston".

        This counts as support only if a second model must also agree, and no other field has the
        same value.
        """
        change = self._change
        claim = self._claim(value) if change.needs_agreement and isinstance(value, str) else None
        if not claim or claim.kind != "text" or self._times_used(path, value, claim.fact):
            return False
        texts = (*change.request, *change.faulty(written), *change.evidence(written))
        own = change.passage(value)
        found = any(is_partly_stated(own, text) for text in texts)
        return found and not self._is_filler(path, value)

    def _invents_nothing(self, written: Written, text: str) -> bool:
        """Whether each number and name in a `composed` text occurs in some source.

        The sources are the request, the contract and the evidence.
        """
        change, own = self._change, self._change.passage(text)
        known = [*change.faulty(written), *change.evidence(written), *change.request]
        known += self._whole_contract
        figures = [m for m in own.mentions if re.search(r"\d", own.text.cased[m.start : m.end])]
        if any(m.values and not any(m.values & t.values(m.kind) for t in known) for m in figures):
            return False
        # A capital marks a name, except at the start of a sentence, and except in German.
        words = re.findall(r"(?<=[^.!?:\s] )[^\W\d_]{2,}", text)
        names = [w for w in words if w[0].isupper() and own_language(change.locale) != "de"]
        return all(any(each.quotes(change.passage(name)) for each in known) for name in names)

    @cached_property
    def _whole_contract(self) -> list[Passage]:
        values = "\n".join(str(leaf) for _, leaf in leaves(self._change.before) if leaf)
        return [self._change.passage(values)]

    def _at_bound(self, path: str, value: Json) -> bool:
        return is_number(value) and any(exactly(value) in s for s in self._change.bounds(path))

    def _unit_words(self, path: str) -> str:
        """Collect the words that may name the field's unit: its key, description and currency."""
        about = str(self._change.schema(path).get("description", ""))[:200]
        named = re.findall(r"\b[Ii]n (?:US )?(\w+)", about)
        beside = islice(members(get(self._change.before, parent(path))), NEAREST)
        named += [v for k, v in beside if isinstance(v, str) and "currency" in str(k).lower()]
        return " ".join([key_of(path), *named])

    def _is_filler(self, path: str, text: str) -> bool:
        """Whether the text only repeats the key ("city") or says that it is "unknown"."""
        own = self._change.passage(text)
        is_key = own.letters == self._change.passage(key_of(path)).letters
        return text == text.lower() and (is_key or says_nothing(own))

    def _is_exactly(self, passage: Passage, claim: ValueClaim) -> bool:
        """Whether the passage consists of the claimed value and little else."""
        return claim.fact in self._facts(passage.text.cased)

    def _fact(self, value: Json) -> Hashable:
        claim = self._claim(value) if isinstance(value, str) else None
        return claim and claim.fact

    def _facts(self, value: Json) -> set[Hashable]:
        """The facts that a value states, normalized: 12, "twelve" and "12 cm" all give 12."""
        if not isinstance(value, str):
            return {exactly(value)} if is_number(value) else set()
        own = self._change.passage(value)
        short = len(value) < 40 and (own.is_one_amount or len(value.split()) == 2)
        days = [fact[:1]] if isinstance(fact := self._fact(value), tuple) else []
        return {fact, *days, *(own.numbers if short else ())}

    @cached_property
    def _under_key(self) -> dict[str, Counter[Hashable]]:
        """For each key in the answer, count the facts that unchanged values with that key state."""
        found: dict[str, Counter[Hashable]] = defaultdict(Counter)
        wanted = {key_of(path) for _, path, _ in self._change.leaves()}
        for path, value in leaves(self._change.before):
            if (key := key_of(path)) in wanted and self._change.is_unchanged(path):
                found[key].update(self._facts(value))
        return found

    def _beside(self, path: str, answer: Json) -> list[tuple[str, Json]]:
        """Return the path and value of each other field in the same object, or item in the list."""
        change, holder = self._change, parent(path)
        notes = {at for at, text in change.notes(holder).items() if text != answer}
        own = islice(leaves(get(change.before, holder), holder), NEAREST)
        stay = [(at, value) for at, value in own if at not in notes and change.is_unchanged(at)]
        return stay + self._answered[holder][-NEAREST:]

    def _times_used(self, path: str, value: Json, fact: Hashable) -> int:
        """Count the other values that already rely on `fact`.

        We look at the sibling fields of `path`, and at fields of the same name in other objects.
        """
        key = key_of(path)
        beside = (each for at, each in self._beside(path, value) if key_of(at) != key)
        return self._under_key[key][fact] + sum(fact in self._facts(each) for each in beside)

    def _has_unused_mention(
        self, claim: ValueClaim, path: str, value: Json, texts: list[Passage]
    ) -> bool:
        """Whether a text mentions the value more times than other fields already hold it."""
        if not (texts := [text for text in texts if claim.found_in(text)]):
            return False
        used, read = self._times_used(path, value, claim.fact), self._change.passage
        beside = [(at, v) for at, v in self._beside(path, value) if isinstance(v, str)]
        if claim.kind == "text" and any(
            parent(at) == parent(path) and claim.fact == self._fact(v) for at, v in beside
        ):
            # A sibling field has the same value. A later sentence that repeats the value probably
            # refers to that sibling again, so count the mentions sentence by sentence.
            texts = [read(part) for text in texts for part in text.sentences]
        # If another field holds "World War 2", a 2 inside that phrase does not support the value 2.
        names = [read(v) for _, v in beside if claim.kind in ("number", "text")]
        names = [n for n in names if n.length <= FEW_WORDS and claim.found_in(n)]
        names = [n for n in names if not self._is_exactly(n, claim)]
        if claim.kind == "number":
            names = [read(_name_up_to_number(n.text.cased, claim.found_in(n)[0][1])) for n in names]
        else:
            names = [n for n in names if not any(w[0].islower() for w in n.text.cased.split())]
        for text in texts:
            # If the text is itself a neighbouring field's value, do not exclude that value from it,
            # or no mention would be left. A name in title case is still excluded.
            apart = text.text.cased.istitle() or not any(text is read(v) for _, v in beside)
            taken = [span for name in names if apart for span in text.quotes(name)]
            found = claim.found_in(text)
            if taken:
                found = [span for span in found if not any(s <= span[0] < e for s, e in taken)]
            if len(dict(found)) > used:
                return True
        return False

    def _has_same_digits(self, faulty: Passage, value: Json) -> bool:
        """Whether the value is the faulty value's digits in another format.

        Examples are 204 for "No204" and "09:30" for "0930". No other text is read this loosely.
        """
        if is_number(value):
            codes = faulty.of_kind("code")
            return len(faulty.mentions) == len(codes) == 1 and codes[0].values == {exactly(value)}
        if not isinstance(value, str):
            return False
        own = self._change.passage(value)
        theirs, mine = (re.sub(r"\D", "", each.letters).lstrip("0") for each in (faulty, own))
        if not mine or mine != theirs or re.search(r"[^\W\d]", value):
            return False
        # Digits that already have a meaning (12.5, 3:30 PM, 03/04/2027) must not be regrouped.
        read = [m for m in faulty.mentions if m.kind != "code"]
        bare = faulty.text.cased.strip().isdigit() and not re.search(r"^-|[.,]", value)
        marks = [re.findall(r"\d[.,]", text) for text in (faulty.text.cased, value)]
        return bare or (not read and marks[1] in ([], marks[0]))


def _name_up_to_number(name: str, end: int) -> str:
    """Cut a name after its number ("Route 66 diners" to "Route 66"), as later words may inflect.

    `end` is where the number ends. If the number is the first word, the second word is kept too.
    """
    return name[:end] if " " in name[:end] else " ".join(name.split()[:2])
