"""Runs a path finder, and takes from its answer only what cannot widen a repair's authority."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace

from ....schemas.case import Case
from ....schemas.contract_type import ContractType
from ....schemas.errors import BadResult
from ....schemas.issue import Issue, Refused
from ....schemas.json.pointer import is_pointer
from ....schemas.json.values import Json, as_json
from ....schemas.stored import build
from ...loop import loop_of
from ...round import Round
from ..dialogue import Talk


def located(contract_type: ContractType, case: Case) -> Case:
    """The case with every cause that the path finder can settle without a model."""
    if not (contract_type.policy.enabled and case.readable):
        return case
    if contract_type.loop is None and not any(issue.suspects for issue in case.issues):
        return case  # the default path finder only chooses among suspects
    with closing(locating(contract_type, case, case.issues)) as talk:
        try:
            next(talk)
        except StopIteration as end:
            if isinstance(end.value, Case):
                return end.value
    return case


def locating(
    contract_type: ContractType, case: Case, issues: Sequence[Issue]
) -> Talk[Case | Refused]:
    """The case once the path finder has seen these of its issues, with the model at hand."""
    found: Json = loop_of(contract_type).path_finder(Round(contract_type, case, issues))
    if isinstance(found, Generator):
        found = yield from _returned(found)
    if isinstance(found, Refused):
        return found
    return case.but(issues=_redirected(case.issues, found or ()))


def _returned(finder: Generator[Json, Json, Json]) -> Talk[Json]:
    """What a generator returns, or else the issues that it yields the way a rule does."""
    issues: list[Issue] = []
    try:
        said = next(finder)
        while True:
            if isinstance(said, Issue):
                issues.append(said)
                said = next(finder)
            else:
                said = finder.send((yield said))
    except StopIteration as end:
        return end.value or issues


def _redirected(issues: Sequence[Issue], found: Iterable[Issue]) -> tuple[Issue, ...]:
    """No issue is added or lost, none becomes easier to repair, and a critic's own cause stands."""
    answers = {(each.key, tuple(each.suspects)): each for each in found}

    def placed(issue: Issue) -> Issue:
        given = answers.get((issue.key, tuple(issue.suspects)), issue)
        if given == issue or issue.cause is not None or issue.kind != "local":
            return issue
        answer = build(Issue, as_json(given), "an Issue")
        if not is_pointer(answer.target):
            raise BadResult("expected the path finder to give a JSON Pointer as the cause")
        return replace(
            issue,
            cause=answer.cause,
            kind=answer.kind,
            question=answer.question,
            candidates=answer.candidates,
            # Authority follows the suspects, so it stays where the critic pointed.
            suspects=issue.suspects or (issue.path,),
        )

    return tuple(map(placed, issues))
