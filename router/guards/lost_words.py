"""The `lost_words` guard: a text that is reshaped or shortened must keep all of its words.

It refuses "tea and milk" becoming ["tea"], which the applier cannot see because it knows only
structure. It checks every change, whoever made it and whatever the type's `guards` lists. Only the
`remove` permission turns it off.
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
from ...schemas.submission import is_answer
from ...schemas.text.locales import conjunctions, languages_of
from ...schemas.text.words import Text, exact_words
from ..applier.apply import Applied, apply, refusal
from ..applier.authority import Authority, authority_of
from ..applier.diff import successors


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
        return Counter(exact_words(text.casefold()))
    words: Counter[str] = Counter()
    for key, item in members(value):
        words.update(_word_counts(item))
        if isinstance(key, str):
            words.update(_word_counts(key))
    return words
