"""Numbers, with any language's separators and number words.

`read_number` is the strict reader for a text that is one number in digits. `find_numbers` searches
running text, where a number may be in digits, in words or in both: "2,5 Mio.", "3万5千".

The search has three steps. It first collects a run of adjacent tokens, each of which is digits or
a number word. It then adds the run up ("two", "hundred", "three" is 203). Last, it looks at the
text around the run for anything that changes the value or makes it unclear, such as "minus", "%"
or "a few". The number words come from CLDR and `word_lists.toml`, at the end of this file.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any, NamedTuple

from .locales import conjunctions, languages_of, load, number_marks, own_language
from .words import HANGUL, LETTER, UNSPACED, WORDS, Mention, Text, fold, only, plain_value

_DECIMAL_MARKS = ".,\u066b"
# Digits in groups of three, or in the Indian style: 12,34,567.
_GROUPED = re.compile(
    r"[1-9]\d{0,2}(?P<mark>[.,' \u00a0\u066c])\d{3}(?:(?P=mark)\d{3})*"
    r"|[1-9]\d?(?P<indian>[,\u066c])(?:\d\d(?P=indian))+\d{3}",
    re.ASCII,
)
_UNGROUPED = re.compile(r"0|[1-9]\d*", re.ASCII)
# These are grouped like a number, but are as likely a telephone number, a list or an IP address.
_NOT_AN_AMOUNT = re.compile(
    r"\+\d+(?:[ .\u00a0]\d{3}){2,}|\+\d{8,}|\d{3}(?: \d{3})+(?<!000)|\d{1,3}(?:\.[12]\d\d){3}",
    re.ASCII,
)


_HALF = "|".join(WORDS["halves"])
_FRACTION = "[\u00bc-\u00be\u2150-\u215e]"
# A fraction such as 1½ or 3/4, or else digits with any separators and an optional exponent.
_DIGITS = re.compile(
    rf"(?:(?P<units>\d{{1,9}})[ -]?)??(?:(?P<vulgar>{_FRACTION})"
    r"|(?<!\d)(?P<over>\d{1,3})[/\u2044](?P<under>[1-9]\d{0,2})(?![\d/]))"
    r"|(?:\d{1,3}(?:[ \u00a0]\d{3}(?!\d))+|\.?\d+)(?:[.,'/\u066b\u066c]\d+)*(?:e[+-]?\d\d?\b)?"
)
# Where a number may begin: at a digit, or at the first letter of a word.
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
# After a number, these leave its value unclear: a letter that may be a scale or a unit, a power,
# Chinese and Japanese words for "and a half", "or so" and "tenths", or a trailing minus sign.
_UNCLEAR_AFTER = re.compile(
    r"(?: [kKMB]|T)(?![A-Za-z\u00c0-\u024f])|[\u00b2\u00b3^]|(?![時时点點]半)[^\W\d]{0,2}半"
    r"|[几幾多余]|[成割](?![人年功])|-\Z"
)
_HALF_AFTER = re.compile(
    rf"(?: {LETTER}+)? (?:and an?|and one|und ein|et|y|e|с) ({_HALF})\b ?(\w*)"  # noqa: RUF001
)
# Before a number, these leave its value unclear: "a few hundred", or a Japanese minus triangle.
_VAGUE_BEFORE = re.compile(
    rf"(?:\b(?!halb \Z)(?:{_HALF}|couple|few|several|paar|quelques)(?: of)?(?: an?)?[ -]"
    r"|[数几幾\u25b2\u25b3])\Z"
)
_HALF_OF = re.compile(rf"\b({_HALF})(?: of)?(?: an?)?[ -]\Z")
_SOUTH_OR_WEST = re.compile(r" ?° ?[SW]\b|(?<=\.\d{4}) ?[SW]\b")
# After these words, "one" is a pronoun: "this one".
_PRONOUN = re.compile(r"\b(?:no|any|some|every|this|that|which|the|new|another) \Z")
# These words show that the "one" before them is a count: Japanese counters, and "only" or "single".
_JUST_ONE = re.compile(r"[つ個名枚台泊]| (?:seule?|sol[oa]|unic[oa]|einzige[nrs]?)\b")
# Chinese "kilogram" and similar units, which begin with the character for a thousand.
_KILO_UNIT = re.compile("千[克米瓦卡]")
_LONGEST_RUN = 24  # the most words and groups of digits in one number
# We look up the words for these numbers. Others are combinations, such as "two hundred three".
_SPELLED_NUMBERS = (*range(101), *range(200, 1001, 100), 2000, 10**6)


def read_number(text: str, locale: str | None) -> Decimal | None:
    """Parse a text that is exactly one number. Return None if it is invalid or ambiguous."""
    text = plain_value(text)
    if _NOT_AN_AMOUNT.fullmatch(text):
        return None
    # If the locale does not use a decimal comma, "1,2" is more likely a list or a typo.
    if re.fullmatch(r"[+-]?\d+,(?!\d{3}$)\d+", text) and (number_marks(locale) or ",")[0] != ",":
        return None
    return only(_number_readings(text, locale))


def _number_readings(text: str, locale: str | None) -> set[Decimal]:
    """Return every number that digits with separators may mean: "1,250" is 1250 or 1.25.

    The locale is used only to choose between several readings.
    """
    sign, digits = (text[0], text[1:]) if text.startswith(("+", "-")) else ("", text)
    by_mark = {
        mark: Decimal(sign + number)
        for mark in _DECIMAL_MARKS
        if (number := _with_decimal_mark(digits, mark)) is not None
    }
    readings = set(by_mark.values())
    if len(readings) > 1 and (own := number_marks(locale)) and any(mark in digits for mark in own):
        return {by_mark[own[0]]} if own[0] in by_mark else readings
    return readings


def _with_decimal_mark(digits: str, mark: str) -> str | None:
    """Rewrite the digits for `Decimal`, taking `mark` as the decimal mark. None if that fails."""
    integer, found, fraction = digits.partition(mark)
    if found and not (fraction.isascii() and fraction.isdigit()):
        return None
    if (found == "." and not integer) or _UNGROUPED.fullmatch(integer):
        return integer + (found and ".") + fraction
    if _GROUPED.fullmatch(integer):
        return re.sub(r"\D", "", integer) + (found and ".") + fraction
    return None


class _NumberWords(NamedTuple):
    """The number words of several languages together, in lower case and without accents."""

    numbers: dict[str, int]
    scales: dict[str, int]
    """Words that multiply, such as "dozen" and "million"."""
    foreign: frozenset[str]
    """The words that are neither English nor in the locale's language."""
    ordinals: frozenset[str]
    minus: tuple[str, ...]
    joiners: tuple[str, ...]
    """The words for "and", as in "two hundred and three"."""
    prefixes: frozenset[str]
    """Every prefix of every word, so that a search can stop as soon as nothing can match."""


class _NumberToken(NamedTuple):
    start: int
    end: int
    values: frozenset[Decimal]
    word: str = ""
    """The number word, or "" if the token is digits."""


def find_numbers(text: Text) -> Iterator[Mention]:
    """Find the numbers in a text, and the codes (such as INV-204) whose digits are not amounts."""
    words = _number_words(languages_of(text))
    codes = [
        Mention("code", *code.span(), frozenset(map(Decimal, re.findall(r"\d{1,40}", code[0]))))
        for code in _CODE.finditer(text.folded)
    ]
    yield from codes
    text, at = text.without(codes), 0
    while start := _START.search(text.folded, at):
        run = _run_at(text, start.start(), words)
        at = run[-1].end if run else start.end()
        if run:
            yield from _mentions_in(text, run, words)


def _run_at(text: Text, at: int, words: _NumberWords) -> list[_NumberToken]:
    """Collect the adjacent tokens that start at `at` and together make one number."""
    run = _word_at(text, at, words)
    while run and len(run) < _LONGEST_RUN:
        end = run[-1].end
        end += text.folded[end : end + 1] in (" ", "\u00a0") or (
            bool(run[-1].word) and text.folded[end : end + 1] == "-"
        )
        more = _word_at(text, end, words)
        for joiner in words.joiners if run[-1].word and not more else ():
            if text.folded.startswith(joiner, end):
                after = end + len(joiner)
                more = more or _word_at(text, after + text.folded.startswith(" ", after), words)
        # "2 million 5" is two numbers, but 1億2000万 is one.
        apart = more and not more[0].word and more[0].start > run[-1].end
        if apart and text.folded[more[-1].end : more[-1].end + 1] not in words.scales:
            break
        if not more or (more[0].start > run[-1].end and _total([*run, *more], words) is None):
            break
        run += more
    return run


def _word_at(text: Text, at: int, words: _NumberWords, depth: int = 0) -> list[_NumberToken]:
    """Split the word at `at` into tokens, if it consists entirely of number words or digits.

    "zweihundertdrei" does. "tenant" does not, although it begins with "ten".
    """
    folded = text.folded
    if digits := _DIGITS.match(folded, at):
        return [_NumberToken(at, digits.end(), _in_digits(digits, text))]
    found, spelled, end = [], "", at
    while end < len(folded) and not _KILO_UNIT.match(folded, end):
        spelled += " " if folded[end] in "-\u00a0" else folded[end]
        end += 1
        if spelled not in words.prefixes:
            break
        if (value := words.scales.get(spelled, words.numbers.get(spelled))) is not None:
            found.append(_NumberToken(at, end, frozenset([Decimal(value)]), spelled))
    for token in reversed(found):
        if not _IN_WORD.match(folded, token.end) or not _IN_WORD.match(folded, token.end - 1):
            return [token]
        rest = _word_at(text, token.end, words, depth + 1) if depth < 6 else []
        if rest and _total([token, *rest], words) is not None:
            return [token, *rest]
    return []


def _in_digits(found: re.Match[str], text: Text) -> frozenset[Decimal]:
    if found["vulgar"] or found["over"]:
        share = unicodedata.numeric(found["vulgar"]) if found["vulgar"] else None
        part = Decimal(str(share)) if share else Decimal(found["over"]) / int(found["under"])
        return frozenset([int(found["units"] or 0) + part])
    digits, _, power = found[0].partition("e")
    readings = _number_readings(digits, text.locale) if len(digits) <= 80 else set()
    # If the locale did not decide, read "2,500" and "2.500" as thousands. Hardly anyone writes
    # three decimals after a comma, or pads 2.5 with zeros.
    money = text.folded[found.end() : found.end() + 2].strip().startswith("€")
    if len(readings) > 1 and ("," in digits or digits.endswith("00") or money):
        readings = {max(readings)}
    return frozenset(n.scaleb(int(power)) if power else n for n in readings)


def _total(run: list[_NumberToken], words: _NumberWords) -> frozenset[Decimal] | None:
    """Add up a run of tokens. Return None if they cannot be one number, as in "three four".

    A word such as "thousand" multiplies the smaller parts before it. Digits such as "1.250" may
    have two values, so the run is added up once with the lower values and once with the higher.
    """
    if len(run) == 1:
        return run[0].values
    totals = set()
    for pick in (min, max):
        parts: list[Decimal] = []
        for token in run:
            if not token.values:
                return frozenset()
            value = pick(token.values)
            if token.word in words.scales or (token.word and value in (100, 1000) and parts):
                smaller = [part for part in parts if part < value]
                if parts and not smaller and parts[-1] % (10 * value) and value > 12:
                    return None
                smaller = parts if value == 12 else smaller
                parts = [*parts[: len(parts) - len(smaller)], sum(smaller or [Decimal(1)]) * value]
            elif not parts or _has_room(parts[-1], value, token, run[0]):
                parts.append(value)
            else:
                return None
        totals.add(Decimal(sum(parts)))
    return frozenset(totals)


def _has_room(before: Decimal, value: Decimal, token: _NumberToken, first: _NumberToken) -> bool:
    """Whether `value` fits into the trailing zeros of `before`, like 3 in "two hundred three"."""
    if not first.word and token.word and before in first.values:
        return False
    return (
        before >= 100 and value > 0 and before < 10**20 and not before % 10 ** len(str(int(value)))
    )


def _mentions_in(text: Text, run: list[_NumberToken], words: _NumberWords) -> Iterator[Mention]:
    """Turn a run of number tokens into a `Mention`, applying nearby text such as "minus" or "%"."""
    start, end, folded = run[0].start, run[-1].end, text.folded
    written, before = folded[start:end], folded[max(start - 24, 0) : start]
    lone_word = run[0].word if len(run) == 1 else ""
    is_whole_text = len(folded) < 80 and folded.strip() == written
    # Ignore short foreign words inside a sentence: "due" is two in Italian, "on" is ten in Turkish.
    is_short = len(lone_word) < (4 if text.cased.isascii() else 3) and lone_word.isascii()
    if lone_word in words.foreign and is_short and not is_whole_text:
        return

    values = _total(run, words) or frozenset()
    brackets = folded[start - 1 : start] + folded[end : end + 1]
    is_list = brackets == "[]" and written.count(",") > 1
    if (is_list or not values) and re.fullmatch(r"[\d,]+", written):  # such as 1,2,3 or 007
        for part in re.finditer(r"\d{1,40}", written):
            span, value = (start + part.start(), start + part.end()), frozenset([Decimal(part[0])])
            yield Mention("code" if part[0].startswith("0") else "number", *span, value)
        return

    values, end = _with_sign_and_suffix(values, text, run, words)
    last = run[-1].word
    if last:
        unclear = last in words.foreign and last.isascii() and len(last) < 3
    else:
        unclear = _is_beside_a_scale(before, folded[end : end + 12], words)
    if (share := _HALF_OF.search(before)) and lone_word in words.scales:  # "half a million"
        values, lone_word = frozenset(n / (4 if share[1] == "quarter" else 2) for n in values), ""
    elif unclear or _UNCLEAR_AFTER.match(text.cased, end) or _VAGUE_BEFORE.search(before):
        values = frozenset()

    # In most languages, the word for 1 is also the article "a", so it may not be a number. English
    # "one" and "once" are numbers, unless the locale is Spanish, where "once" is 11.
    counts = lone_word in ("one", "once") and own_language(text.locale) != "es"
    counts = counts or bool(_JUST_ONE.match(folded, end))
    is_article = values == {1} and not (counts and not _PRONOUN.search(before))
    is_syllable = len(lone_word) == 1 and re.match(f"[{HANGUL}]{{2}}", folded[start : start + 2])
    doubtful = is_article or is_syllable or lone_word in words.scales or lone_word in words.ordinals
    yield Mention("number", start, end, values, bool(lone_word and doubtful) and not is_whole_text)


def _with_sign_and_suffix(
    values: frozenset[Decimal], text: Text, run: list[_NumberToken], words: _NumberWords
) -> tuple[frozenset[Decimal], int]:
    """Apply a minus sign, and a suffix such as "k" or "%". Return the values and the new end."""
    start, end, folded = run[0].start, run[-1].end, text.folded
    written, before = re.escape(folded[start:end]), folded[max(start - 24, 0) : start]
    minus = any(f" {before}".endswith(f" {word} ") for word in words.minus)
    if minus or _SIGN.search(before) or _SOUTH_OR_WEST.match(text.cased, end):
        values = frozenset(value.copy_negate() for value in values)
    suffix = _MONEY_SCALE if before.endswith(("$", "£", "€")) else _LETTER_SCALE
    if (scale := suffix.match(text.cased, end)) and not run[-1].word:
        return frozenset(n * _SCALES[scale[0][-1].lower()] for n in values), scale.end()
    if re.match(r"[ \u00a0]?[%\u066a]", folded[end : end + 2]):
        values |= {value / 100 for value in values}
    elif half := _HALF_AFTER.match(folded, end):
        scaled = run[-1].word in words.scales or half[2] in words.scales or half[1] == "quarter"
        values = frozenset(() if scaled else (n + Decimal("0.5").copy_sign(n) for n in values))
    elif len(folded) < 80 and re.fullmatch(rf"\W*\(\W*{written}\W*\)\W*", folded):
        values |= {value.copy_negate() for value in values}  # accountants write a loss as (500)
    return values, end


def _is_beside_a_scale(before: str, after: str, words: _NumberWords) -> bool:
    """Whether digits are next to a word for "million" or the like that we cannot apply to them.

    The word may come first, as in Swahili's "milioni 2", or be abbreviated, as in "3 mill.".
    """
    word = before[:-1].rpartition(" ")[2] if before.endswith(" ") else ""
    if words.scales.get(word, 0) >= 1000 and (len(word) > 4 or word not in words.foreign):
        return True
    short = re.match(rf" ({LETTER}{{4,}})\.", after)
    return short is not None and any(scale.startswith(short[1]) for scale in words.scales)


@lru_cache(maxsize=32)
def _number_words(languages: tuple[str, ...]) -> _NumberWords:
    """Collect the languages' number words. If two languages share a word, the earlier one wins."""
    numbers: dict[str, int] = {}
    scales: dict[str, int] = {}
    foreign: set[str] = set()
    minus: set[str] = set()
    for language in languages:
        spelled = _cardinals(language)
        minus |= {word for word, value in spelled.items() if value < 0}
        for known, more in ((scales, _scales(language)), (numbers, spelled)):
            new = {w: v for w, v in more.items() if v >= 0 and not (w in numbers or w in scales)}
            known |= new
            if language not in (languages[0], "en"):
                foreign.update(new)
    has_latin_script = "de" in languages
    for language in WORDS["also_latin"] if has_latin_script else ():
        new = {w: v for w, v in _scales(language).items() if len(w) > 4 and w not in numbers}
        foreign.update(new.keys() - scales.keys())
        scales = new | scales
    places = _ordinals("en") | _ordinals(languages[0])
    ordinals = frozenset(places.keys() - numbers.keys() - scales.keys())
    numbers = {word: places[word] for word in ordinals} | numbers
    joiners = {fold(word) for each in languages for word in conjunctions(each, ("standard",))}
    prefixes = frozenset(w[:end] for w in (*numbers, *scales) for end in range(1, len(w) + 1))
    return _NumberWords(
        numbers, scales, frozenset(foreign), ordinals, tuple(minus), tuple(joiners), prefixes
    )


@cache
def _cardinals(language: str) -> dict[str, int]:
    """Return a language's counting words. Its word for "minus" is included with the value -1."""
    found: dict[str, int] = _spell(language, _SPELLED_NUMBERS) | WORDS["numbers"].get(language, {})
    for prefix in WORDS["prefixes"].get(language, ""):
        found = {prefix + word: n for word, n in found.items() if n > 1} | found
    # The word for "minus" is what remains of "minus seven" when "seven" is taken away.
    sevens = _spell(language, [7])
    for negative in _spell(language, [-7]):
        signs = {negative.removesuffix(word).strip() for word in sevens} - {negative, ""}
        found |= dict.fromkeys(signs, -1)
    return found


@cache
def _ordinals(language: str) -> dict[str, int]:
    return _spell(language, range(1, 32), "ORDINAL")


def _spell(language: str, numbers: Iterable[int], purpose: str = "CARDINAL") -> dict[str, int]:
    """Map each way to write these numbers in words to the number."""
    from unicode_rbnf import FormatPurpose

    found: dict[str, int] = {}
    if (engine := _spelling_engine(language)) is None:
        return found
    for number in numbers:
        # unicode_rbnf fails on some languages' rules. We skip the words that it cannot spell.
        with suppress(Exception):
            spellings = engine.format_number(number, FormatPurpose[purpose]).text_by_ruleset
            for word in map(fold, spellings.values()):
                if not re.search(r"\d", word):
                    found.setdefault(word, number)
                    found.setdefault(word.replace(" ", ""), number)
    return found


@cache
def _spelling_engine(language: str) -> Any:
    from unicode_rbnf import RbnfEngine

    is_supported = language in RbnfEngine.get_supported_languages()
    return RbnfEngine.for_language(language) if is_supported else None


@cache
def _scales(language: str) -> dict[str, int]:
    """Return words such as "million" and "Mio.", taken from CLDR's compact number formats."""
    found = dict(WORDS["scales"].get(language.partition("_")[0], {}))
    if (locale := load(language)) is None:
        return found
    for width in ("long", "short"):
        for patterns in locale.compact_decimal_formats.get(width, {}).values():
            for size, pattern in patterns.items():
                positive = pattern.pattern.partition(";")[0]
                zeros, word = positive.count("0"), re.sub("[0'.]", "", positive)
                # Skip single letters, which are just as often units: 5 m, 300 K, 2 t.
                if zeros and (word := fold(word)) and (len(word) > 1 or word > "\u3000"):
                    found.setdefault(word, int(size) // 10 ** (zeros - 1))
    return found
