"""Numbers in running text: in digits, in words, or in both, as in "2,5 Mio." and "3万5千"."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from ..numbers import number_readings
from .languages import HALF, Lexicon, languages_of, lexicon, own_language
from .mention import HANGUL, LETTER, UNSPACED, Mention, Text

_FRACTION = "[\u00bc-\u00be\u2150-\u215e]"
_DIGITS = re.compile(
    rf"(?:(?P<units>\d{{1,9}})[ -]?)??(?:(?P<vulgar>{_FRACTION})"
    r"|(?<!\d)(?P<over>\d{1,3})[/\u2044](?P<under>[1-9]\d{0,2})(?![\d/]))"
    r"|(?:\d{1,3}(?:[ \u00a0]\d{3}(?!\d))+|\.?\d+)(?:[.,'/\u066b\u066c]\d+)*(?:e[+-]?\d\d?\b)?"
)
_START = re.compile(
    rf"\d|(?<![\w.])\.\d|{_FRACTION}|[{UNSPACED}]|(?<![^\W\d_{UNSPACED}])(?<![\u0900-\u0dff]){LETTER}"
)
_IN_WORD = re.compile(rf"(?![{UNSPACED}{HANGUL}]){LETTER}")
# Digits inside a name, a telephone number or a version: A4, INV-204, 555-0132, 1-2-3.
_CODE = re.compile(
    r"(?<![a-z])(?!(?<=\d)e[+-]?\d\d?\b)(?!(?:x|rs|usd|eur|gbp|chf|inr|jpy)\d)"
    r"(?![a-uw-z]{1,3}\d{1,3}(?:(?:[.,]\d{3})+|[.,]\d\d)(?!\w|[-./]\d\d?\b))"  # Rp1.500.000, RM9.90
    r"[a-z]+[-_]?\d+(?:[-_./a-z]{1,3}\d+)*"
    r"|(?<![\d.,])(?:\d+(?:-\d+){2,}|\d+-0\d+|\+\d{1,3}(?:[ ().-]{1,2}\d{2,}){2,}"
    r"|0\d{1,4}(?:[ /-]\d{2,8}){2,}|\(\d{2,4}\) ?\d{3,5}[ -]\d{4})"
)
_SIGN = re.compile(r"(?<![\w.%\0])(?<![\d\0] )[-\u2013][$\u00a3\u00a5\u20ac]?\Z")
_LETTER_SCALE = re.compile(r"[kKMB](?![A-Za-z\u00c0-\u024f])")
_MONEY_SCALE = re.compile(r" ?[kKmMbB](?![A-Za-z\u00c0-\u024f])")
_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9}
# A letter that may be a scale or a unit, a power, a half, "odd", tenths or a ledger's minus.
_UNCLEAR_AFTER = re.compile(
    r"(?: [kKMB]|T)(?![A-Za-z\u00c0-\u024f])|[\u00b2\u00b3^]|(?![時时点點]半)[^\W\d]{0,2}半"
    r"|[几幾多余]|[成割](?![人年功])|-\Z"
)
_HALF_AFTER = re.compile(rf"(?: {LETTER}+)? (?:and an?|and one|und ein|et|y|e|с) ({HALF})\b ?(\w*)")  # noqa: RUF001
_VAGUE_BEFORE = re.compile(
    rf"(?:\b(?!halb \Z)(?:{HALF}|couple|few|several|paar|quelques)(?: of)?(?: an?)?[ -]"
    r"|[数几幾\u25b2\u25b3])\Z"
)
_HALF_OF = re.compile(rf"\b({HALF})(?: of)?(?: an?)?[ -]\Z")
_SOUTH_OR_WEST = re.compile(r" ?° ?[SW]\b|(?<=\.\d{4}) ?[SW]\b")
_PRONOUN = re.compile(r"\b(?:no|any|some|every|this|that|which|the|new|another) \Z")
_JUST_ONE = re.compile(r"[つ個名枚台泊]| (?:seule?|sol[oa]|unic[oa]|einzige[nrs]?)\b")
_KILO_UNIT = re.compile("千[克米瓦卡]")
_LONGEST_RUN = 24


class _Atom(NamedTuple):
    start: int
    end: int
    values: frozenset[Decimal]
    word: str = ""
    """Empty for digits."""


def amounts(text: Text) -> Iterator[Mention]:
    words = lexicon(languages_of(text))
    codes = [
        Mention("code", *code.span(), frozenset(map(Decimal, re.findall(r"\d{1,40}", code[0]))))
        for code in _CODE.finditer(text.folded)
    ]
    yield from codes
    text, at = text.without(codes), 0
    while start := _START.search(text.folded, at):
        run = _run(text, start.start(), words)
        at = run[-1].end if run else start.end()
        if run:
            yield from _mentioned(text, run, words)


def _run(text: Text, at: int, words: Lexicon) -> list[_Atom]:
    """The atoms from `at` that make one number."""
    run = _word(text, at, words)
    while run and len(run) < _LONGEST_RUN:
        end = run[-1].end
        end += text.folded[end : end + 1] in (" ", "\u00a0") or (
            bool(run[-1].word) and text.folded[end : end + 1] == "-"
        )
        more = _word(text, end, words)
        for joiner in words.joiners if run[-1].word and not more else ():
            if text.folded.startswith(joiner, end):
                after = end + len(joiner)
                more = more or _word(text, after + text.folded.startswith(" ", after), words)
        # "2 million 5" is two numbers, but 1億2000万 is one.
        apart = more and not more[0].word and more[0].start > run[-1].end
        if apart and text.folded[more[-1].end : more[-1].end + 1] not in words.scales:
            break
        if not more or (more[0].start > run[-1].end and _total([*run, *more], words) is None):
            break
        run += more
    return run


def _word(text: Text, at: int, words: Lexicon, depth: int = 0) -> list[_Atom]:
    """The atoms of one written word, which must be all number: "zweihundertdrei", not "tenant"."""
    folded = text.folded
    if digits := _DIGITS.match(folded, at):
        return [_Atom(at, digits.end(), _in_digits(digits, text))]
    found, spelled, end = [], "", at
    while end < len(folded) and not _KILO_UNIT.match(folded, end):
        spelled += " " if folded[end] in "-\u00a0" else folded[end]
        end += 1
        if spelled not in words.starts:
            break
        if (value := words.scales.get(spelled, words.numbers.get(spelled))) is not None:
            found.append(_Atom(at, end, frozenset([Decimal(value)]), spelled))
    for atom in reversed(found):
        if not _IN_WORD.match(folded, atom.end) or not _IN_WORD.match(folded, atom.end - 1):
            return [atom]
        rest = _word(text, atom.end, words, depth + 1) if depth < 6 else []
        if rest and _total([atom, *rest], words) is not None:
            return [atom, *rest]
    return []


def _in_digits(found: re.Match[str], text: Text) -> frozenset[Decimal]:
    if found["vulgar"] or found["over"]:
        share = unicodedata.numeric(found["vulgar"]) if found["vulgar"] else None
        part = Decimal(str(share)) if share else Decimal(found["over"]) / int(found["under"])
        return frozenset([int(found["units"] or 0) + part])
    digits, _, power = found[0].partition("e")
    readings = number_readings(digits, text.locale) if len(digits) <= 80 else set()
    # With no locale to say: hardly anyone writes three decimals after a comma, or 2.500 for 2.5.
    money = text.folded[found.end() : found.end() + 2].strip().startswith("€")
    if len(readings) > 1 and ("," in digits or digits.endswith("00") or money):
        readings = {max(readings)}
    return frozenset(n.scaleb(int(power)) if power else n for n in readings)


def _total(run: list[_Atom], words: Lexicon) -> frozenset[Decimal] | None:
    """What the atoms add up to, or None if they are not one number."""
    if len(run) == 1:
        return run[0].values
    totals = set()
    for pick in (min, max):
        parts: list[Decimal] = []
        for atom in run:
            if not atom.values:
                return frozenset()
            value = pick(atom.values)
            if atom.word in words.scales or (atom.word and value in (100, 1000) and parts):
                smaller = [part for part in parts if part < value]
                if parts and not smaller and parts[-1] % (10 * value) and value > 12:
                    return None
                smaller = parts if value == 12 else smaller
                parts = [*parts[: len(parts) - len(smaller)], sum(smaller or [Decimal(1)]) * value]
            elif not parts or _has_room(parts[-1], value, atom, run[0]):
                parts.append(value)
            else:
                return None
        totals.add(Decimal(sum(parts)))
    return frozenset(totals)


def _has_room(before: Decimal, value: Decimal, atom: _Atom, first: _Atom) -> bool:
    """Whether `value` fits in the zeros of a round number that a word has made."""
    if not first.word and atom.word and before in first.values:
        return False
    return (
        before >= 100 and value > 0 and before < 10**20 and not before % 10 ** len(str(int(value)))
    )


def _mentioned(text: Text, run: list[_Atom], words: Lexicon) -> Iterator[Mention]:
    start, end, folded = run[0].start, run[-1].end, text.folded
    written, alone = folded[start:end], run[0].word if len(run) == 1 else ""
    whole = len(folded) < 80 and folded.strip() == written
    # "due" is two in Italian, and "on" is ten in Turkish.
    too_short = len(alone) < (4 if text.cased.isascii() else 3) and alone.isascii()
    if alone in words.foreign and too_short and not whole:
        return
    values = _total(run, words) or frozenset()
    in_brackets = (
        folded[start - 1 : start] + folded[end : end + 1] == "[]" and written.count(",") > 1
    )
    if (in_brackets or not values) and re.fullmatch(r"[\d,]+", written):  # a list, or 007
        for part in re.finditer(r"\d{1,40}", written):
            span, value = (start + part.start(), start + part.end()), frozenset([Decimal(part[0])])
            yield Mention("code" if part[0].startswith("0") else "number", *span, value)
        return
    before = folded[max(start - 24, 0) : start]
    minus = any(f" {before}".endswith(f" {word} ") for word in words.minus)
    if minus or _SIGN.search(before) or _SOUTH_OR_WEST.match(text.cased, end):
        values = frozenset(value.copy_negate() for value in values)
    scale = (_MONEY_SCALE if before.endswith(("$", "£", "€")) else _LETTER_SCALE).match(
        text.cased, end
    )
    if scale and not run[-1].word:
        values, end = frozenset(n * _SCALES[scale[0][-1].lower()] for n in values), scale.end()
    elif re.match(r"[ \u00a0]?[%\u066a]", folded[end : end + 2]):
        values |= {value / 100 for value in values}
    elif half := _HALF_AFTER.match(folded, end):
        scaled = run[-1].word in words.scales or half[2] in words.scales or half[1] == "quarter"
        values = frozenset(() if scaled else (n + Decimal("0.5").copy_sign(n) for n in values))
    elif len(folded) < 80 and re.fullmatch(rf"\W*\(\W*{re.escape(written)}\W*\)\W*", folded):
        values |= {value.copy_negate() for value in values}  # as accounts write a loss
    last = run[-1].word
    short_scale = last in words.foreign and last.isascii() and len(last) < 3
    unclear = short_scale if last else _beside_a_scale(before, folded[end : end + 12], words)
    if (share := _HALF_OF.search(before)) and alone in words.scales:
        values, alone = frozenset(n / (4 if share[1] == "quarter" else 2) for n in values), ""
    elif unclear or _UNCLEAR_AFTER.match(text.cased, end) or _VAGUE_BEFORE.search(before):
        values = frozenset()
    # In most languages the word for one is also the article.
    counts = alone in ("one", "once") and own_language(text.locale) != "es"
    counts = counts or bool(_JUST_ONE.match(folded, end))
    article = values == {1} and not (counts and not _PRONOUN.search(before))
    in_word = len(alone) == 1 and re.match(f"[{HANGUL}]{{2}}", folded[start : start + 2])
    other_word = article or in_word or alone in words.scales or alone in words.ordinals
    weak = bool(alone and other_word) and not whole
    yield Mention("number", start, end, values, weak)


def _beside_a_scale(before: str, after: str, words: Lexicon) -> bool:
    """Whether a scale comes first, as in Swahili's "milioni 2", or is cut short: "3 mill."."""
    word = before[:-1].rpartition(" ")[2] if before.endswith(" ") else ""
    if words.scales.get(word, 0) >= 1000 and (len(word) > 4 or word not in words.foreign):
        return True
    short = re.match(rf" ({LETTER}{{4,}})\.", after)
    return short is not None and any(scale.startswith(short[1]) for scale in words.scales)
