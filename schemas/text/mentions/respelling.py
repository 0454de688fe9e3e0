"""A text with digits where a date or a time may have words, or the year of another era."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from decimal import Decimal

from .days import full_year
from .mention import Mention, Text

_Swap = tuple[int, int, str]

_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925, "民國": 1911, "民国": 1911}
_YEAR = re.compile(
    rf"(?P<era>{'|'.join(_ERAS)}) ?(?P<count>\d{{1,3}}|元)(?= ?年)"
    r"|(?P<spelled>[\u3007零一二三四五六七八九]{4})(?=年)"
    r"|(?<=[\u0e00-\u0e7f.] )(?:พ\.ศ\. ?)?(?P<buddhist>2[45]\d\d)(?!\d)"
)
_AFTER_MONTH = re.compile(r"(?<=\d-[A-Za-z]{3}-)\d\d(?!\d)")


class Respelling:
    """`text` reads "3 pm" for "three pm". It is None where the text has nothing to respell."""

    def __init__(self, text: Text, numbers: Iterable[Mention]) -> None:
        pieces, at, length = [], 0, 0
        self._places: list[tuple[int, int, int, int]] = []
        swaps = [*_years(text), *_worded(text, numbers)]
        for start, end, digits in sorted(swaps, key=lambda swap: (swap[0], -swap[1])):
            if start >= at:
                length += start - at
                self._places.append((length, length + len(digits), start, end))
                pieces += [(text.cased[at:start], text.folded[at:start]), (digits, digits)]
                at, length = end, length + len(digits)
        cased, folded = zip(*pieces, (text.cased[at:], text.folded[at:]), strict=True)
        self.text = Text("".join(cased), "".join(folded), text.locale) if pieces else None

    def in_original(self, found: Mention) -> Mention:
        return found._replace(start=self._back(found.start), end=self._back(found.end))

    def _back(self, place: int) -> int:
        if not (index := bisect_right(self._places, place, key=lambda each: each[0])):
            return place
        _, new_end, start, end = self._places[index - 1]
        return start if place < new_end else end + place - new_end


def _years(text: Text) -> Iterator[_Swap]:
    for found in _AFTER_MONTH.finditer(text.cased):
        yield *found.span(), str(full_year(found[0]))
    if text.cased.isascii():
        return
    for found in _YEAR.finditer(text.cased):
        if found["era"]:
            yield *found.span(), str(_ERAS[found["era"]] + int(found["count"].replace("元", "1")))
        elif found["spelled"]:
            yield *found.span(), "".join(f"{unicodedata.numeric(c):.0f}" for c in found[0])
        elif re.search("[\u0e00-\u0e7f]", text.cased[max(found.start() - 4, 0) : found.start()]):
            yield *found.span(), str(int(found["buddhist"]) - 543)


def _worded(text: Text, numbers: Iterable[Mention]) -> Iterator[_Swap]:
    for number in numbers:
        if len(number.values) == 1 and text.folded[number.start].isalpha():
            (value,) = number.values
            if number.kind == "number" and isinstance(value, Decimal) and value in range(60):
                yield number.start, number.end, str(int(value))
