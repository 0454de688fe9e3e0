"""When a model tier should stop trying, and which of its changes are worth keeping."""

from collections.abc import Sequence

from ..schemas.case import Case, Stop
from ..schemas.issue import Issue
from ..schemas.outcome import Reason
from ..schemas.patch import Attempt, Repair, Result, Tier
from ..schemas.pointer import related, within
from .validate import Findings


def is_progress(case: Case, repairs: Sequence[Repair], findings: Findings) -> bool:
    """Whether a model's change cured something, broke nothing, and left no wrong value behind."""
    before = {issue.key for issue in case.issues}
    written = [operation["path"] for repair in repairs for operation in repair.patch]
    # Rules run only once the shape is right, so what they find then need not be the change's doing.
    unveiled = findings.shaped and not case.shaped

    def caused(issue: Issue) -> bool:
        if issue.key in before:
            return any(within(issue.target, path) for path in written)
        return not unveiled or any(related(issue.target, path) for path in written)

    cured = before - {issue.key for issue in findings.issues}
    return bool(cured) and not any(map(caused, findings.issues))


def should_stop(case: Case, tier: Tier, max_attempts: int) -> Stop | None:
    tries = case.tries(tier)
    if tries and _futile(case, tries):
        detail = (
            f"the same failure came back after the model was told of it ({_gist(tries[-1])}); "
            f"check that the type `{case.type}` can be satisfied as declared"
        )
        return Stop(tier, Reason.REPAIR_ABANDONED, detail)
    if len(tries) >= max_attempts:
        detail = f"{tier} made its {max_attempts} attempt(s); the last: {_gist(tries[-1])}"
        return Stop(tier, Reason.ATTEMPTS_EXHAUSTED, detail)
    return None


def _futile(case: Case, tries: Sequence[Attempt]) -> bool:
    *earlier, last = tries
    if last.result is Result.REFUSED:
        return bool(earlier) and earlier[-1].result is Result.REFUSED
    if last.result is not Result.STILL_INVALID:
        return False
    faults = _keys(last.faults)
    return _keys(case.issues) <= faults or any(_keys(a.faults) == faults for a in earlier)


def _keys(issues: Sequence[Issue]) -> set[tuple[str, str]]:
    return {issue.key for issue in issues}


def _gist(attempt: Attempt) -> str:
    return attempt.faults[0].message if attempt.faults else "it left other issues"
