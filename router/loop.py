"""The five parts of the repair loop that a user may replace, each with a default.

    part          its question                  the stage that calls it
    critics       what is wrong?                validator and applier
    path finder   which value is the cause?     router, and tier 2 if it needs the model
    narrowing     what must the model see?      tier 2
    patcher       what should the value be?     tier 2
    convergence   is another try worth it?      router

A part can only propose. What may change is set by the contract type, and checked by the applier.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from typing import TypeAlias

from ..schemas.case import Case, Stop
from ..schemas.contract_type import ContractType
from ..schemas.errors import BadResult, ContractTypeError
from ..schemas.issue import Issue, Refused
from ..schemas.json.pointer import is_pointer
from ..schemas.json.values import Context, Json, as_json, build
from ..schemas.model import Target
from ..schemas.outcome import Reason
from ..schemas.patch import Attempt, Result, Tier
from .model_repair.calls import max_attempts
from .model_repair.dialogue import Answer, Round, Talk
from .model_repair.micro_patch.narrowing import narrow
from .model_repair.micro_patch.patcher import ask_for_values
from .model_repair.path_finder import find_causes

Critic: TypeAlias = Callable[[Json, Context], Iterable[Issue] | Issue | None]
"""Reports issues in a contract that fits its schema, in addition to the type's own rules."""

PathFinder: TypeAlias = Callable[[Round], Iterable[Issue] | Talk[Iterable[Issue] | Refused]]
"""Returns the round's issues whose cause it has found, each with `cause` set.

The router calls the path finder first, and stops it if it asks for a model. Tier 2 then calls it
again, and lets it use the small model.
"""

Narrowing: TypeAlias = Callable[[Round], Iterable[Target]]
"""Turns the round's issues into targets. An issue with no target goes on to tier 3."""

Patcher: TypeAlias = Callable[[Round, Sequence[Target]], Answer | Talk[Answer | None] | None]
"""Gives an RFC 6902 patch for the targets, or None to abstain."""

Convergence: TypeAlias = Callable[[Round], str | None]
"""Called after each attempt by a model tier. Returns why to stop, or None to go on."""


# The default convergence policies, which decide when a tier stops trying

# Advice, by issue code, for failures that the model caused and the contract type did not.
_ADVICE = {
    "model_refusal": "the model or its provider's content filter turns this request down",
    "cut_off": "the model writes more than the answer needs; try another model",
}


def attempts_used_up(round: Round) -> str | None:
    last = round.attempts[-1]
    most = max_attempts(round.contract_type, last.tier)
    if len(round.attempts) < most:
        return None
    return f"{last.tier} made its {most} attempt(s); the last: {_first_fault(last)}"


def no_progress(round: Round) -> str | None:
    """Stop when a failure comes back, or when two attempts in a row have cured nothing."""
    if _repeated(round.issues, round.attempts):
        problem = "the same failure came back after the model was told of it"
    elif _twice_unapplied(round.attempts) and not attempts_used_up(round):
        problem = "two attempts in a row made no progress"
    else:
        return None
    last = round.attempts[-1]
    advice = f"check that the type `{round.type}` can be satisfied as declared"
    if last.result is Result.REFUSED and last.faults:
        advice = _ADVICE.get(last.faults[0].code, advice)
    return f"{problem} ({_first_fault(last)}); {advice}"


def _repeated(issues: Sequence[Issue], tries: Sequence[Attempt]) -> bool:
    """Whether the last attempt failed in a way that the model had already been told about."""
    *earlier, last = tries
    if last.result is Result.REFUSED:
        return bool(earlier) and earlier[-1].result is Result.REFUSED
    if last.result is not Result.STILL_INVALID:
        return False
    faults = _keys(last.faults)
    return _keys(issues) <= faults or any(_keys(a.faults) == faults for a in earlier)


def _twice_unapplied(tries: Sequence[Attempt]) -> bool:
    return len(tries) > 1 and all(attempt.result is not Result.APPLIED for attempt in tries[-2:])


def _keys(issues: Sequence[Issue]) -> set[tuple[str, str]]:
    return {issue.key for issue in issues}


def _first_fault(attempt: Attempt) -> str:
    return attempt.faults[0].message if attempt.faults else "it left other issues"


# Plugging a user's own parts into a contract type


@dataclass(frozen=True, kw_only=True)
class Loop:
    """The parts to use. `Loop()` holds the defaults, which a part of your own may call.

    A path finder or a patcher that needs the small model is a generator: it yields each
    ModelRequest, is sent the ModelReply, and returns its result. The first convergence policy that
    gives a reason stops the tier. The type's `max_attempts` and budget always hold.
    """

    critics: Sequence[Critic] = ()
    path_finder: PathFinder = find_causes
    narrowing: Narrowing = narrow
    patcher: Patcher = ask_for_values
    convergence: Sequence[Convergence] = (no_progress, attempts_used_up)

    def __post_init__(self) -> None:
        for field in fields(self):
            given, several = getattr(self, field.name), isinstance(field.default, tuple)
            parts = given if several else [given]
            if not isinstance(parts, list | tuple) or not all(map(callable, parts)):
                wanted = "a list of functions" if several else "a function"
                raise ContractTypeError(f"expected {wanted} as {field.name}, got {given!r:.80}")


_DEFAULT = Loop()


def loop_of(contract_type: ContractType) -> Loop:
    return contract_type.loop if isinstance(contract_type.loop, Loop) else _DEFAULT


def with_loop(contract_type: ContractType, loop: object) -> ContractType:
    """A copy of the type that uses these parts. Critics are added to its rules."""
    if not isinstance(loop, Loop):
        raise ContractTypeError(f"expected a micropatch.Loop, got {loop!r:.80}")
    rules = dict(contract_type.rules)
    for critic in loop.critics:
        name = getattr(critic, "__name__", type(critic).__name__)
        rules[f"{name} (critic {len(rules) + 1})"] = critic
    return replace(contract_type, rules=rules, loop=loop)


def should_stop(contract_type: ContractType, case: Case, tier: Tier) -> Stop | None:
    """Why the tier should stop, by the first convergence policy that objects or `max_attempts`."""
    round = Round(contract_type, case, attempts=case.tries(tier))
    for policy in (*loop_of(contract_type).convergence, attempts_used_up):
        if why := policy(round):
            reason = (
                Reason.ATTEMPTS_EXHAUSTED if policy is attempts_used_up else Reason.REPAIR_ABANDONED
            )
            return Stop(tier, reason, str(why))
    return None


# Running the path finder


def with_causes(contract_type: ContractType, case: Case) -> Case:
    """The case with every cause that the path finder can find without a model."""
    if not (contract_type.policy.enabled and case.readable):
        return case
    if contract_type.loop is None and not any(issue.suspects for issue in case.issues):
        return case  # the default path finder only chooses among suspects
    with closing(run_path_finder(contract_type, case, case.issues)) as talk:
        try:
            next(talk)
        except StopIteration as end:
            if isinstance(end.value, Case):
                return end.value
    return case


def run_path_finder(
    contract_type: ContractType, case: Case, issues: Sequence[Issue]
) -> Talk[Case | Refused]:
    """Run the path finder on `issues`, passing on its model requests. Returns the new case."""
    found: Json = loop_of(contract_type).path_finder(Round(contract_type, case, issues))
    if isinstance(found, Generator):
        found = yield from _run_generator(found)
    if isinstance(found, Refused):
        return found
    return case.but(issues=_with_found_causes(case.issues, found or ()))


def _run_generator(finder: Generator[Json, Json, Json]) -> Talk[Json]:
    """Run a generator path finder. It may return its issues, or yield them like a rule."""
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


def _with_found_causes(issues: Sequence[Issue], found: Iterable[Issue]) -> tuple[Issue, ...]:
    """Copy the causes that a path finder `found` to the case's own issues.

    A path finder may be user code, so it must not be able to widen a repair. It cannot add or drop
    an issue, change one that is not local, or overrule a cause that a rule gave.
    """
    answers = {(each.key, tuple(each.suspects)): each for each in found}

    def with_cause(issue: Issue) -> Issue:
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
            # The suspects decide what a model may change, so a path finder may not alter them.
            suspects=issue.suspects or (issue.path,),
        )

    return tuple(map(with_cause, issues))
