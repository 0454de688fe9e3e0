"""The `default` fix: fill in a missing key with the default that the type declares.

A default is wrong if the user or the model did give the key a value. So most of this file looks for
signs of such a value, in two places:

- In the contract. The value may be under a misspelled key, or have run into a nearby string.
- In what was said: the request, the text that framing dropped, and the contract's prose near the
  field. "Pay it in yen" must block the default USD.

Code cannot tell what a sentence means, so any mention of another value blocks the default, whatever
the mention is about. A false alarm is cheap, because it only leaves the field to the next tier.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import islice

from ....schemas.json.pointer import (
    child,
    covers,
    get,
    leaves,
    lineage,
    members,
    names,
    parent,
    split,
)
from ....schemas.json.values import MISSING, Json, dumps, is_number, same
from ....schemas.text.claims import claim_of
from ....schemas.text.codes import codes_for, names_of_kind, units_after, units_differ, units_named
from ....schemas.text.passage import Passage, passage_cache
from ....schemas.text.words import WORDS, Mention, Span, fold_name, is_negated, name_words
from ..framing import dropped_text
from .fix import FixContext

# A character that may surround a key: any language's quotation mark, an escaped one, or emphasis.
_QUOTE = r"""(?:[\\"'`*\]\u00ab\u00bb\u2018-\u201f\u300c-\u3011\uff02]|&\#?\w{2,4};)"""

# We do not read text beyond these limits. Unread text might say anything, so it blocks defaults.
_MAX_CHARACTERS, _MAX_NUMBERS, _MAX_TEXTS = 100_000, 1000, 1000
_MAX_FIGURES = 200  # how many of the contract's numbers we look for in a text

_CLAUSE = re.compile(r"[^.,;!?\n\u3001\u3002]+")
# Common English word endings, which `_stem` removes.
_ENDING = re.compile(r"(?<=\w{3})(?:ications?|ations?|ing|est|ie[ds]|e[drs]|ly|[sey])\Z")
_CURRENCY_SIGN = re.compile(r"[A-Z]{0,3}+[$\u00a2-\u00a5\u0e3f\u20a0-\u20c0]")
_ZONE_NAME = re.compile(r"UTC|GMT|(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific)/[\w/]+")
_ANY_ZONE = re.compile(
    rf"\b(?:(?:UTC|GMT) ?[-+]\d|{_ZONE_NAME.pattern}|[A-Z]{{1,3}}T\b|[A-Z][a-z]++[ -](?i:time)\b)"
)
# Codes that are also ordinary words, such as ALL. They count as codes only right after a number.
_EVERYDAY = {*WORDS["ordinary_words"]["in_prose"], *WORDS["ordinary_words"]["anywhere"]}


def fill_defaults(ctx: FixContext) -> Iterator[tuple[str, Json]]:
    """Fill in missing keys. A null or a wrong value stays, because the model did give it."""
    declared = ctx.contract_type.policy.defaults
    found = [
        (path, default)
        for pattern, default in declared.items()
        for path in ctx.targets
        if names(pattern, path)
        and isinstance(get(ctx.contract, parent(path)), dict)
        and get(ctx.contract, path) is MISSING
    ]
    if not found:
        return
    strays = _stray_keys(ctx)
    folded = {fold_name(key) for keys in strays.values() for key in keys}

    @cache
    def among_strays(key: str) -> bool:
        return any(fold_name(key) in stray for stray in folded)

    @cache
    def in_texts(key: str, holder: str, deep: bool) -> bool:
        inside = get(ctx.contract, holder)
        texts = (value for _, value in (leaves(inside) if deep else members(inside)))
        return any(isinstance(text, str) and _key_as_label(key).search(text) for text in texts)

    statements = _Statements(ctx)
    for path, default in found:
        key, holder = split(path)[-1], parent(path)
        # The value may be under an unknown key, or inside a nearby string after a misplaced quote.
        leaked = (in_texts(key, above, above == holder) for above in lineage(holder))
        hidden = holder in strays or among_strays(key) or any(leaked)
        if not hidden and not statements.may_contradict(path, default):
            yield path, default


@lru_cache(maxsize=256)
def _key_as_label(key: str) -> re.Pattern[str]:
    """Return a pattern for the key where it introduces a value: `key:`, `key=` or `<key>`."""
    name = "[ _-]?".join(map(re.escape, name_words(key) or [key]))
    name = rf"(?<![a-z0-9_]){name}(?![a-z0-9_])" if key.isascii() else name
    before_value = rf"{name}(?:(?:{_QUOTE}|\s){{0,8}}[:=\uff1a\uff1d>]|<|&lt;)"
    return re.compile(rf"{before_value}|={_QUOTE}{{1,3}}{name}{_QUOTE}", re.IGNORECASE)


def _stray_keys(ctx: FixContext) -> dict[str, set[str]]:
    """Return the keys that the schema does not name, by the path of the object that has them."""
    found = {}
    pending = [("", ctx.contract, ctx.contract_type.schema_index.root)]
    while pending:
        here, value, place = pending.pop()
        for key, item in members(value):
            if isinstance(item, dict | list):
                pending.append((child(here, key), item, place.member(str(key), value)))
        if isinstance(value, dict) and (keys := value.keys() - place.names.keys()):
            found[here] = keys
    return found


@dataclass(frozen=True, slots=True)
class _Field:
    """A field that has a default, with the words by which a text might refer to it."""

    default: Json
    words: frozenset[str]
    """The stems of the key's words, without those that a neighbouring key has too."""
    key: str
    others: tuple[str, ...]
    """The field's other options, and the aliases of those."""
    codes: frozenset[tuple[str, str]]
    """The kind and the code of each currency, country or language that the default may be."""


class _Statements:
    """Searches the request, and the prose in and around a contract, for a non-default value."""

    def __init__(self, ctx: FixContext) -> None:
        self._ctx = ctx
        locale = ctx.contract_type.locale(ctx.case.input.context)
        self._read = passage_cache(locale)
        # Cache the answers, because each item of a long list raises the same questions.
        self._said_against = cache(lambda f: any(self._contradicts(t, f) for t in self._said))
        self._prose = cache(self._prose_in)
        self._names_another = cache(lambda text, field: _names_another(self._read(text), field))
        self._unexplained = cache(self._unexplained_figures)
        self._too_long = _is_too_long(self._said)

    def may_contradict(self, path: str, default: Json) -> bool:
        prose = [self._prose(holder) for holder in lineage(parent(path))]
        if self._too_long or None in prose:
            return True
        near = [text for texts in prose for text in texts or ()]
        if not (near or self._said):
            return False
        # If the default is an object or a list, check it as a whole and also each value in it.
        values = {path: default, **dict(leaves(default, path))}
        return any(
            self._said_against(field) or any(self._names_another(text, field) for text in near)
            for field in (self._field(*each) for each in values.items())
        )

    @cached_property
    def _said(self) -> list[str]:
        """The texts of the request, and any text around the document that framing dropped."""
        case, schema_index = self._ctx.case, self._ctx.contract_type.schema_index
        texts = list(_request_texts(case.input.context.get("request")))
        for repair in case.repairs:
            if case.input.raw and repair.by == "framing":
                texts += dropped_text(
                    case.input.raw.decode(), schema_index, yaml="yaml" in repair.notes
                )
        return [text for text in dict.fromkeys(texts) if text.strip()]

    def _field(self, path: str, default: Json) -> _Field:
        contract_type, contract = self._ctx.contract_type, self._ctx.contract
        key, schema_index = split(path)[-1], contract_type.schema_index
        place = schema_index.place(child(path, 0) if isinstance(default, list) else path, contract)
        others = [option for option in place.options if option != default]
        for pattern, aliases in contract_type.policy.aliases.items():
            if covers(pattern, path):
                others += [alias for alias, value in aliases.items() if not same(value, default)]
        # Ignore words that other names have too. In the type `order`, "my order" is not about the
        # key `order_status`.
        beside = {contract_type.name, *schema_index.names(parent(path), contract)} - {key}
        taken = {_stem(word) for name in beside for word in name_words(name)}
        words = {_stem(word) for word in name_words(key) if len(word) > 3} - taken
        codes: list[tuple[str, str]] = []
        if isinstance(default, str):
            codes += codes_for(default) + codes_for(default.partition("-")[0])
            # Codes in lower case are mostly words or units, unless the key says otherwise.
            codes += codes_for(default.upper()) if re.search("(?i)currency|country", key) else []
        value = None if isinstance(default, dict | list) else default
        return _Field(value, frozenset(words), key, tuple(others), frozenset(codes))

    def _prose_in(self, holder: str) -> list[str] | None:
        """Return the strings directly in an object, or None if they are too long to read.

        A string of one word is left out, because it is only its own key's value, and not prose.
        """
        value = get(self._ctx.contract, holder)
        values = value.values() if isinstance(value, dict) else ()
        texts = [v for v in values if isinstance(v, str) and not re.fullmatch("[A-Za-z_]*", v)]
        return None if _is_too_long(texts) else texts

    def _contradicts(self, text: str, field: _Field) -> bool:
        """Whether the text may ask for anything other than the field's default."""
        passage = self._read(text)
        if _names_another(passage, field) or _has_similar_code(passage, field):
            return True
        claim = claim_of(field.default, self._read, sure=True)
        own = set(claim.found_in(passage) if claim else ())
        own |= {span for span, agrees in _named_codes(passage, field) if agrees}
        if _in_negated_clause(passage, own):
            return True
        # A text that mentions the key but not its default may want another value, as in "use the
        # local currency". So may any mention of a boolean key, since we cannot tell whether true or
        # false is meant.
        stems = _stems(passage)
        if not own and (field.words & stems or _spells(passage, field.key)):
            return True
        figures = self._unexplained(passage) if claim and claim.kind != "text" else []
        return any(
            claim and each.kind == claim.kind and (each.start, each.end) not in own
            for each in figures
        )

    def _unexplained_figures(self, passage: Passage) -> list[Mention]:
        """Return the text's numbers, dates and times that no value of the contract accounts for."""
        # Ignore words such as French "un", which may be an article, and the year of a date.
        dates = {date.start for date in passage.of_kind("date")}
        left = {
            m.start: m
            for m in passage.mentions
            if not (m.weak and (m.values == {1} or m.start in dates))
        }
        values = (v for _, v in leaves(self._ctx.contract) if not isinstance(v, dict | list))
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


def _request_texts(request: Json) -> Iterator[str]:
    """Yield the texts in a request, which may be a string, a list of chat messages or a form."""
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
    """Whether the text names another option, or another currency, country, language or unit."""
    if any(_spells(passage, other) for other in field.others):
        return True
    if not all(agrees for _, agrees in _named_codes(passage, field)):
        return True
    if not isinstance(field.default, str) or not (unit := units_named(field.default, ["en"])):
        return False
    folded, languages = passage.text.folded, passage.languages
    named = [units_after(folded, number.end, languages) for number in passage.of_kind("number")]
    named += [units_named(word, languages) for word in set(passage.words) if len(word) > 4]
    named += [units_named(sign, languages) for sign in re.findall(r"°\w", folded)]
    return any(units_differ(unit, other) for other in named)


def _has_similar_code(passage: Passage, field: _Field) -> bool:
    """Whether the text has a different code of the same form as the default: `A3` for `A4`."""
    code = field.default
    if not isinstance(code, str) or not re.fullmatch(r"[A-Za-z][\w/.-]{1,40}", code, re.ASCII):
        return False
    if _ZONE_NAME.fullmatch(code):
        return any(each != code for each in _ANY_ZONE.findall(passage.text.cased))
    # A plain word has no distinctive form to search for. Three capitals count as a form only if the
    # field's other values are unknown. Known values are searched for by name instead.
    abbreviated = len(code) == 3 and code.isupper() and not (field.others or field.codes)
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


def _in_negated_clause(passage: Passage, spans: set[Span]) -> bool:
    """Whether any of the spans is in a negated clause, such as "not in euros"."""
    starts = {start for start, _ in spans}
    return any(
        (is_negated(clause[0]) or re.search(r"\bbut\b", clause[0]))
        and not starts.isdisjoint(range(*clause.span()))
        for clause in (_CLAUSE.finditer(passage.text.folded) if starts else ())
    )


def _spells(passage: Passage, name: str) -> bool:
    """Whether the text has the words of a name, with any ending: "urgently" for `urgent`."""
    if name.isascii() and len(name) < 3:
        whole = rf"(?<![A-Za-z0-9']){re.escape(name)}(?![A-Za-z0-9'])"
        starts = {found.start() for found in re.finditer(whole, passage.text.cased)}
        return bool(starts & _after_numbers(passage) if name in _EVERYDAY else starts)
    return any(_stems(own) <= _stems(passage) or _quoted(passage, own) for own in _spellings(name))


@lru_cache(maxsize=4096)
def _spellings(name: str) -> list[Passage]:
    """Return a name split into words, and also as written if splitting drops symbols (C++)."""
    both = (Passage(name, None), Passage(" ".join(name_words(name)), None))
    return list({each.letters: each for each in both if each.letters}.values())


def _stems(passage: Passage) -> set[str]:
    return set(map(_stem, set(passage.words)))


def _stem(word: str) -> str:
    return re.sub(r"(\w)\1\Z", r"\1", _ENDING.sub("", word))


def _quoted(passage: Passage, name: Passage) -> list[Span]:
    """Call `passage.quotes(name)`, but first do a quick test that rules out nearly every name."""
    starts = (word[: max(3, len(word) - 2)] for word in name.words)
    return passage.quotes(name) if all(start in passage.letters for start in starts) else []


def _after_numbers(passage: Passage) -> set[int]:
    """Return the positions at which a word would start if it directly followed a number."""
    return {m.end + gap for m in passage.of_kind("number") if not m.weak for gap in (0, 1)}


def _named_codes(passage: Passage, field: _Field) -> Iterator[tuple[Span, bool]]:
    """Find the currencies, countries or languages in a text, if the default is such a code.

    Yields the position of each, and whether it may be the same as the default.
    """
    for kind, code in field.codes:
        found = sorted(_names_in(passage, kind).items(), key=lambda each: (each[0][0], -each[0][1]))
        reach = 0
        for (start, end), codes in found:
            if end > reach:  # skip a name inside a longer one: "dollars" in "Canadian dollars"
                yield (start, end), code in codes
                reach = end


def _names_in(passage: Passage, kind: str) -> dict[Span, set[str]]:
    """Find the names of one kind, such as "currency", each with the codes that it may mean."""
    languages, cased = passage.languages, passage.text.cased
    found: dict[Span, set[str]] = defaultdict(set)
    for sign in _CURRENCY_SIGN.finditer(cased) if kind == "currency" else ():
        found[sign.span()] |= names_of_kind(kind, languages).get(sign[0], set())
    after_amounts = _after_numbers(passage) if kind == "currency" else set()
    for code in re.finditer(r"[A-Z]{3}\b", cased) if after_amounts else ():
        if code.start() in after_amounts:  # this includes codes that CLDR lacks, such as BTC
            found[code.span()].add(code[0])
    index, letters = _name_index(kind, languages), passage.letters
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
def _name_index(
    kind: str, languages: tuple[str, ...]
) -> dict[str, list[tuple[Passage, set[str], bool]]]:
    """Index the names of one kind by their first three letters, as (name, codes, is_clear).

    `is_clear` is false for a name that may also be an ordinary word. Such a name counts only in
    capitals or after a number.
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
