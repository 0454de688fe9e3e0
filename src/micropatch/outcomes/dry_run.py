"""A dry run takes an input through the real flow, and stops just before the first model call.

`diff` and `suggest` use it to see what a policy would do, at no cost.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from ..router.flow import Flow
from ..router.private import with_masked_issues
from ..router.steps import Ask, Step
from ..schemas.case import Case
from ..schemas.contract_type import ContractType
from ..schemas.issue import Issue
from ..schemas.model import ModelReply, ModelRequest, Price
from ..schemas.outcome import Outcome
from ..schemas.patch import Check, Repair
from ..schemas.private.places import Privacy
from ..schemas.submission import Submission

NEEDS_MODEL = "needs_model"
ACCEPTED = "accepted"


@dataclass(slots=True)
class DryRunResult:
    """Where a dry run ended. `state` is ACCEPTED, NEEDS_MODEL, or the reason for failing closed.

    `text` is the accepted contract. It is also set for a valid contract that only needs the second
    model's `confirm` check.
    """

    state: str
    type: str | None
    text: bytes | None
    issues: tuple[Issue, ...]
    repairs: tuple[Repair, ...]

    @classmethod
    def of(cls, outcome: Outcome) -> "DryRunResult":
        state = ACCEPTED if outcome.reason is None else outcome.reason.value
        return cls(state, outcome.type, outcome.text, outcome.issues, outcome.repairs)


class _NoModel:
    """Stands in for every model, so that the flow routes and checks its budget as usual."""

    name = "no model"
    price = Price(0, 0)

    async def complete(self, request: ModelRequest) -> ModelReply:
        raise AssertionError("a dry run calls no model")


class DryRun:
    def __init__(self, types: Mapping[str, ContractType]) -> None:
        self.types = types
        self._flow = Flow(types, _NoModel(), _NoModel(), _NoModel(), with_events=False)

    def knows(self, name: str | None) -> bool:
        return self._flow.type_of(name) is not None

    def privacy(self, name: str | None) -> Privacy | None:
        contract_type = self._flow.type_of(name)
        return contract_type.privacy if contract_type else None

    def run(self, submission: Submission) -> DryRunResult:
        step: Step | Ask = self._flow.admit(submission)
        while isinstance(step, Step):
            if isinstance(case := step.result, Outcome):
                return DryRunResult.of(case)
            step = self._flow.step(case)
        assert isinstance(case, Case)
        case = with_masked_issues(case) if case.private else case
        text = case.text if case.check is Check.CONFIRM else None
        return DryRunResult(NEEDS_MODEL, case.type, text, case.issues, case.repairs)
