"""Whether something was said that a default may contradict.

We read the request, the text that framing dropped, and the contract's own prose near the field.
Code cannot tell what a sentence means, so any mention of another value counts, whatever it is
about. A false alarm only leaves the field to the next tier.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import islice

from ....schemas.json.pointer import child, covers, get, leaves, lineage, members, parent, split
from ....schemas.json.values import Json, dumps, is_number, same
from ....schemas.text.claims import claim_of
from ....schemas.text.codes import codes_for, names_of_kind, units_after, units_differ, units_named
from ....schemas.text.passage import Passage, passage_cache
from ....schemas.text.words import WORDS, Mention, Span, is_negated, name_words
from ..framing import dropped_text
from .fix import FixContext

# More text than this is not read, and so it blocks every default.
_MAX_CHARACTERS, _MAX_NUMBERS, _MAX_TEXTS = 100_000, 1000, 1000
_MAX_FIGURES = 200  # how many of the contract's figures may explain one in a text

_CLAUSE = re.compile(r"[^.,;!?\n\u3001\u3002]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ications?|ations?|ing|est|ie[ds]|e[drs]|ly|[sey])\Z")
_CURRENCY_SIGN = re.compile(r"[A-Z]{0,3}+[$\u00a2-\u00a5\u0e3f\u20a0-\u20c0]")
_ZONE_NAME = re.compile(r"UTC|GMT|(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific)/[\w/]+")
_ANY_ZONE = re.compile(
    rf"\b(?:(?:UTC|GMT) ?[-+]\d|{_ZONE_NAME.pattern}|[A-Z]{{1,3}}T\b|[A-Z][a-z]++[ -](?i:time)\b)"
)
# Codes and names that are ordinary words too. They name a thing only right after a number.
_EVERYDAY = {*WORDS["ordinary_words"]["in_prose"], *WORDS["ordinary_words"]["anywhere"]}


@dataclass(frozen=True, slots=True)
class _Field:
    """What a text might call a field that has a default, and its other values."""

    default: Json
    words: frozenset[str]
    """Stems of the key, each of which points to this field and to no other."""
    key: str
    others: tuple[str, ...]
    things: frozenset[tuple[str, str]]
    """The kind and the code of each currency, country or language that the default may be."""


class Statements:
    def __init__(self, site: FixContext) -> None:
        self._site = site
        locale = site.contract_type.locale(site.case.input.context)
        self._read = passage_cache(locale)
        # A long list asks the same questions for each of its items.
        self._said_against = cache(lambda f: any(self._against(t, f) for t in self._said))
        self._prose = cache(self._prose_in)
        self._names_another = cache(lambda text, field: _names_another(self._read(text), field))
        self._unexplained = cache(self._unexplained_figures)
        self._unread = _is_too_long(self._said)

    def may_contradict(self, path: str, default: Json) -> bool:
        prose = [self._prose(holder) for holder in lineage(parent(path))]
        if self._unread or None in prose:
            return True
        near = [text for texts in prose for text in texts or ()]
        if not (near or self._said):
            return False
        # A default that is an object or a list is a field itself, and so is each value in it.
        values = {path: default, **dict(leaves(default, path))}
        return any(
            self._said_against(field) or any(self._names_another(text, field) for text in near)
            for field in (self._field(*each) for each in values.items())
        )

    @cached_property
    def _said(self) -> list[str]:
        case, outline = self._site.case, self._site.contract_type.outline
        texts = list(_texts(case.input.context.get("request")))
        for repair in case.repairs:
            if case.input.raw and repair.by == "framing":
                texts += dropped_text(case.input.raw.decode(), outline, yaml="yaml" in repair.notes)
        return [text for text in dict.fromkeys(texts) if text.strip()]

    def _field(self, path: str, default: Json) -> _Field:
        contract_type, contract = self._site.contract_type, self._site.contract
        key, outline = split(path)[-1], contract_type.outline
        place = outline.place(child(path, 0) if isinstance(default, list) else path, contract)
        others = [option for option in place.options if option != default]
        for pattern, aliases in contract_type.policy.aliases.items():
            if covers(pattern, path):
                others += [alias for alias, value in aliases.items() if not same(value, default)]
        # In the type `order`, "my order" does not speak of `order_status`.
        beside = {contract_type.name, *outline.names(parent(path), contract)} - {key}
        taken = {_stem(word) for name in beside for word in name_words(name)}
        words = {_stem(word) for word in name_words(key) if len(word) > 3} - taken
        things: list[tuple[str, str]] = []
        if isinstance(default, str):
            things += codes_for(default) + codes_for(default.partition("-")[0])
            # Codes in lower case are mostly words or units, unless the key says otherwise.
            things += codes_for(default.upper()) if re.search("(?i)currency|country", key) else []
        value = None if isinstance(default, dict | list) else default
        return _Field(value, frozenset(words), key, tuple(others), frozenset(things))

    def _prose_in(self, holder: str) -> list[str] | None:
        """An object's own texts, or None if they are too long to read.

        A single word is its key's value, and says nothing about another key.
        """
        value = get(self._site.contract, holder)
        values = value.values() if isinstance(value, dict) else ()
        texts = [v for v in values if isinstance(v, str) and not re.fullmatch("[A-Za-z_]*", v)]
        return None if _is_too_long(texts) else texts

    def _against(self, text: str, field: _Field) -> bool:
        passage = self._read(text)
        if _names_another(passage, field) or _has_another_like(passage, field):
            return True
        claim = claim_of(field.default, self._read, sure=True)
        own = set(claim.found_in(passage) if claim else ())
        own |= {span for span, agrees in _things(passage, field) if agrees}
        if _is_negated(passage, own):
            return True
        # "In the local currency", or any word about a flag, as we cannot read which way it goes.
        stems = _stems(passage)
        if not own and (field.words & stems or _spells(passage, field.key)):
            return True
        figures = self._unexplained(passage) if claim and claim.kind != "text" else []
        return any(
            claim and each.kind == claim.kind and (each.start, each.end) not in own
            for each in figures
        )

    def _unexplained_figures(self, passage: Passage) -> list[Mention]:
        """The numbers, dates and times left over once each value of the contract has taken one."""
        # "Un" may be an article, and a date's year is no quantity.
        dates = {date.start for date in passage.of_kind("date")}
        left = {
            m.start: m
            for m in passage.mentions
            if not (m.weak and (m.values == {1} or m.start in dates))
        }
        values = (v for _, v in leaves(self._site.contract) if not isinstance(v, dict | list))
        figures = Counter(v for v in values if is_number(v) or re.search(r"\d", str(v)[:200]))
        for value, count in islice(figures.items(), _MAX_FIGURES if left else 0):
            claim = claim_of(value, self._read)
            for span in (claim.found_in(passage) if claim else [])[:count]:
                for start in left.keys() & range(*span):
                    del left[start]
        return list(left.values())


def _is_too_long(texts: list[str]) -> bool:
    if len(texts) > _MAX_TEXTS or sum(map(len, texts)) > _MAX_CHARACTERS:
        return True
    return sum(len(re.findall(r"\d+", text)) for text in texts) > _MAX_NUMBERS


def _texts(request: Json) -> Iterator[str]:
    """The texts in a request, be it one text, a list of chat messages, or a filled form."""
    pending = [request]
    while pending:
        value = pending.pop()
        if isinstance(value, dict) and {"role", "content"} <= value.keys():
            pending.append(value["content"])
        elif isinstance(value, dict) and value.keys() == {"type", "text"}:
            pending.append(value["text"])
        elif isinstance(value, dict | list):
            for key, item in members(value):
                pending.append(item)
                if isinstance(key, str):
                    yield " ".join(name_words(key))
        elif isinstance(value, str) or is_number(value):
            yield value if isinstance(value, str) else dumps(value).decode()


def _names_another(passage: Passage, field: _Field) -> bool:
    """Whether the text has another option, or another currency, country, language or unit."""
    if any(_spells(passage, other) for other in field.others):
        return True
    if not all(agrees for _, agrees in _things(passage, field)):
        return True
    if not isinstance(field.default, str) or not (unit := units_named(field.default, ["en"])):
        return False
    folded, languages = passage.text.folded, passage.languages
    named = [units_after(folded, number.end, languages) for number in passage.of_kind("number")]
    named += [units_named(word, languages) for word in set(passage.words) if len(word) > 4]
    named += [units_named(sign, languages) for sign in re.findall(r"°\w", folded)]
    return any(units_differ(unit, other) for other in named)


def _has_another_like(passage: Passage, field: _Field) -> bool:
    """Whether the text has another code of the default's form, as `A3` is beside `A4`."""
    code = field.default
    if not isinstance(code, str) or not re.fullmatch(r"[A-Za-z][\w/.-]{1,40}", code, re.ASCII):
        return False
    if _ZONE_NAME.fullmatch(code):
        return any(each != code for each in _ANY_ZONE.findall(passage.text.cased))
    # A plain word has no telling form. Nor has an abbreviation whose other values we know by name.
    abbreviated = len(code) == 3 and code.isupper() and not (field.others or field.things)
    if not (abbreviated or re.search(r"[\d/]|-[A-Z]", code)):
        return False
    runs = re.findall(r"[A-Z][a-z]+|[A-Z]+|[a-z]+|\d+|.", code)
    form = "".join(
        r"\d+" if run.isdigit()
        else f"[A-Z]{{{len(run)}}}" if run.isupper()
        else "[A-Z][A-Za-z_]+" if run.istitle()
        else "[a-z]+" if run.isalpha()
        else re.escape(run)
        for run in runs
    )  # fmt: skip
    found = re.findall(rf"(?<![A-Za-z0-9]){form}(?![A-Za-z0-9])", passage.text.cased)
    return any(each != code for each in found)


def _is_negated(passage: Passage, spans: set[Span]) -> bool:
    """Whether the default is named in a clause such as "not in euros"."""
    starts = {start for start, _ in spans}
    return any(
        (is_negated(clause[0]) or re.search(r"\bbut\b", clause[0]))
        and not starts.isdisjoint(range(*clause.span()))
        for clause in (_CLAUSE.finditer(passage.text.folded) if starts else ())
    )


def _spells(passage: Passage, name: str) -> bool:
    """Whether the text has a name's words, perhaps with another ending: "urgently", "closed"."""
    if name.isascii() and len(name) < 3:
        whole = rf"(?<![A-Za-z0-9']){re.escape(name)}(?![A-Za-z0-9'])"
        starts = {found.start() for found in re.finditer(whole, passage.text.cased)}
        return bool(starts & _after_numbers(passage) if name in _EVERYDAY else starts)
    spaced = _name(" ".join(name_words(name)))
    return bool(spaced.words) and (
        _stems(spaced) <= _stems(passage) or bool(_quoted(passage, spaced))
    )


@lru_cache(maxsize=4096)
def _name(name: str) -> Passage:
    return Passage(name, None)


def _stems(passage: Passage) -> set[str]:
    return set(map(_stem, set(passage.words)))


def _stem(word: str) -> str:
    return re.sub(r"(\w)\1\Z", r"\1", _ENDING.sub("", word))


def _quoted(passage: Passage, name: Passage) -> list[Span]:
    """`Passage.quotes`, after a quick test that nearly every name fails."""
    starts = (word[: max(3, len(word) - 2)] for word in name.words)
    return passage.quotes(name) if all(start in passage.letters for start in starts) else []


def _after_numbers(passage: Passage) -> set[int]:
    """The offsets where a word starts if it directly follows a number."""
    return {m.end + gap for m in passage.of_kind("number") if not m.weak for gap in (0, 1)}


def _things(passage: Passage, field: _Field) -> Iterator[tuple[Span, bool]]:
    """Where the text names a thing of the default's kind, and whether that may be the default."""
    for kind, code in field.things:
        found = sorted(_named(passage, kind).items(), key=lambda each: (each[0][0], -each[0][1]))
        reach = 0
        for (start, end), codes in found:
            if end > reach:  # "dollars" is only a part of "Canadian dollars"
                yield (start, end), code in codes
                reach = end


def _named(passage: Passage, kind: str) -> dict[Span, set[str]]:
    """The places that name a thing of this kind, each with the codes that it may mean."""
    languages, cased = passage.languages, passage.text.cased
    found: dict[Span, set[str]] = defaultdict(set)
    for sign in _CURRENCY_SIGN.finditer(cased) if kind == "currency" else ():
        found[sign.span()] |= names_of_kind(kind, languages).get(sign[0], set())
    after_amounts = _after_numbers(passage) if kind == "currency" else set()
    for code in re.finditer(r"[A-Z]{3}\b", cased) if after_amounts else ():
        if code.start() in after_amounts:  # also one that CLDR does not know, such as BTC
            found[code.span()].add(code[0])
    index, letters = _index(kind, languages), passage.letters
    starts = {letters[at : at + size] for size in (1, 2, 3) for at in range(len(letters))}
    for name, codes, is_clear in (each for start in starts & index.keys() for each in index[start]):
        for start, end in _quoted(passage, name):
            written = cased[start:end]
            if written.isascii() and len(re.split(r"\W+", written)) > len(name.words):
                continue  # "to go" is not Togo
            in_capitals = written.isupper() and written == name.text.cased
            if is_clear or in_capitals or start in after_amounts:
                found[start, end] |= codes
    return found


@lru_cache(maxsize=32)
def _index(
    kind: str, languages: tuple[str, ...]
) -> dict[str, list[tuple[Passage, set[str], bool]]]:
    """The names of a kind by their first three letters. Each has its codes, and may be clear.

    One that is not clear may be an ordinary word, so it needs capitals, or an amount before it.
    """
    english, index = names_of_kind(kind, ("en",)), defaultdict(list)
    for name, codes in names_of_kind(kind, languages).items():
        read = Passage(name, None)
        letters = read.letters
        tiny_word = len(name) < 3 and name in _EVERYDAY  # "or" is French for a currency
        if letters and not tiny_word and not _CURRENCY_SIGN.search(name):
            shortest = 2 if not letters.isascii() else 3 if name in english else 5
            is_clear = len(letters) >= shortest and letters not in _EVERYDAY
            index[letters[:3]].append((read, codes, is_clear))
    return index
