"""Content that a model cut away to make a value fit, or left out to save itself the writing."""

import re
from collections import Counter

from ...schemas.json.pointer import get, leaves, parent, within
from ...schemas.json.values import MISSING, Json, exactly, is_number, same
from .change import Change, Written
from .claims import claim_of
from .passage import Passage
from .placeholders import is_elision

_CODE = re.compile(r"[\d@]|://")
_PROSE = 3
_MOMENTS = ("date", "time", "month")


def elides(change: Change, written: Written) -> bool:
    """Whether "..." or "(unchanged)" took a value's place, or was put in for a list's rest."""
    old = " ".join(str(leaf) for _, leaf in leaves(written.old) if leaf is not MISSING)
    for path, new in leaves(written.new, written.path):
        if not isinstance(new, str) or new in old or change.outline.choices(path, change.before):
            continue
        text = change.passage(new)
        # A new text may well end in dots, as long as it says something.
        if (
            is_elision(text, old)
            and (old.strip() or not text.letters)
            and not _says_more(text, old)
        ):
            return True
    return False


def _says_more(text: Passage, old: str) -> bool:
    return text.length > 6 and len(text.text.cased) >= len(old)


def cuts(change: Change, written: Written) -> bool:
    """Whether the new value is a part of the old one, and the rest said something."""
    path, old, new = written
    if _overwrites_item(change, written):
        return True
    if not isinstance(old, str) or isinstance(new, dict | list | bool) or new is None:
        return False
    was = change.passage(old)
    if options := change.outline.choices(path, change.before):
        named = [(o, was.quotes(change.passage(str(o)))) for o in options if len(options) <= 200]
        own = [span for option, spans in named if same(option, new) for span in spans]
        others = [span for option, spans in named if not same(option, new) for span in spans]
        return bool(own) and any(all(b <= s or e <= a for s, e in own) for a, b in others)
    if is_number(new):
        amounts = [m for m in was.of_kind("number") if not m.weak]
        several = len({m.values for m in amounts}) > 1
        return several and any(exactly(new) in m.values for m in amounts)
    now = change.passage(new)
    if _keeps_one_of_several(was, now):
        return True
    # A date is no shorter text than the one that it was read from.
    claim = claim_of(new, change.passage)
    return not (claim and claim.kind in _MOMENTS) and _shortens(change, path, was, now)


def _overwrites_item(change: Change, written: Written) -> bool:
    """A list's sound item, written over because the list as a whole broke its schema."""
    holder = parent(written.path)
    items = get(change.before, holder)
    if change.case.shaped or not isinstance(items, list) or written.old is MISSING:
        return False
    paths = {issue.path for issue in change.issues_at(written.path)}
    if holder not in paths or any(within(path, written.path) for path in paths):
        return False
    replaced = [each for each in change.every if parent(each.path) == holder]
    gone = sum(same(each.old, written.old) - same(each.new, written.old) for each in replaced)
    return gone >= sum(same(item, written.old) for item in items)


def _keeps_one_of_several(was: Passage, now: Passage) -> bool:
    for kind in ("date", "time") if now.letters[:1].isdigit() and now.length == 1 else ():
        news = set(map(_day_or_time, now.values(kind)))
        olds = (set(map(_day_or_time, m.values)) for m in was.of_kind(kind) if m.values)
        if {news.isdisjoint(readings) for readings in olds} == {True, False}:
            return True
    return False


def _day_or_time(value: Json) -> Json:
    return value[1:3] if len(value) == 4 else value


def _shortens(change: Change, path: str, was: Passage, now: Passage) -> bool:
    if not now.letters or len(now.letters) >= len(was.letters):
        return False
    codes = {issue.code for issue in change.issues_at(path)}
    begins = was.letters.startswith(now.letters)
    if codes and change.case.shaped:  # a rule may well ask for less, but not for half a sentence
        return begins and was.length > _PROSE
    lost = Counter(was.words) - Counter(now.words)
    if Counter(now.words) - Counter(was.words):
        if begins and not was.quotes(now):  # in the middle of a word, which may make a code: EUR
            return was.length > 1 or len(now.letters) > 3 or not was.letters.isalpha()
        kept = len(was.words) - lost.total()
        reworded = was.length >= _PROSE and now.length > 1 and 2 * kept >= len(now.words)
        return reworded and not _CODE.search(now.text.cased) and bool(codes - {"type", "format"})
    if re.fullmatch(r"[^:\d]{1,30}:", was.text.cased.removesuffix(now.text.cased).strip()):
        return False  # a label
    if (
        _CODE.search(now.text.cased)
        and now.length < _PROSE
        and not (begins and was.length == 1 and was.letters.isalnum() and "max_length" in codes)
    ):
        # Words around a code only introduce it, unless there is another code among them.
        several = any(
            was.text.cased.count(mark) > now.text.cased.count(mark) > 0 for mark in ("@", "://")
        )
        figures = any(word.isdigit() and word.strip("0") for word in lost)
        return several or figures or (now.length > 1 and "max_length" in codes)
    return True
