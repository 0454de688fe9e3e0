"""The baseline for `eval`: ask the model for the whole contract again, and accept any valid reply.

This is what most retry loops do. It has no authority check and no guards, so its outcomes are only
for scoring and must never be published.
"""

from dataclasses import replace

from ...router.model_repair.calls import (
    THINKING_TOKENS,
    ran_out_thinking,
    usage_of,
    with_thinking_tokens,
)
from ...router.model_repair.dialogue import read_reply
from ...router.model_repair.masking import Masking, StrayMask
from ...router.private import mask_for
from ...router.steps import Ask, Step
from ...router.validator.validate import open_case, validate
from ...schemas.contract_type import ContractType
from ...schemas.errors import ModelUnavailable
from ...schemas.issue import Refused
from ...schemas.json.pointer import label
from ...schemas.json.values import dumps
from ...schemas.model import Model, ModelReply, ModelRequest
from ...schemas.outcome import Outcome, Reason
from ...schemas.patch import Attempt, Result, Tier
from ...schemas.submission import Submission

ATTEMPTS = 2
SYSTEM = "Correct the JSON so that it is valid. Reply with the whole corrected JSON only. Schema:\n"


def regenerate(contract_type: ContractType, submission: Submission, model: Model) -> Step | Ask:
    start = Outcome(id=submission.id, type=contract_type.name, input=submission)
    return _attempt(contract_type, model, start, submission.raw or b"")


def _attempt(
    contract_type: ContractType, model: Model, so_far: Outcome, text: bytes, room: int = 0
) -> Step | Ask:
    """Accept `text` if it is valid, and otherwise ask the model again while attempts are left.

    `room` is the number of extra tokens that the model gets for thinking.
    """
    findings = validate(contract_type, text, so_far.input.context)
    if not findings.issues:
        return Step(replace(so_far, text=text))
    # As in the gate, a call that ran out of tokens while thinking does not count as an attempt.
    if findings.fatal or len(so_far.attempts) >= ATTEMPTS + bool(room):
        reason = findings.fatal or Reason.ATTEMPTS_EXHAUSTED
        return Step(replace(so_far, reason=reason, issues=findings.issues))

    case, masking = open_case(contract_type, replace(so_far.input, raw=text), findings), None
    if contract_type.privacy:
        if not findings.readable:  # without parsing it, we cannot find its private values
            return Step(replace(so_far, reason=Reason.UNREADABLE, issues=findings.issues))
        # Also mask the original input's private values. The model's last reply may have dropped
        # one, while the user's request still mentions it.
        first = mask_for(contract_type, case.but(input=so_far.input))
        masking = Masking(contract_type, case, first.values())
        case = masking.shown
    lines = [case.text.decode(), "Errors:"]
    lines += [f"- {label(issue.path)}: {issue.message}" for issue in case.issues]
    if asked := case.input.context.get("request"):
        lines.insert(0, f"Request: {dumps(asked).decode()}")
    request = ModelRequest(
        system=SYSTEM + dumps(contract_type.shape.schema).decode(),
        prompt="\n".join(lines),
        # Without constrained output, a small model often replies with the schema itself.
        schema=contract_type.shape.schema,
        max_tokens=len(so_far.input.raw or b"") + 256,
        timeout=contract_type.policy.budget.seconds,
    )
    request = with_thinking_tokens(request, room)

    def resume(reply: ModelReply | ModelUnavailable) -> Step | Ask:
        if isinstance(reply, ModelUnavailable):
            return Step(replace(so_far, reason=Reason.MODEL_UNAVAILABLE, detail=str(reply)))
        answer, usage = read_reply(reply, contract_type.schema_index), usage_of(model, reply)
        if masking and not isinstance(answer, Refused):
            try:
                answer = masking.real_value(answer, case.contract, "")
            except StrayMask:
                answer = Refused(())
        result = Result.REFUSED if isinstance(answer, Refused) else Result.APPLIED
        attempt = Attempt(Tier.RECONSIDERATION, model.name, result, usage=usage)
        spent = replace(
            so_far,
            tier=attempt.tier,
            attempts=(*so_far.attempts, attempt),
            usage=so_far.usage + usage,
        )
        latest = text if isinstance(answer, Refused) else dumps(answer)
        return _attempt(
            contract_type,
            model,
            spent,
            latest,
            THINKING_TOKENS if ran_out_thinking(reply) else room,
        )

    return Ask(model, masking.request(request) if masking else request, resume)
