"""The `lost_words` guard: a text that is reshaped or shortened must keep its words.

It stands around every change, whoever made it and whatever `guards` lists. Only `remove` lifts it.
"""

import re
from collections import Counter
from collections.abc import Iterator

from ...schemas.case import Case, Proposal
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue, Refused
from ...schemas.json.pointer import all_covered, covered, get, leaves, members
from ...schemas.json.values import Json, parse_exact, parse_lossless, same
from ...schemas.patch import Tier
from ...schemas.resubmission import is_answer
from ...schemas.text.locales import conjunctions, languages_of
from ...schemas.text.words import Text, exact_words
from ..applier.apply import Applied, apply, refusal
from ..applier.authority import Authority
from ..applier.grants import authority_of
from ..applier.loss import successors


def guarded_apply(
    contract_type: ContractType, case: Case, proposal: Proposal, authority: Authority | None = None
) -> Applied | Refused:
    """The applier's result, unless it loses words. By default the tier's own authority holds."""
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
    for issue in case.issues:
        in_union = issue.code in ("any_of", "one_of")
        forms = contract_type.outline.at(issue.path).get("anyOf", ()) if in_union else ()
        if issue.code == "max_length" or any("maxLength" in form for form in forms):
            yield issue.path


def _reshaping_loses(before: Json, after: Json, locale: str | None) -> bool:
    """Whether a scalar lost some of its words in becoming a list or an object."""
    if unpacks(before, after):
        return False
    if isinstance(after, list):
        if not _words(before) - _words(after):
            return False
        return bool(_words(_unjoined(str(before), after, locale)) - _words(after))
    return isinstance(after, dict) and _loses(before, after)


def _unjoined(text: str, items: list[Json], locale: str | None) -> str:
    """The text without any language's "and" and "or" where they stand before one of the items."""
    languages = languages_of(Text.of(text, locale))
    joining = "|".join(re.escape(word) for each in languages for word in conjunctions(each))
    starts = {str(leaf)[:20] for _, leaf in leaves(items[1:]) if leaf != ""}
    ahead = "|".join(map(re.escape, starts))
    # One that is written onto the item before it, as Korean's is, follows a letter.
    joint = rf"(?:(?<=[\s,])|(?<=[^\0-\u0dff]))(?:{joining})(?:\s+|(?<=[^\0-\u058f]))"
    return re.sub(rf"{joint}(?=(?i:{ahead}))", " ", text) if joining and ahead else text


def unpacks(before: Json, after: Json) -> bool:
    """Whether a text that held a list or an object as JSON has become just that."""
    if not (isinstance(before, str) and isinstance(after, dict | list)):
        return False
    try:
        return same(parse_exact(before.encode()), after)
    except ValueError:
        return False


def _loses(before: Json, after: Json) -> bool:
    """Whether a text of three words or more lacks any of them now. A shorter one may be a code."""
    return (words := _words(before)).total() >= 3 and bool(words - _words(after))


def _words(value: Json) -> Counter[str]:
    """A key counts, since "size: 4" loses nothing as {"size": 4}."""
    if not isinstance(value, dict | list):
        text = str(value) if isinstance(value, str | int | float) else ""
        return Counter(exact_words(text.casefold()))
    words: Counter[str] = Counter()
    for key, item in members(value):
        words.update(_words(item))
        if isinstance(key, str):
            words.update(_words(key))
    return words
