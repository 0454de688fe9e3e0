"""The real flow, taken as far as it goes without calling a model."""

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
class Ending:
    """`state` is ACCEPTED, NEEDS_MODEL, or the reason why the input failed closed.

    One that needs a model only to confirm it has its `text`.
    """

    state: str
    type: str | None
    text: bytes | None
    issues: tuple[Issue, ...]
    repairs: tuple[Repair, ...]

    @classmethod
    def of(cls, outcome: Outcome) -> "Ending":
        state = ACCEPTED if outcome.reason is None else outcome.reason.value
        return cls(state, outcome.type, outcome.text, outcome.issues, outcome.repairs)


class _Absent:
    """Lets the flow get as far as its first call, with the budget checked as it would be."""

    name = "no model"
    price = Price(0, 0)

    async def complete(self, request: ModelRequest) -> ModelReply:
        raise AssertionError("a rehearsal calls no model")


class Rehearsal:
    def __init__(self, types: Mapping[str, ContractType]) -> None:
        self.types = types
        self._flow = Flow(types, _Absent(), _Absent(), _Absent(), with_events=False)

    def knows(self, name: str | None) -> bool:
        return self._flow.type_of(name) is not None

    def privacy(self, name: str | None) -> Privacy | None:
        contract_type = self._flow.type_of(name)
        return contract_type.privacy if contract_type else None

    def run(self, submission: Submission) -> Ending:
        step: Step | Ask = self._flow.admit(submission)
        while isinstance(step, Step):
            if isinstance(case := step.result, Outcome):
                return Ending.of(case)
            step = self._flow.step(case)
        assert isinstance(case, Case)
        case = with_masked_issues(case) if case.private else case
        text = case.text if case.check is Check.CONFIRM else None
        return Ending(NEEDS_MODEL, case.type, text, case.issues, case.repairs)
