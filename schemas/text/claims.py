"""Whether a text states a value, however each of them is written.

`claim_of` turns a value into a `ValueClaim`, whose `found_in` lists the places where a passage
states it. So 12 is found in "a dozen", "2027-03-04" in "4 March 2027", and "DE" in "Germany". The
guards use this to look for a model's value in the request. The `default` fix uses it to tell which
numbers in the request the contract accounts for.

`agrees` compares two values that may be written differently, for the second question and `confirm`.

The last part of the file recognizes text that states no value at all, such as "N/A", "<name>" or
"unchanged". Those word lists need not be complete, because the guards also refuse any text that
they cannot find in the request.
"""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from difflib import SequenceMatcher
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from ..json.values import Json, exactly, is_number, same
from .codes import (
    converted_duration,
    currency_beside,
    currency_named,
    currency_words,
    is_currency,
    other_names,
    symbols_differ,
    units_after,
    units_differ,
    units_named,
)
from .dates import DateParts, date_parts, find_month
from .locales import load, own_language
from .passage import Passage
from .spelling import respells
from .words import HANGUL, UNSPACED, WORDS, Mention, Span, Text, caseless, fold, name_words

_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]{1,30})?")
_MONTH = re.compile(r"((?:19|20)[0-9]{2})-(0[1-9]|1[0-2])")
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue"})
_LINK = re.compile(r"https?://(?:www\.)?(\S{4,2000}?)/?")
_TIME_ZONE = re.compile(r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)/(\w+)")
_LONGEST_AMOUNT = 60
# Matches a word that is a number, an address or a path. The request must have such a word in full.
_MUST_BE_EXACT = re.compile(r"[\d@/\\]|\w\.\w\w|^[.~*]|\*$")
_UNSPACED_PAIR = re.compile(f"(?=([{UNSPACED}{HANGUL}]{{2}}))")
# Matches the USD in `USDétat`, which `name_words` would split into `us` and `détat`.
_CODE_BEFORE_WORD = re.compile(r"(?<![A-Z])[A-Z]{3}(?=[^\0-\x7f])")
_NOT_UNITS = {*WORDS["ordinary_words"]["in_keys"], *WORDS["ordinary_words"]["anywhere"]}
_UNIT_AND_JOINER = re.compile(r"[ \u00a0]?[^\W\d]{1,12},?(?:[ \u00a0][^\W\d]{1,3})?[ \u00a0]?")

# Matches text that looks like a path, an address, a number or a formula. Such text is compared
# exactly, since every punctuation mark and capital may matter.
_EXACT_TEXT = re.compile(r"[/\\@*^=<>~+#%$|\u2212]|(?<!\w)[-.]\w|\d[-.,:]\d|\w\.\w\w|\w-(?!\w)")
_CODE = re.compile(r"(?=.*[\d_-])[!-~]+")  # ASCII without spaces, with a digit, _ or -
_MAX_PLACEHOLDER_WORDS = 6
_NO_VALUE = re.compile(r"n\W?/\W?[ad]|n\.[ad]\.?|n\.v\.t\.?|k\. ?a\.?|tb[adc]|null|nan|[-…—]|\?+")
# Typical dummy values: todo, xxx, 1970-01-01, user@example.com, your_key_here, 555-555-5555.
_BY_FORM = re.compile(
    r"todo|nil|none|missing|string|dummy|example|なし|无|없음"
    r"|\W*([x0?#*])(?:\W*\1){2,}\W*|(?:0001|1900|1970)-01-01(?:t00:.*)?|9999-12-31.*"
    r"|.*(?:@|//|^)(?:www\.)?(?:example\.(?:com|org|net)|(?:domain|test)\.com)(?:/.*)?"
    r"|(?:your|my)[-_ ].*[-_ ]here|your_\w+|\+?1?\W*(?:123\W*456\W*789\W*0?|555\W*555\W*5555)"
    r"|\+\d{1,3}\W*(\d)(?:\W*\2){7,}"
)
_WRAPPED = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\([^()]*\)|\{+[^{}]*\}+|【.*】|/\*.*\*/")
_ELLIPSIS = re.compile(r"\.\.\.|…|⋯")

_Amount = tuple[Mention, frozenset[str]]  # a number, and the units that may follow it


class ValueClaim(NamedTuple):
    """A value to look for in a text. `found_in` returns the spans at which a passage states it."""

    kind: str
    """One of "number", "date", "time", "month" and "text"."""
    fact: Hashable
    """The value in a normal form, which is equal for two spellings of the same value."""
    found_in: Callable[[Passage], list[Span]]


def claim_of(
    value: Json, read: Callable[[str], Passage], *, sure: bool = False
) -> ValueClaim | None:
    """Return a `ValueClaim` that finds this number or string in a text. None for other values.

    `read` makes a `Passage` of a string. With `sure`, words that may not be numbers at all, such as
    French "un", do not count as stating a number.
    """
    if is_number(value):
        return _number_claim(exactly(value), sure)
    if not isinstance(value, str):
        return None
    own = read(value)
    if _PLAIN_NUMBER.fullmatch(value):
        number = _number_claim(Decimal(value), sure)
        return number._replace(
            found_in=lambda p: _not_in_codes(number.found_in(p), p) or p.quotes(own)
        )
    if month := _MONTH.fullmatch(value):
        both = int(month[1]), int(month[2])
        return ValueClaim("month", both, lambda passage: list(find_month(passage.text, *both)))
    if (
        len(value) <= _LONGEST_AMOUNT
        and re.search(r"\d", value)
        and (moment := _date_or_time_claim(own))
    ):
        return moment
    return ValueClaim("text", own.letters, lambda passage: _find_text(passage, own))


def _number_claim(number: Decimal, sure: bool) -> ValueClaim:
    def found_in(passage: Passage) -> list[Span]:
        return [(m.start, m.end) for m in passage.numbers.get(number, ()) if not (sure and m.weak)]

    return ValueClaim("number", number, found_in)


def _not_in_codes(spans: list[Span], passage: Passage) -> list[Span]:
    """Leave out digits that are joined to more digits: the string "882" is not in "882-134"."""
    text = passage.text.folded
    return [
        (start, end)
        for start, end in spans
        if not re.match(r"\d-", text[max(start - 2, 0) : start])
        and not re.match(r"-\d", text[end : end + 2])
    ]


def _date_or_time_claim(own: Passage) -> ValueClaim | None:
    """Return a `ValueClaim` if the value `own` is a date, a time or both, and otherwise None.

    If the value has an offset from UTC, a passage must state that offset too.
    """
    dated = [m for m in own.of_kind("date") if not m.shared]
    timed = [m for m in own.of_kind("time") if not m.weak]
    rest = own.text.without([*timed, *own.of_kind("date", "offset")])
    if (
        len(dated) > 1
        or len(timed) > 1
        or not (dated or timed)
        or re.search(r"[^\Wt]", rest.folded)
    ):
        return None
    day = None
    for parts in dated[0].values if dated else ():
        if isinstance(parts, DateParts) and parts.year:
            day = date(parts.year, parts.month, parts.day)
    if dated and day is None:
        return None
    clock, offset = own.values("time"), own.values("offset")

    def found_in(passage: Passage) -> list[Span]:
        times = [m for m in passage.of_kind("time") if m.values & clock]
        days = [m for m in passage.of_kind("date") if day and passage.states_day(m, day)]
        if (day and not days) or not offset <= passage.values("offset"):
            return []
        return [(m.start, m.end) for m in (times if clock else days)]

    return ValueClaim("date" if day else "time", (day, *clock), found_in)


def _find_text(passage: Passage, own: Passage) -> list[Span]:
    """Find the string `own` in a passage, as it is written or in another spelling.

    Failing that, look for each of its comma-separated parts, so that "Paris, France" is found in
    "Paris in France".
    """
    if spans := passage.quotes(own):
        return spans
    if own.text.cased == passage.text.cased:
        return [(0, len(own.text.cased))]
    if spans := [
        span
        for form in _other_spellings(own, passage)
        for span in _find_name_or_sign(passage, own.read(form))
    ]:
        return spans
    parts = own.text.cased.split(", ")
    found = [_find_text(passage, own.read(part)) for part in parts] if 1 < len(parts) <= 8 else []
    return min(found, key=len, default=[])


def _other_spellings(own: Passage, passage: Passage) -> Iterator[str]:
    """Yield other ways to write the same thing, such as "Germany" for DE and 0049 for +49."""
    text = own.text.cased
    if link := _LINK.fullmatch(text):
        yield from (link[1], f"www.{link[1]}")
    elif re.fullmatch(r"\+\d{8,15}", text):
        yield f"00{text[1:]}"
        yield from (f"{text[:at]}0{text[at:]}" for at in (3, 4) if "(0)" in passage.text.cased)
    elif zone := _TIME_ZONE.fullmatch(text):
        yield zone[1]
    elif own.length <= 4:
        yield from other_names(text, passage.languages)
        yield from {text.translate(_UMLAUTS)} - {text}


def _find_name_or_sign(passage: Passage, name: Passage) -> list[Span]:
    """Find a name of more than one letter, or a sign such as €."""
    if name.letters:
        return passage.quotes(name) if len(name.letters) > 1 or not name.letters.isascii() else []
    sign = rf"(?<![A-Za-z]){re.escape(name.text.cased)}"
    return [found.span() for found in re.finditer(sign, passage.text.cased)]


def is_partly_stated(own: Passage, passage: Passage) -> bool:
    """Whether the passage states enough of the text `own`: "in Boston" is enough for "Boston, MA".

    The passage must have the part before the first comma, or a third of the letters. It must also
    have every number, address and path of the text in full.
    """
    text, read = own.text.cased, own.read
    if days := date_parts(text, None):  # 06-01-2023 may be 6 January or June 1, and either will do
        claims = (claim_of(str(day.in_year(day.year)), read) for day in days if day.year)
        return any(claim and claim.kind == "date" and claim.found_in(passage) for claim in claims)
    if is_currency(text):
        return bool(currency_words(text, passage.languages).search(passage.text.folded))
    words = [word.strip(",;:()\"'").rstrip(".") for word in text.split()]
    exact = (claim_of(word, read) for word in words if _MUST_BE_EXACT.search(word))
    if not all(claim and claim.found_in(passage) for claim in exact):
        return False
    if passage.quotes(read(text.partition(",")[0])):
        return True
    pairs = _UNSPACED_PAIR.findall(own.letters)
    found = sum(pair in passage.letters for pair in pairs)
    for word in own.words:
        forms = (word, f"{word}s", word.removesuffix("s")) if len(word) > 2 else ()
        found += len(word) * any(passage.quotes(read(form)) for form in forms)
    return 3 * found >= len(own.letters) > 0


def in_unit_of(claim: ValueClaim, field: str, locale: str | None) -> ValueClaim:
    """Make the search for a number respect the unit or currency in its field's name.

    For a field `minutes`, "2 hours" states 120 and not 2. For a field `amount_usd`, "5000 yen" does
    not state 5000.
    """
    words = name_words(re.sub(r"\d", " ", field))
    words += map(str.lower, _CODE_BEFORE_WORD.findall(field))
    # Skip single letters, but not a Chinese or Korean character, which is a whole word.
    words = [w for w in words if (len(w) > 1 or w > "\u3000") and w not in _NOT_UNITS]
    languages = ("en", own_language(locale))
    wanted = frozenset(unit for word in words for unit in units_named(word, languages))
    money = {code for word in words for code in currency_named(word, languages)}
    if not (wanted or money):
        return claim

    def found_in(passage: Passage) -> list[Span]:
        spans = set(claim.found_in(passage))
        for span in list(spans) if money else ():
            given = currency_beside(passage.text, *span)
            # "pounds" in `weight_pounds` is also a currency, but "5 lbs" must still count.
            in_unit = wanted & units_after(passage.text.folded, span[1], passage.languages)
            spans -= {span} if given and given.isdisjoint(money) and not in_unit else set()
        if "temperature-kelvin" in wanted:  # here 300K is a temperature, and not 300,000
            spans = {span for span in spans if passage.text.cased[span[1] - 1] != "K"}
            kelvin = rf"(?<![\d.,-]){re.escape(str(claim.fact))}(?= ?K\b)"
            spans |= {found.span() for found in re.finditer(kelvin, passage.text.cased)}
        others, sums = passage.once(_in_other_units, wanted)
        return sorted((spans - others).union(sums.get(claim.fact, ())))

    return claim._replace(found_in=found_in)


def _in_other_units(
    passage: Passage, wanted: frozenset[str]
) -> tuple[set[Span], dict[Hashable, list[Span]]]:
    """Find the amounts that are not in the `wanted` unit.

    Returns their positions and, for those that can be converted, the positions by converted value.
    """
    others: set[Span] = set()
    sums: dict[Hashable, list[Span]] = {}
    for parts in _amounts_with_units(passage) if wanted else ():
        if any(units_differ(given, wanted) for _, given in parts):
            others |= {(number.start, number.end) for number, _ in parts}
            sizes = [converted_duration(number.values, given, wanted) for number, given in parts]
            if None not in sizes:
                span = (parts[0][0].start, parts[-1][0].end)
                sums.setdefault(sum(filter(None, sizes)), []).append(span)
    return others, sums


def _amounts_with_units(passage: Passage) -> Iterator[list[_Amount]]:
    """Yield the numbers with their units, grouping those that add up: "1 hour and 30 minutes"."""
    folded, languages = passage.text.folded, passage.languages
    parts: list[_Amount] = []
    for number in sorted(passage.of_kind("number"), key=lambda each: each.start):
        given = units_after(folded, number.end, languages)
        if parts:
            last, unit = parts[-1]
            gap = _UNIT_AND_JOINER.fullmatch(folded, last.end, number.start)
            bare = not given and number.end == len(folded)  # the 30 of "2 hours 30"
            if not (gap and unit and (bare or units_differ(unit, given))):
                yield parts
                parts = []
        parts.append((number, given))
    yield parts


def agrees(value: Json, reading: Json, choices: Sequence[Json] = ()) -> bool:
    """Whether two models gave the same value. Ordinary words may differ in case and punctuation.

    `choices` are the field's options, which `reading` may spell in another style.
    """
    if isinstance(value, dict) and isinstance(reading, dict):
        keys = value.keys() | reading.keys()
        return all(agrees(value.get(key), reading.get(key)) for key in keys)
    if isinstance(value, list) and isinstance(reading, list):
        return len(value) == len(reading) and all(map(agrees, value, reading))
    if not (isinstance(value, str) and isinstance(reading, str)) or value == reading:
        return same(value, reading, loose_numbers=True)
    if symbols_differ(value, reading):
        return False
    if choices:
        names = [choice for choice in choices if isinstance(choice, str)]
        return reading not in names and respells(reading, value, names)
    if _EXACT_TEXT.search(value) or _EXACT_TEXT.search(reading) or _CODE.fullmatch(value + reading):
        return value.strip() == reading.strip()
    return _same_words(value, reading)


def _same_words(one: str, other: str) -> bool:
    """Whether two texts have the same words, ignoring case and punctuation.

    Either text may leave out accents or spaces that the other has, but may not use different ones.
    """
    plain = one.isascii() or other.isascii()
    words = [_comparable_words(each, plain=plain) for each in (one, other)]
    ends = sorted((set(accumulate(map(len, each))) for each in words), key=len)
    same_figures = re.findall(r"\d+", one) == re.findall(r"\d+", other)
    same_letters = "".join(words[0]) == "".join(words[1]) != ""
    return same_letters and same_figures and ends[0] <= ends[1]


def _comparable_words(text: str, *, plain: bool) -> list[str]:
    """Split at punctuation and drop capitals. Unlike `WORD`, keep symbols such as € and emoji."""
    text = fold(text) if plain else caseless(text)
    return "".join(" " if unicodedata.category(c)[0] == "P" else c for c in text).split()


def is_placeholder(text: Passage, key: Passage) -> bool:
    """Whether the text is what a model typically writes under `key` when it has no value."""
    folded = text.text.folded.strip()
    if text.length > _MAX_PLACEHOLDER_WORDS or len(folded) > 200:
        return False
    empty = not any(char.isalnum() or char > "\u2600" for char in folded) and len(folded) != 1
    by_form = _BY_FORM.fullmatch(folded) or _WRAPPED.fullmatch(folded)
    by_key = re.fullmatch(rf"(?:no|default|your|some)?{re.escape(key.letters)}", text.letters)
    return bool(empty or by_form or by_key or says_nothing(text))


def says_nothing(text: Passage) -> bool:
    """Whether the text only says that the value is not known, as "N/A" and "not provided" do."""
    folded = text.text.folded.strip()
    if text.length > _MAX_PLACEHOLDER_WORDS:
        return False
    stems = filter(None, map(_word_for_unknown, text.languages))
    unknown = any(f" {stem}" in f" {folded}" for stem in stems)
    return unknown or bool(_NO_VALUE.fullmatch(folded) or _wordings("not_known").search(folded))


def is_elision(new: Passage, old: str) -> bool:
    """Whether the new text is only a stand-in for the old text, such as "..." or "(unchanged)"."""
    folded = new.text.folded.strip()
    if _ELLIPSIS.search(folded) and not _ELLIPSIS.search(old):
        return True
    wrapped = _WRAPPED.fullmatch(folded) and not _WRAPPED.fullmatch(old.strip())
    return new.length <= _MAX_PLACEHOLDER_WORDS and bool(
        wrapped or _wordings("unchanged").search(folded)
    )


@cache
def _word_for_unknown(language: str) -> str | None:
    """Return the stem of a language's word for "unknown".

    It is the longest part that CLDR's names for "unknown region" and "unknown language" share.
    """
    locale: Any = load(language)
    if not locale or "ZZ" not in locale.territories or "und" not in locale.languages:
        return None
    one, other = fold(locale.territories["ZZ"]), fold(locale.languages["und"])
    start, _, size = SequenceMatcher(None, one, other).find_longest_match()
    stem = one[start : start + size].strip()
    return stem if len(stem) > 4 else None


@cache
def _wordings(name: str) -> re.Pattern[str]:
    """Compile one of the phrase lists in `word_lists.toml` to a regular expression."""
    choices = "|".join(Text.of(WORDS[name]).folded.splitlines())
    return re.compile(f"(?<![a-z])(?:{choices})".replace("~", "[^ ]* (?:[^ ]+ )?"))
