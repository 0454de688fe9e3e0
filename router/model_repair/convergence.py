"""When a model tier should stop trying."""

from collections.abc import Callable, Iterable, Sequence

from ...schemas.case import Case, Stop
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.outcome import Reason
from ...schemas.patch import Attempt, Result, Tier
from ..round import Round

# The type has no part in these failures.
_ADVICE = {
    "model_refusal": "the model or its provider's content filter turns this request down",
    "cut_off": "the model writes more than the answer needs; try another model",
}


def should_stop(
    contract_type: ContractType,
    case: Case,
    tier: Tier,
    policies: Iterable[Callable[[Round], str | None]],
) -> Stop | None:
    """The first policy's reason to stop. The declared cap holds even where it was left out."""
    round = Round(contract_type, case, attempts=case.tries(tier))
    for policy in (*policies, hard_cap):
        if why := policy(round):
            reason = Reason.ATTEMPTS_EXHAUSTED if policy is hard_cap else Reason.REPAIR_ABANDONED
            return Stop(tier, reason, str(why))
    return None


def max_attempts(contract_type: ContractType, tier: Tier) -> int:
    declared = (
        contract_type.policy.micro_patch
        if tier is Tier.MICRO_PATCH
        else contract_type.policy.reconsider
    )
    return declared.max_attempts if declared else 0


def hard_cap(round: Round) -> str | None:
    """Stop at the tier's `max_attempts`."""
    last = round.attempts[-1]
    most = max_attempts(round.contract_type, last.tier)
    if len(round.attempts) < most:
        return None
    return f"{last.tier} made its {most} attempt(s); the last: {_gist(last)}"


def quality_stable(round: Round) -> str | None:
    """Stop when a failure comes back, or two attempts in a row have cured nothing."""
    if _repeated(round.issues, round.attempts):
        problem = "the same failure came back after the model was told of it"
    elif _fruitless(round.attempts) and not hard_cap(round):
        problem = "two attempts in a row made no progress"
    else:
        return None
    last = round.attempts[-1]
    advice = f"check that the type `{round.type}` can be satisfied as declared"
    if last.result is Result.REFUSED and last.faults:
        advice = _ADVICE.get(last.faults[0].code, advice)
    return f"{problem} ({_gist(last)}); {advice}"


def _repeated(issues: Sequence[Issue], tries: Sequence[Attempt]) -> bool:
    *earlier, last = tries
    if last.result is Result.REFUSED:
        return bool(earlier) and earlier[-1].result is Result.REFUSED
    if last.result is not Result.STILL_INVALID:
        return False
    faults = _keys(last.faults)
    return _keys(issues) <= faults or any(_keys(a.faults) == faults for a in earlier)


def _fruitless(tries: Sequence[Attempt]) -> bool:
    return len(tries) > 1 and all(attempt.result is not Result.APPLIED for attempt in tries[-2:])


def _keys(issues: Sequence[Issue]) -> set[tuple[str, str]]:
    return {issue.key for issue in issues}


def _gist(attempt: Attempt) -> str:
    return attempt.faults[0].message if attempt.faults else "it left other issues"
