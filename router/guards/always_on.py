"""The checks that run whatever the type's `guards` lists.

`elided`, `cut_short` and `stand_ins` catch an answer that passes the schema but is not a real
value: one abridged with "...", a text cut to fit, a number clamped to its bound, or a placeholder.
These three check only a model's answer, and do not run when a receipt is verified.

`guarded_apply` is the `lost_words` guard, which checks every patch, whoever wrote it. It refuses
"tea and milk" becoming ["tea"], which the applier cannot see because it knows only structure.
Only the `remove` permission turns it off.
"""

import re
import unicodedata
from calendar import monthrange
from collections import Counter
from collections.abc import Iterator

from ...schemas.case import Case, Proposal
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue, Refused
from ...schemas.json.pointer import (
    all_covered,
    covered,
    get,
    label,
    leaves,
    members,
    parent,
    within,
)
from ...schemas.json.values import (
    MISSING,
    Json,
    exactly,
    is_number,
    parse_exact,
    parse_lossless,
    same,
)
from ...schemas.json_schema.normal_form import branches
from ...schemas.patch import Tier
from ...schemas.submission import is_answer
from ...schemas.text.claims import claim_of, is_elision, is_placeholder
from ...schemas.text.locales import conjunctions, languages_of
from ...schemas.text.passage import PROSE_WORDS, Passage
from ...schemas.text.words import SIGNS_IN_NAME, Text
from ..applier.apply import Applied, apply, refusal
from ..applier.authority import Authority, authority_of
from ..applier.diff import successors
from .change import FEW_WORDS, Doubt, ModelChange, Written, key_of
from .evidence import Support

_DAY = re.compile(r"([0-9]{4})-(0[1-9]|1[0-2])-([0-9]{2})")
# An amount with its unit, such as "12 months".
_COUNTED = re.compile(r"([0-9]{1,9})[ _-]?([^\W\d_]*)")
# A sign that a text is a code, an address or a URL, and not ordinary words.
_CODE = re.compile(r"[\d@]|://")
_SLOT = re.compile(r"\{[^{}]*\}")  # a template's {slot}
_PAST_MIDNIGHT = re.compile(r"(?:2[4-9]|[3-9][0-9]):")
# The words that the `lost_words` guard counts. `words.WORD` would be too lenient, as it cuts "A4"
# in two and drops the sign of "-5". In Thai, Japanese and Chinese, each character counts as a word.
_BY_CHARACTER = "\u0e00-\u0e7f\u3041-\u30fa\u3400-\u9fff"
_WHOLE_WORD = re.compile(
    rf"[{_BY_CHARACTER}]|(?:(?<!\w)-(?=[0-9]))?[^\W_{_BY_CHARACTER}]+{SIGNS_IN_NAME}"
)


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
    """Doubt each value that is padded, clamped or a placeholder, as it is no real answer.

    A bound or a placeholder is accepted if the request or other evidence really states it.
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
        # A text that ends in "..." is allowed if it has over 6 words and is no shorter than the old
        # text.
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
        # The old text names this option and another one too, as in "red or green".
        named = [(o, was.quotes(change.passage(str(o)))) for o in options if len(options) <= 200]
        own = [span for option, spans in named if same(option, new) for span in spans]
        others = [span for option, spans in named if not same(option, new) for span in spans]
        return bool(own) and any(all(b <= s or e <= a for s, e in own) for a, b in others)
    if is_number(new):  # one of several amounts was kept, as in "3 or 4"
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
    """Whether the old text had several dates or times, and the new text keeps only one."""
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
        return begins and was.length > PROSE_WORDS
    lost = Counter(was.words) - Counter(now.words)
    if Counter(now.words) - Counter(was.words):
        if begins and not was.quotes(now):  # cut mid-word: fine only for a code, as EUR for "euros"
            return was.length > 1 or len(now.letters) > 3 or not was.letters.isalpha()
        kept = len(was.words) - lost.total()
        reworded = was.is_prose and now.length > 1 and 2 * kept >= len(now.words)
        return reworded and not _CODE.search(now.text.cased) and bool(codes - {"type", "format"})
    if re.fullmatch(r"[^:\d]{1,30}:", was.text.cased.removesuffix(now.text.cased).strip()):
        return False  # only a label such as "Phone:" was dropped
    if (
        _CODE.search(now.text.cased)
        and not now.is_prose
        and not (begins and was.length == 1 and was.letters.isalnum() and "max_length" in codes)
    ):
        # Words around a code or an address may be dropped, unless they hold a second address or a
        # number, or the text was cut to fit `maxLength`.
        several = any(
            was.text.cased.count(mark) > now.text.cased.count(mark) > 0 for mark in ("@", "://")
        )
        figures = any(word.isdigit() and word.strip("0") for word in lost)
        return several or figures or (now.length > 1 and "max_length" in codes)
    return True


def guarded_apply(
    contract_type: ContractType, case: Case, proposal: Proposal, authority: Authority | None = None
) -> Applied | Refused:
    """Run the applier, and refuse its result if a text lost words.

    `authority` defaults to that of the proposal's tier.
    """
    authority = authority or authority_of(contract_type, proposal.tier, case.issues)
    applied = apply(contract_type, case, proposal, authority)
    if isinstance(applied, Refused) or not case.readable or not applied.findings.readable:
        return applied
    spared = (*authority.remove, *contract_type.computed)
    written = (operation["path"] for repair in proposal.repairs for operation in repair.patch)
    if all_covered(spared, written):
        return applied
    before, after = case.contract, parse_lossless(applied.text)
    lost = [
        path
        for path, old, new in successors(before, after, authority.failing)
        if _reshaping_loses(old, new, contract_type.locale(case.input.context))
    ]
    if proposal.tier is not Tier.DETERMINISTIC and not any(map(is_answer, proposal.repairs)):
        too_long = _too_long(contract_type, case)
        lost += [path for path in too_long if _loses(get(before, path), get(after, path))]
    faults = (_fault(authority, path) for path in lost if not covered(spared, path))
    return refusal(faults) or applied


def _fault(authority: Authority, path: str) -> Issue:
    return Issue("removal", path, f"the lost_words guard: {authority.removal(path).message}")


def _too_long(contract_type: ContractType, case: Case) -> Iterator[str]:
    """Yield the paths of the values that may have failed because of a `maxLength`."""
    for issue in case.issues:
        in_union = issue.code in ("any_of", "one_of")
        forms = contract_type.schema_index.at(issue.path).get("anyOf", ()) if in_union else ()
        if issue.code == "max_length" or any("maxLength" in form for form in forms):
            yield issue.path


def _reshaping_loses(before: Json, after: Json, locale: str | None) -> bool:
    """Whether a scalar lost some of its words in becoming a list or an object."""
    if unpacks(before, after):
        return False
    if isinstance(after, list):
        if not _word_counts(before) - _word_counts(after):
            return False
        return bool(
            _word_counts(_without_conjunctions(str(before), after, locale)) - _word_counts(after)
        )
    return isinstance(after, dict) and _loses(before, after)


def _without_conjunctions(text: str, items: list[Json], locale: str | None) -> str:
    """Remove "and" and "or" where they come before one of the items, since a list needs neither."""
    languages = languages_of(Text.of(text, locale))
    joining = "|".join(re.escape(word) for each in languages for word in conjunctions(each))
    starts = {str(leaf)[:20] for _, leaf in leaves(items[1:]) if leaf != ""}
    ahead = "|".join(map(re.escape, starts))
    # In languages such as Korean, the conjunction is attached to the end of the previous item.
    joint = rf"(?:(?<=[\s,])|(?<=[^\0-\u0dff]))(?:{joining})(?:\s+|(?<=[^\0-\u058f]))"
    return re.sub(rf"{joint}(?=(?i:{ahead}))", " ", text) if joining and ahead else text


def unpacks(before: Json, after: Json) -> bool:
    """Whether `before` is a string of JSON, and `after` is exactly the list or object in it."""
    if not (isinstance(before, str) and isinstance(after, dict | list)):
        return False
    try:
        return same(parse_exact(before.encode()), after)
    except ValueError:
        return False


def _loses(before: Json, after: Json) -> bool:
    """Whether a text lost any word. Texts of one or two words are exempt, as they may be codes."""
    return (words := _word_counts(before)).total() >= 3 and bool(words - _word_counts(after))


def _word_counts(value: Json) -> Counter[str]:
    """Count the words in a value and its keys, since "size: 4" loses nothing as {"size": 4}."""
    if not isinstance(value, dict | list):
        text = str(value) if isinstance(value, str | int | float) else ""
        text = text.casefold()
        # Python's `re` does not treat vowel signs as letters, so they are counted separately.
        marks = () if text.isascii() else (c for c in text if unicodedata.category(c)[0] == "M")
        return Counter([*_WHOLE_WORD.findall(text), *marks])
    words: Counter[str] = Counter()
    for key, item in members(value):
        words.update(_word_counts(item))
        if isinstance(key, str):
            words.update(_word_counts(key))
    return words
