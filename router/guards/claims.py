"""What a value claims, as something that a passage either states or does not."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from ...schemas.json.values import Json, exactly, is_number
from ...schemas.written.dates import Parts
from ...schemas.written.mentions.days import months
from ...schemas.written.mentions.languages import languages_of
from ...schemas.written.mentions.names import other_names
from .passage import Passage, Span

_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]{1,30})?")
_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w.-]{1,100}")
_MONTH = re.compile(r"((?:19|20)[0-9]{2})-(0[1-9]|1[0-2])")
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue"})
_LINK = re.compile(r"https?://(?:www\.)?(\S{4,2000}?)/?")
_TIME_ZONE = re.compile(r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)/(\w+)")
_LONGEST_AMOUNT = 60


class Claim(NamedTuple):
    """Equal `fact`s are one fact, however they are written. `kind` is a mention's, or "text"."""

    kind: str
    fact: object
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
        stated = (m for m in passage.of_kind("number") if number in m.values)
        return [(m.start, m.end) for m in stated if not (sure and m.weak)]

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
    if _ADDRESS.fullmatch(own.text.folded):
        return _spoken(own.text.folded, passage)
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
        yield from other_names(text, languages_of(passage.text))
        yield from {text.translate(_UMLAUTS)} - {text}


def _either(passage: Passage, name: Passage) -> list[Span]:
    """A name, or a sign such as €."""
    if name.letters:
        return passage.quotes(name) if len(name.letters) > 1 or not name.letters.isascii() else []
    sign = rf"(?<![A-Za-z]){re.escape(name.text.cased)}"
    return [found.span() for found in re.finditer(sign, passage.text.cased)]


def _spoken(address: str, passage: Passage) -> list[Span]:
    """An address with a word for its marks, in any language: "noor at example dot net"."""
    word = r" ?[ (\[][^\W\d]{2,9}[ )\]] ?"
    pattern = re.escape(address).replace("@", word).replace(r"\.", rf"(?:\.|{word})")
    found = re.finditer(rf"(?<![\w.@-]){pattern}(?![\w@-]|\.\w)", passage.text.folded)
    return [each.span() for each in found]
