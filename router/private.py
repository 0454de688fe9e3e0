"""Keeps private values out of the records that the flow writes.

Masking happens at three points, so that no other stage has to think about it:

- The validator masks the text of each issue as it reports the issue.
- After each stage, `masked_conclusion` masks the case's other text, and notes the private paths.
- The verdict masks the issues' paths and candidates, which the repairs needed until then.

A record keeps its input, its contract and its patches unmasked. Code that shows those to a person
must first get a mask from `mask_of`. Prompts are masked in `model_repair/`.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from ..schemas.case import Case, Conclusion
from ..schemas.contract_type import ContractType
from ..schemas.issue import Issue
from ..schemas.json.pointer import find, join, split, walk
from ..schemas.json.values import MISSING, Json, parse_again, parse_exact
from ..schemas.outcome import Outcome
from ..schemas.private.mask import Mask
from ..schemas.private.places import Privacy
from .history import documents, last_document

EVERYTHING = ("",)
"""As a record's `private` paths, this masks everything. It is used when the paths are unknown."""

NO_MASK = Mask((), MISSING)
_MAX_PATTERNS = 100


def mask_of(record: Outcome | Case) -> Mask:
    """The mask for a stored record. It uses the record's own `private` field, and needs no type."""
    document = _document(record)
    earlier = _earlier_values(record, record.private, None)
    return Mask(
        record.private, document, set(record.known_keys or ()), earlier, issues=record.issues
    )


def mask_for(
    contract_type: ContractType,
    record: Outcome | Case,
    kind: type[Mask] = Mask,
    also: Iterable[Json] = (),
) -> Mask:
    """The mask for a record whose type is available. This is more exact than `mask_of`."""
    if (privacy := contract_type.privacy) is None:
        return NO_MASK
    document = _document(record)
    earlier = _earlier_values(record, (), contract_type)
    return privacy.mask(document, record.issues, chain(earlier, also), kind)


def _private_paths(privacy: Privacy, mask: Mask) -> tuple[str, ...]:
    """The path patterns that a record stores for `mask_of`. A private key in them becomes `*`."""
    patterns = dict.fromkeys(privacy.pattern(path, mask.document) for path in mask.paths)
    if len(patterns) > _MAX_PATTERNS:
        return EVERYTHING

    def public(key: str) -> str:
        return key if key in privacy.known_keys or key == "*" or mask.text(key) == key else "*"

    return tuple(dict.fromkeys(join(map(public, split(each))) for each in patterns))


def private_paths_in(privacy: Privacy, valid: bytes | None) -> tuple[str, ...]:
    """The private path patterns to store for a contract that was valid without repair."""
    return _private_paths(privacy, privacy.mask(parse_again(valid or b"")))


def masked_conclusion(
    contract_type: ContractType, before: Case, conclusion: Conclusion
) -> Conclusion:
    """A stage's conclusion with the private values masked in all of its messages."""
    case, privacy = conclusion.case, contract_type.privacy
    if privacy is None:
        return conclusion
    if (
        case.known_keys is not None
        and not conclusion.detail
        and _contents(case) == _contents(before)
    ):
        return conclusion  # already masked after the previous stage, and unchanged since
    mask = mask_for(contract_type, case)
    issues = (*case.issues, *case.found, *(f for each in case.attempts for f in each.faults))
    paths = {path for issue in issues for path in (issue.path, *issue.causes)}
    hidden = {path: shown for path in paths if (shown := mask.path(path)) != path}
    longest_first = sorted(hidden, key=len, reverse=True)

    def masked(text: str) -> str:
        for path in longest_first:
            text = text.replace(path, hidden[path])
        return mask.own_text(text)

    def worded(issues: Sequence[Issue]) -> tuple[Issue, ...]:
        return tuple(
            replace(i, message=masked(i.message), question=i.question and masked(i.question))
            for i in (_without_private_names(mask, issue) for issue in issues)
        )

    keys = {key for each in walk(mask.document) if isinstance(each, dict) for key in each}
    keys.update(*map(split, paths))
    case = case.but(
        issues=worded(case.issues),
        found=worded(case.found),
        attempts=tuple(replace(each, faults=worded(each.faults)) for each in case.attempts),
        stops=tuple(replace(each, detail=masked(each.detail)) for each in case.stops),
        escalated=case.escalated and masked(case.escalated),
        private=_private_paths(privacy, mask),
        known_keys=tuple(sorted(keys & privacy.known_keys)),
    )
    return replace(conclusion, case=case, detail=conclusion.detail and masked(conclusion.detail))


def _without_private_names(mask: Mask, issue: Issue) -> Issue:
    """The issue without a private `part` or private `replacements`.

    If one replacement is private we drop them all, since a model would choose among the rest.
    """
    if issue.part is None and not issue.replacements:
        return issue
    if any(map(mask.covers, issue.causes)) or (issue.part and mask.text(issue.part) != issue.part):
        return replace(issue, part=None, replacements=())
    public = all(mask.text(name) == name for name in issue.replacements)
    return issue if public else replace(issue, replacements=())


def with_masked_issues(case: Case) -> Case:
    """The case with its issues masked for publishing. Masked paths cannot be used to repair."""
    mask = mask_of(case)

    def masked(issues: Sequence[Issue]) -> tuple[Issue, ...]:
        return tuple(map(mask.issue_with_masked_paths, issues))

    attempts = tuple(replace(each, faults=masked(each.faults)) for each in case.attempts)
    return case.but(issues=masked(case.issues), found=masked(case.found), attempts=attempts)


def _contents(case: Case) -> tuple[object, ...]:
    return case.text, case.issues, case.found, case.attempts, case.stops, case.escalated


def _document(record: Outcome | Case) -> Json:
    """The contract as it stands, or MISSING if it has not been read as JSON."""
    if isinstance(record, Outcome):
        return record.contract if record.accepted else last_document(record)
    try:
        return record.contract if record.readable else parse_exact(record.text)
    except ValueError:
        return MISSING


def _earlier_values(
    record: Outcome | Case, patterns: Iterable[str], contract_type: ContractType | None
) -> Iterator[Json]:
    """The private values as they were before each repair. The request may still quote those."""
    privacy = contract_type and contract_type.privacy
    stages = documents(record.input, record.repairs, contract_type) if record.repairs else ()
    for document in stages:
        paths = filter(privacy.covers, privacy.locate(document)) if privacy else patterns
        yield from (value for path in paths for _, value in find(document, path))
