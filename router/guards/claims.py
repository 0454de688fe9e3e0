"""What a value claims, as something that a passage either states or does not."""

import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from ...schemas.json.values import Json, exactly, is_number
from ...schemas.text.dates import Parts, date_parts
from ...schemas.text.mentions import Mention
from ...schemas.text.mentions.days import months
from ...schemas.text.mentions.languages import own_language
from ...schemas.text.mentions.mention import HANGUL, UNSPACED
from ...schemas.text.mentions.names import (
    currency_beside,
    currency_named,
    currency_words,
    is_currency,
    other_names,
)
from ...schemas.text.mentions.units import converted, differ, units_after, units_named
from ...schemas.text.word_lists import WORDS
from .passage import Passage, Span

_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]{1,30})?")
_MONTH = re.compile(r"((?:19|20)[0-9]{2})-(0[1-9]|1[0-2])")
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue"})
_LINK = re.compile(r"https?://(?:www\.)?(\S{4,2000}?)/?")
_TIME_ZONE = re.compile(r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)/(\w+)")
_LONGEST_AMOUNT = 60
_EXACT_WORD = re.compile(r"[\d@/\\]|\w\.\w\w|^[.~*]|\*$")
_UNSPACED_PAIR = re.compile(f"(?=([{UNSPACED}{HANGUL}]{{2}}))")
_KEY_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_UNIT_AND_JOINER = re.compile(r" ?[^\W\d]{1,12},?(?: [^\W\d]{1,3})? ?")

_Part = tuple[Mention, frozenset[str]]


class Claim(NamedTuple):
    """Equal `fact`s are one fact, however they are written. `kind` is a mention's, or "text"."""

    kind: str
    fact: Hashable
    found_in: Callable[[Passage], list[Span]]


def claim_of(value: Json, read: Callable[[str], Passage], *, sure: bool = False) -> Claim | None:
    """With `sure`, a word that may be no number, such as "un", states none."""
    if is_number(value):
        return _number(exactly(value), sure)
    if not isinstance(value, str):
        return None
    own = read(value)
    if _PLAIN_NUMBER.fullmatch(value):
        number = _number(Decimal(value), sure)
        return number._replace(found_in=lambda p: _unjoined(number.found_in(p), p) or p.quotes(own))
    if month := _MONTH.fullmatch(value):
        both = int(month[1]), int(month[2])
        return Claim("month", both, lambda passage: list(months(passage.text, *both)))
    if len(value) <= _LONGEST_AMOUNT and re.search(r"\d", value) and (moment := _moment(own)):
        return moment
    return Claim("text", own.letters, lambda passage: _text(passage, own, read))


def _number(number: Decimal, sure: bool) -> Claim:
    def found_in(passage: Passage) -> list[Span]:
        return [(m.start, m.end) for m in passage.numbers.get(number, ()) if not (sure and m.weak)]

    return Claim("number", number, found_in)


def _unjoined(spans: list[Span], passage: Passage) -> list[Span]:
    """As a text, 882 is a code, and only a part of 882-134."""
    text = passage.text.folded
    return [
        (start, end)
        for start, end in spans
        if not re.match(r"\d-", text[max(start - 2, 0) : start])
        and not re.match(r"-\d", text[end : end + 2])
    ]


def _moment(own: Passage) -> Claim | None:
    """A date, a time of day or both. An offset from UTC must be stated too."""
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
        with suppress(TypeError):
            day = date(*parts[:3]) if isinstance(parts, Parts) else None  # type: ignore[arg-type]
    if dated and day is None:
        return None
    clock, offset = own.values("time"), own.values("offset")

    def found_in(passage: Passage) -> list[Span]:
        times = [m for m in passage.of_kind("time") if m.values & clock]
        days = [m for m in passage.of_kind("date") if day and passage.states_day(m, day)]
        if (day and not days) or not offset <= passage.values("offset"):
            return []
        return [(m.start, m.end) for m in (times if clock else days)]

    return Claim("date" if day else "time", (day, *clock), found_in)


def _text(passage: Passage, own: Passage, read: Callable[[str], Passage]) -> list[Span]:
    """Whole, or each of its parts between commas: "Paris, France" from "Paris in France"."""
    if spans := passage.quotes(own):
        return spans
    if own.text.cased == passage.text.cased:
        return [(0, len(own.text.cased))]
    if spans := [span for form in _forms(own, passage) for span in _either(passage, read(form))]:
        return spans
    parts = own.text.cased.split(", ")
    found = [_text(passage, read(part), read) for part in parts] if 1 < len(parts) <= 8 else []
    return min(found, key=len, default=[])


def _forms(own: Passage, passage: Passage) -> Iterator[str]:
    """Other ways to write the same thing, as "Germany" is for DE and 0049 for +49."""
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


def _either(passage: Passage, name: Passage) -> list[Span]:
    """A name, or a sign such as €."""
    if name.letters:
        return passage.quotes(name) if len(name.letters) > 1 or not name.letters.isascii() else []
    sign = rf"(?<![A-Za-z]){re.escape(name.text.cased)}"
    return [found.span() for found in re.finditer(sign, passage.text.cased)]


def is_anchored(own: Passage, passage: Passage, read: Callable[[str], Passage]) -> bool:
    """Whether a text grows out of a passage, as "Boston, MA" does out of "in Boston".

    Its part before a comma, or a third of its letters, must be there. So must each figure, address
    and path in it, as a whole.
    """
    text = own.text.cased
    if days := date_parts(text, None):  # 06-01-2023 is one of two days, as the description says
        claims = (claim_of(str(day.in_year(day.year)), read) for day in days if day.year)
        return any(claim and claim.kind == "date" and claim.found_in(passage) for claim in claims)
    if is_currency(text):
        return bool(currency_words(text, passage.languages).search(passage.text.folded))
    words = [word.strip(",;:()\"'").rstrip(".") for word in text.split()]
    exact = (claim_of(word, read) for word in words if _EXACT_WORD.search(word))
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


def measured(claim: Claim, field: str, locale: str | None) -> Claim:
    """A number's claim, in the unit or the currency that the words of `field` name.

    "2 hours" is 120 `minutes` and not 2, and "5000 yen" is no `amount_usd` at all.
    """
    words = [w.lower() for w in _KEY_WORD.findall(field) if len(w) > 1]
    words = [word for word in words if word not in WORDS["seldom_units"]]
    languages = ("en", own_language(locale))
    wanted = frozenset(unit for word in words for unit in units_named(word, languages))
    money = {code for word in words for code in currency_named(word, languages)}
    if not (wanted or money):
        return claim

    def found_in(passage: Passage) -> list[Span]:
        spans = set(claim.found_in(passage))
        for span in list(spans) if money else ():
            given = currency_beside(passage.text, *span)
            # `weight_pounds` names a currency too, and "5 lbs" is in its unit.
            in_unit = wanted & units_after(passage.text.folded, span[1], passage.languages)
            spans -= {span} if given and given.isdisjoint(money) and not in_unit else set()
        if "temperature-kelvin" in wanted:  # only here is 300K no 300,000
            spans = {span for span in spans if passage.text.cased[span[1] - 1] != "K"}
            kelvin = rf"(?<![\d.,-]){re.escape(str(claim.fact))}(?= ?K\b)"
            spans |= {found.span() for found in re.finditer(kelvin, passage.text.cased)}
        others, sums = passage.once(_in_other_units, wanted)
        return sorted((spans - others).union(sums.get(claim.fact, ())))

    return claim._replace(found_in=found_in)


def _in_other_units(
    passage: Passage, wanted: frozenset[str]
) -> tuple[set[Span], dict[Hashable, list[Span]]]:
    """Where an amount has another unit than the wanted one, and what those come to in it."""
    others: set[Span] = set()
    sums: dict[Hashable, list[Span]] = {}
    for parts in _amounts(passage) if wanted else ():
        if any(differ(given, wanted) for _, given in parts):
            others |= {(number.start, number.end) for number, _ in parts}
            sizes = [converted(number.values, given, wanted) for number, given in parts]
            if None not in sizes:
                span = (parts[0][0].start, parts[-1][0].end)
                sums.setdefault(sum(filter(None, sizes)), []).append(span)
    return others, sums


def _amounts(passage: Passage) -> Iterator[list[_Part]]:
    """Each number with its unit. Those of "1 hour and 30 minutes" come together."""
    folded, languages = passage.text.folded, passage.languages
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
