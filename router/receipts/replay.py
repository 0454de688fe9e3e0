"""Recorded repairs, made again with no model.

Code's repairs are never taken from the record: code is run again, and must give the same. A
model's or a person's patch is taken as it stands, and goes through the applier once more.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.pointer import get, label
from ...schemas.json.values import MISSING, Json, as_json, parse_checked, parse_exact, same, show
from ...schemas.outcome import Outcome
from ...schemas.patch import Repair, Tier
from ...schemas.resubmission import is_answer
from ...schemas.shape.outline import Outline
from ..applier.apply import Applied, Refused, apply
from ..applier.authority import authority_of
from ..applier.diff import changes
from ..applier.review import changed
from ..applier.rfc6902 import malformed, patched
from ..calls.convergence import max_attempts
from ..causes.locate import located
from ..deterministic.fixes import find_fixes
from ..deterministic.framing import frame
from ..escalation.questions import apply_answer
from ..validator.admit import examine, open_case
from ..validator.validate import validate

_USUAL_ROOTS = (Outline({"type": "object"}), Outline({"type": "array"}), Outline({}))


def replay(kind: ContractType, outcome: Outcome) -> Issue | None:
    """The first way in which an accepted outcome does not follow from its input; else None.

    The hashes are the caller's to compare: this asks what `kind`, as it is now, would permit.
    """
    findings = examine(kind, outcome.input)
    if findings.fatal:
        return Issue("input", "", f"its input cannot be accepted: {findings.issues[0].message}")
    case = open_case(kind, outcome.input, findings)
    while len(case.repairs) < len(outcome.repairs):
        redone = redo(kind, case, outcome.repairs)
        if isinstance(redone, Refused):
            fault, number = redone.faults[0], len(case.repairs)
            by = outcome.repairs[number].by
            return Issue("repair", fault.path, f"repair {number + 1} by {by}: {fault.message}")
        case = redone
    if unrecorded := case.repairs[len(outcome.repairs) :]:
        return Issue("repair", "", f"code also gives {_told(unrecorded[0])}, which is not recorded")
    if case.issues:
        first = case.issues[0]
        message = f"the replay ends invalid: {label(first.path)}: {first.message}"
        return Issue("invalid", first.path, message)
    return (
        _difference(parse_checked(case.text), outcome.contract)
        or _false_claim(outcome)
        or _too_many(kind, outcome)
    )


def redo(kind: ContractType, case: Case, recorded: Sequence[Repair]) -> Case | Refused:
    """The case after the next round of `recorded`, whose first repairs it already has.

    A round is one pass through the applier, so it may add several repairs.
    """
    rest = recorded[len(case.repairs) :]
    applied = _round(kind, case, rest[0])
    if isinstance(applied, Refused):
        return applied
    findings = applied.findings
    if findings.fatal:
        return Refused(findings.issues)
    for made, claimed in zip(applied.repairs, rest, strict=False):
        if not same(as_json(made), as_json(claimed)):
            return _refused(f"the record has {_told(claimed)}, but code gives {_told(made)}")
    return changed(case, applied)


def _round(kind: ContractType, case: Case, first: Repair) -> Applied | Refused:
    context = case.input.context
    if not kind.policy.enabled:
        return _refused(f"the type `{kind.name}` declares no repair")
    if not case.readable:
        return _framed(kind, case)
    case = located(kind, case)  # as the router does before every round
    if is_answer(first):
        return apply_answer(kind, case, first)
    repairs = [first]
    if first.tier is Tier.NONE:
        return _refused("the tier `none` may change nothing")
    if first.tier is Tier.DETERMINISTIC:
        repairs = find_fixes(kind, parse_checked(case.text), case.issues, context)
        if not repairs:
            return _refused(f"the record has {_told(first)}, but code has nothing to repair here")
    return apply(kind, case.text, repairs, authority_of(kind, first.tier, case.issues), context)


def _framed(kind: ContractType, case: Case) -> Applied | Refused:
    if not kind.policy.framing:
        return _refused(f"the input is not JSON, and `{kind.name}` does not declare repair.framing")
    framed = frame(case.text.decode(), kind.outline, case.input.finish_reason)
    if isinstance(framed, Issue):
        return Refused((framed,))
    repair = Repair(Tier.DETERMINISTIC, "framing", [], framed.notes)
    return Applied(framed.text, (repair,), validate(kind, framed.text, case.input.context))


def _refused(message: str) -> Refused:
    return Refused((Issue("not_replayed", "", message),))


def _told(repair: Repair) -> str:
    return f"{repair.by} ({repair.tier}) {show(repair.patch or repair.notes, 200)}"


def _difference(replayed: Json, recorded: Json) -> Issue | None:
    """By value, since a database or `jq -S` may have sorted a stored outcome's keys."""
    for path in changes(replayed, recorded):
        values = show(get(recorded, path)), show(get(replayed, path))
        message = "the contract has {} at {}, but the replay gives {}"
        return Issue("contract", path, message.format(values[0], label(path), values[1]))
    return None


def _false_claim(outcome: Outcome) -> Issue | None:
    """Where the record contradicts itself about whose it is, or about who took part."""
    if outcome.id != outcome.input.id or outcome.input.type not in (None, outcome.type):
        return Issue("record", "", "its id or its type is not that of its input")
    used = {each.tier for each in outcome.repairs} | {each.tier for each in outcome.attempts}
    highest = max(used, key=list(Tier).index, default=Tier.NONE)
    if outcome.tier is not highest:
        return Issue("record", "", f"its tier is {outcome.tier}, but the highest used is {highest}")
    link = outcome.input.resubmission
    given = [repair for repair in (link.repairs if link else ()) if is_answer(repair)]
    if not same(as_json(given), as_json(list(filter(is_answer, outcome.repairs)))):
        return Issue("record", "", "the answers among its repairs are not those in its input")
    return None


def _too_many(kind: ContractType, outcome: Outcome) -> Issue | None:
    """Otherwise one patch could be split into several, each within `max_operations`."""
    link = outcome.input.resubmission
    own = outcome.repairs[len(link.repairs) if link else 0 :]
    for tier in (Tier.MICRO_PATCH, Tier.RECONSIDERATION):
        made, most = sum(repair.tier is tier for repair in own), max_attempts(kind, tier)
        if made > most:
            return Issue("record", "", f"it has {made} {tier} repairs, but the type allows {most}")
    return None


def history(outcome: Outcome, kind: ContractType | None = None) -> Iterator[tuple[Repair, Json]]:
    """Each repair but framing, with the document as it stood before it. No authority is checked.

    It ends early where the record does not hold together. Without `kind` that includes the rare
    framing that only the schema could justify.
    """
    documents = _documents(outcome, kind)
    before = next(documents, MISSING)
    for repair, after in zip(_patches(outcome), documents, strict=False):
        yield repair, before
        before = after


def last_document(outcome: Outcome) -> Json:
    """A failed outcome's contract as it stood in the end; MISSING where `history` ends early."""
    last = islice(_documents(outcome, None), len(_patches(outcome)), None)
    return next(last, MISSING)


def _patches(outcome: Outcome) -> list[Repair]:
    return [repair for repair in outcome.repairs if repair.by != "framing" or repair.patch]


def _documents(outcome: Outcome, kind: ContractType | None) -> Iterator[Json]:
    raw, patches = outcome.input.raw or b"", _patches(outcome)
    try:
        if len(patches) < len(outcome.repairs):
            outlines = (kind.outline,) if kind else _USUAL_ROOTS
            readings = (frame(raw.decode(), each, outcome.input.finish_reason) for each in outlines)
            raw = next((each.text for each in readings if not isinstance(each, Issue)), b"")
        document = parse_exact(raw)
        yield document
        for repair in patches:
            document = malformed(repair.patch) or patched(document, repair.patch)
            if isinstance(document, Issue):
                return
            yield document
    except ValueError:  # the input is not JSON, or not text
        return
