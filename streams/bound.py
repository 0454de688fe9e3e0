"""What an outcome can do because it knows its contract type."""

from dataclasses import dataclass

from ..router.private import mask_for
from ..router.round import Round, RoundStore
from ..router.steps import verdict
from ..router.validator.tool_names import CALL_REPAIRS
from ..schemas.choices import read_choices
from ..schemas.contract_type import ContractType
from ..schemas.feedback import describe
from ..schemas.json.values import MISSING, Json, parse_exact, parse_trusted
from ..schemas.json_schema.model_shape import ModelShape
from ..schemas.json_schema.schema_index.offered import OutlineWithOptions
from ..schemas.outcome import Outcome
from ..schemas.patch import Tier


@dataclass(slots=True)
class Rounds:
    """Passes each round of one repair on to the user's store, and keeps the one for `feedback`."""

    store: RoundStore | None
    last_by_code: Round | None = None

    def __call__(self, round: Round, /) -> None:
        if all(each.tier is Tier.DETERMINISTIC for each in round.attempts):
            self.last_by_code = round
        if self.store is not None:
            self.store(round)


@dataclass(frozen=True, slots=True)
class BoundType:
    contract_type: ContractType
    last_by_code: Round | None = None

    def value(self, text: bytes) -> Json:
        shape = self.contract_type.shape
        return shape.instance(text) if isinstance(shape, ModelShape) else parse_trusted(text)

    def feedback(self, outcome: Outcome) -> str:
        """About the contract as code alone leaves it: the writer never saw a model's repairs."""
        issues = outcome.issues
        contract: Json = MISSING
        if any(repair.by not in CALL_REPAIRS for repair in outcome.repairs):
            if self.last_by_code is not None:
                case = self.last_by_code.case
                contract = parse_trusted(case.text) if case.readable else None
                if outcome.tier is not Tier.DETERMINISTIC:
                    issues = verdict(case, outcome.reason).issues
        elif outcome.input.raw and any(issue.path for issue in issues):
            try:
                contract = parse_exact(outcome.input.raw)
            except ValueError:
                contract = MISSING
        context = dict(outcome.input.context)
        if privacy := self.contract_type.privacy:
            earlier = mask_for(self.contract_type, outcome).values()
            mask = privacy.mask(contract, issues, earlier)
            contract, context = mask.contract, mask.value(context)
        choices = read_choices(self.contract_type.spec.choices, contract, context)
        outline = self.contract_type.outline
        if listed := [choice for choice in choices if choice.options]:
            outline = OutlineWithOptions(outline, contract, listed)
        return describe(issues, outline, contract)
