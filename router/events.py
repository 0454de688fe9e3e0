"""The events that the flow reports."""

from collections.abc import Sequence

from ..schemas.case import Case, Stop
from ..schemas.event import Event
from ..schemas.issue import Issue
from ..schemas.json.values import Json
from ..schemas.outcome import Outcome
from ..schemas.patch import Tier


def _failing(issues: Sequence[Issue]) -> dict[str, Json]:
    return {
        "paths": list(dict.fromkeys(issue.path for issue in issues)),
        "codes": list(dict.fromkeys(issue.code for issue in issues)),
    }


def schema_violation(case: Case, tier: Tier, issues: Sequence[Issue]) -> Event:
    """A failed attempt. The producer's own is attempt 0, of tier `none`."""
    data = {"tier": tier, "attempt": len(case.tries(tier)), "schema_hash": case.schema_hash}
    return Event("schema_violation", case.id, case.type, data | _failing(issues))


def repair_requested(case: Case, tier: Tier, model: str, max_attempts: int) -> Event:
    attempt = len(case.tries(tier)) + 1
    data = {"tier": tier, "model": model, "attempt": attempt, "max_attempts": max_attempts}
    return Event("repair_requested", case.id, case.type, data | _failing(case.issues))


def repair_abandoned(case: Case, stop: Stop) -> Event:
    data = {"tier": stop.tier, "attempts": len(case.tries(stop.tier))}
    return Event("repair_abandoned", case.id, case.type, data | _failing(case.issues))


def of_verdict(outcome: Outcome) -> list[Event]:
    """A verdict's events. They are made apart from the step, so only a listener pays for them."""
    usage = outcome.usage
    data = {
        "status": outcome.status,
        "tier": outcome.tier,
        "reason": outcome.reason,
        "calls": usage.calls,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cost_usd": usage.cost_usd,
        "seconds": sum(outcome.seconds.values()),
    }
    verdict = Event("verdict", outcome.id, outcome.type, data)
    if not outcome.accepted:
        return [verdict]
    return [Event("output_validated", outcome.id, outcome.type, {"tier": outcome.tier}), verdict]
