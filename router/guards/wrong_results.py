"""The answers that a model gives when it only wants to satisfy the schema.

It clamps a number to its bound, writes a placeholder, abridges a value with "...", or cuts a text
to fit. These checks run at both tiers whatever the type's `guards` lists. They apply only to a
model's answer, and not to changes by a person or by tier 1, nor when a receipt is verified.
"""

import re
from calendar import monthrange
from collections import Counter
from collections.abc import Iterator

from ...schemas.issue import Issue
from ...schemas.json.pointer import covered, get, label, leaves, parent, within
from ...schemas.json.values import MISSING, Json, exactly, is_number, same
from ...schemas.json_schema.normal_form import branches
from ...schemas.text.claims import claim_of
from ...schemas.text.passage import Passage
from ...schemas.text.placeholders import is_elision, is_placeholder
from ..applier.authority import authority_of
from .change import FEW_WORDS, Doubt, ModelChange, Written, key_of
from .evidence import Support

_DAY = re.compile(r"([0-9]{4})-(0[1-9]|1[0-2])-([0-9]{2})")
# An amount with its unit, such as "12 months".
_COUNTED = re.compile(r"([0-9]{1,9})[ _-]?([^\W\d_]*)")
# A sign that a text is a code, an address or a URL, and not ordinary words.
_CODE = re.compile(r"[\d@]|://")
_PROSE_WORDS = 3
_SLOT = re.compile(r"\{[^{}]*\}")
_PAST_MIDNIGHT = re.compile(r"(?:2[4-9]|[3-9][0-9]):")


def elided(change: ModelChange) -> Iterator[Issue]:
    """Object to each value that the model abridged, as with "..." or "(unchanged)"."""
    for path in (each.path for each in change.written if _elides(change, each)):
        message = f"{label(path)} was left out or abridged; write every value in full"
        yield Issue("removal", path, message)


def cut_short(change: ModelChange) -> Iterator[Issue]:
    """Object to each value that keeps only a part of the old one, unless `remove` permits that."""
    authority = authority_of(change.ctx.contract_type, change.ctx.tier, change.case.issues)
    for each in change.written:
        if not covered(authority.remove, each.path) and _cuts(change, each):
            yield authority.removal(each.path)


def stand_ins(change: ModelChange) -> Iterator[Doubt]:
    """Doubt each value that is padded, clamped or a placeholder: the model had no real answer.

    A bound or a placeholder is fine if some text really states it.
    """
    support = Support(change)
    for written, path, value in change.leaves():
        if isinstance(value, str) and _is_padded(change, written, value):
            yield Doubt(path, f"the answer for {label(path)} is only padded to its length")
            continue
        if _is_clamped(change, written, path, value) or _is_clamped_date_or_time(written, value):
            what = "is only the schema's bound, which nothing states"
        elif isinstance(value, str) and _is_placeholder(change, path, value):
            what = "is a placeholder"
        else:
            continue
        if not support.stated(written, path, value):
            yield Doubt(path, f"the answer for {label(path)} {what}")


def _is_placeholder(change: ModelChange, path: str, text: str) -> bool:
    filler = is_placeholder(change.passage(text), change.passage(key_of(path)))
    return filler and not change.options(path, text)


def _is_padded(change: ModelChange, written: Written, text: str) -> bool:
    """Whether a text that was too short was only lengthened with spaces or punctuation."""
    too_short = any(issue.code == "min_length" for issue in change.issues_at(written.path))
    old = written.old if isinstance(written.old, str) and too_short else ""
    return bool(old) and old in text and not any(map(str.isalnum, text.replace(old, "", 1)))


def _is_clamped(change: ModelChange, written: Written, path: str, value: Json) -> bool:
    """Whether a number was only moved to its bound, rounded to a multiple, or cut short."""
    if isinstance(value, str) and isinstance(written.old, str):
        return _is_clamped_option(change, path, written.old, value)
    if not is_number(value) or path != written.path:
        return False
    new, (least, most) = exactly(value), change.bounds(path)
    olds: set[Json] = set()
    if isinstance(written.old, str):
        olds = change.passage(written.old).values("number")
    elif is_number(written.old):
        olds = {old := exactly(written.old)}
        steps = (form.get("multipleOf", "") for form in branches(change.schema(path)))
        if any(is_number(step) and 0 < abs(new - old) < exactly(step) for step in steps):
            return True
        was, now = f"{old:f}", f"{new:f}"
        cut = was.isdigit() and was.startswith(now) and was.removeprefix(now).strip("0")
        if cut and any(old > bound for bound in most):
            return True
    return any((new in least and old < new) or (new in most and old > new) for old in olds)


def _is_clamped_option(change: ModelChange, path: str, old: str, new: str) -> bool:
    """Whether an amount outside the options became the nearest: "18 months" to "12 months"."""
    if not (was := _COUNTED.fullmatch(old)) or not (now := _COUNTED.fullmatch(new)):
        return False
    options = map(str, change.schema_index.choices(path, change.before))
    sizes = [int(each[1]) for each in map(_COUNTED.fullmatch, options) if each]
    beyond = bool(sizes) and not min(sizes) <= int(was[1]) <= max(sizes)
    return beyond and was[2] == now[2] and int(now[1]) in (min(sizes), max(sizes))


def _is_clamped_date_or_time(written: Written, value: Json) -> bool:
    """Whether 30 February became the last day of February, or 25:30 became 23:59."""
    old = written.old
    if not (isinstance(old, str) and isinstance(value, str)):
        return False
    was, now = _DAY.match(old), _DAY.match(value)
    if was and now:
        last = monthrange(int(now[1]) or 2000, int(now[2]))[1]
        return was.group(1, 2) == now.group(1, 2) and int(was[3]) > int(now[3]) == last
    return value.startswith("23:59") and bool(_PAST_MIDNIGHT.match(old))


def _elides(change: ModelChange, written: Written) -> bool:
    """Whether "..." or "(unchanged)" replaced a value, or stands for the rest of a list."""
    old = " ".join(str(leaf) for _, leaf in leaves(written.old) if leaf is not MISSING)
    for path, new in leaves(written.new, written.path):
        if not isinstance(new, str) or new in old or change.options(path, new):
            continue
        text = change.passage(new)
        # A new text may end in dots, as long as it is a real text and no shorter than the old one.
        says_more = text.length > 6 and len(new) >= len(old)
        if is_elision(text, old) and (old.strip() or not text.letters) and not says_more:
            return True
    return False


def _cuts(change: ModelChange, written: Written) -> bool:
    """Whether the new value is only a part of the old one, and the lost part had meaning."""
    path, old, new = written
    if _overwrites_item(change, written):
        return True
    if not isinstance(old, str) or isinstance(new, dict | list | bool) or new is None:
        return False
    was = change.passage(old)
    if options := change.options(path, new):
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
    # "2027-03-04" is shorter than "4 March 2027", but nothing was lost.
    claim = claim_of(new, change.passage)
    return not (claim and claim.kind in ("date", "time", "month")) and _shortens(
        change, path, was, now
    )


def _overwrites_item(change: ModelChange, written: Written) -> bool:
    """Whether a valid list item was overwritten to cure an issue with the list as a whole."""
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
    """Whether the old text had several dates or times, and the new one is just one of them."""
    for kind in ("date", "time") if now.letters[:1].isdigit() and now.length == 1 else ():
        news = set(map(_day_or_time, now.values(kind)))
        olds = (set(map(_day_or_time, m.values)) for m in was.of_kind(kind) if m.values)
        if {news.isdisjoint(readings) for readings in olds} == {True, False}:
            return True
    return False


def _day_or_time(value: Json) -> Json:
    """Reduce a date to its month and day, so that years do not matter. A time stays as it is."""
    return value[1:3] if len(value) == 4 else value


def _drops_most(change: ModelChange, path: str, was: Passage, now: Passage) -> bool:
    """Whether a valid text was replaced by a few words, such as a whole prompt by "text"."""
    if now.is_prose and covered(change.composed, path):
        return False
    if (template := _SLOT.sub(" ", was.text.cased)) != was.text.cased:
        around = Counter(change.passage(template).words)
        if not around:  # an unfilled {slot} may be replaced by a value from the request
            return "{" not in now.text.cased and not any(t.quotes(now) for t in change.request)
        return 2 * (around - Counter(now.words)).total() > around.total()
    is_free_text = was.length > FEW_WORDS or (was.is_prose and bool(was.quotes(now)))
    is_its_code = _CODE.search(now.text.cased) and was.quotes(now)
    return is_free_text and 2 * now.length < was.length and not is_its_code


def _shortens(change: ModelChange, path: str, was: Passage, now: Passage) -> bool:
    """Whether the new text is the old one with content cut off, and not a real correction."""
    if not now.letters or len(now.letters) >= len(was.letters):
        return False
    codes = {issue.code for issue in change.issues_at(path)}
    begins = was.letters.startswith(now.letters)
    if (change.case.shaped or not codes) and _drops_most(change, path, was, now):
        return True
    if codes and change.case.shaped:  # a rule may ask for a shorter text, but not half a sentence
        return begins and was.length > _PROSE_WORDS
    lost = Counter(was.words) - Counter(now.words)
    if Counter(now.words) - Counter(was.words):
        if begins and not was.quotes(now):  # cut mid-word; only a code like EUR for "euros" is fine
            return was.length > 1 or len(now.letters) > 3 or not was.letters.isalpha()
        kept = len(was.words) - lost.total()
        reworded = was.length >= _PROSE_WORDS and now.length > 1 and 2 * kept >= len(now.words)
        return reworded and not _CODE.search(now.text.cased) and bool(codes - {"type", "format"})
    if re.fullmatch(r"[^:\d]{1,30}:", was.text.cased.removesuffix(now.text.cased).strip()):
        return False  # only a label such as "Phone:" was dropped
    if (
        _CODE.search(now.text.cased)
        and now.length < _PROSE_WORDS
        and not (begins and was.length == 1 and was.letters.isalnum() and "max_length" in codes)
    ):
        # The words around a code or an address may go, unless they include another one.
        several = any(
            was.text.cased.count(mark) > now.text.cased.count(mark) > 0 for mark in ("@", "://")
        )
        figures = any(word.isdigit() and word.strip("0") for word in lost)
        return several or figures or (now.length > 1 and "max_length" in codes)
    return True
