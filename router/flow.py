"""The whole flow. Kafka, the command line and the library all take these same steps.

A contract under repair travels as a `Case`. Each stage looks at the case and ends with a signal,
and `TRANSITIONS` alone says where that signal sends the case next. A typical model repair goes
validator, router, micro_patch, applier, accepted.

`Flow.admit` runs the validator, and `Flow.step` runs any later stage. Neither raises, and neither
calls a model. A step that needs a model returns an `Ask`, and its caller makes the call.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import TypeAlias

from ..schemas.case import TIER_OF, Case, Conclusion, Proposal, Signal, Stage, hopeless
from ..schemas.contract_type import ContractType
from ..schemas.errors import ModelUnavailable, describe_error
from ..schemas.issue import Issue, Refused
from ..schemas.json.pointer import split
from ..schemas.json.values import Json
from ..schemas.model import Model, ModelReply
from ..schemas.outcome import Event, Outcome, Reason
from ..schemas.patch import Check, Repair, Result, Tier
from ..schemas.submission import Submission
from .applier.apply import attempted, review
from .deterministic import deterministic
from .guards.always_on import guarded_apply
from .guards.change import long_request
from .guards.confirm import confirm, unconfirmed
from .guards.final_answer import final_answer
from .loop import with_causes
from .model_repair.calls import ARGUMENTS, ROLE_OF, Caller, Calls, Models, OptionNames, Role
from .model_repair.masking import masked_stage
from .model_repair.micro_patch.stage import micro_patch
from .private import EVERYTHING, masked_conclusion, private_paths_in
from .replay import take_answers
from .steps import Ask, Step, fail, refuse, stage_events, verdict
from .triage import escalation, triage
from .validator.choices import with_options
from .validator.validate import Findings, examine, open_case, tool_named, unknown_type

Work: TypeAlias = Callable[[ContractType, Case], Conclusion]


class End(Enum):
    ACCEPTED = auto()
    FAILED = auto()


TRANSITIONS: Mapping[Stage, Mapping[Signal, Stage | End]] = {
    Stage.VALIDATOR: {
        Signal.VALID: End.ACCEPTED,
        Signal.NEEDS_CHECK: Stage.MICRO_PATCH,  # valid, but `confirm` has values to check
        Signal.INVALID: Stage.ROUTER,
        Signal.FOR_ESCALATION: Stage.ESCALATION,  # a person's answer was refused
        Signal.HOPELESS: End.FAILED,
    },
    Stage.ROUTER: {
        Signal.FOR_CODE: Stage.DETERMINISTIC,
        Signal.FOR_MICRO_PATCH: Stage.MICRO_PATCH,
        Signal.FOR_ESCALATION: Stage.ESCALATION,
        Signal.HOPELESS: End.FAILED,
    },
    Stage.DETERMINISTIC: {
        Signal.NEEDS_CHECK: Stage.MICRO_PATCH,  # a model must check the prose around the JSON
        Signal.PROPOSED: Stage.APPLIER,
        Signal.HOPELESS: End.FAILED,
    },
    Stage.MICRO_PATCH: {
        Signal.VALID: End.ACCEPTED,  # the second model confirmed the values
        Signal.PROPOSED: Stage.APPLIER,
        Signal.NO_PROPOSAL: Stage.ROUTER,
        Signal.HOPELESS: End.FAILED,
    },
    Stage.ESCALATION: {
        Signal.PROPOSED: Stage.APPLIER,
        Signal.NO_PROPOSAL: Stage.ROUTER,
        Signal.HOPELESS: End.FAILED,
    },
    Stage.APPLIER: {
        Signal.VALID: End.ACCEPTED,
        Signal.NEEDS_CHECK: Stage.MICRO_PATCH,  # valid, but `confirm` has values to check
        Signal.INVALID: Stage.ROUTER,
        Signal.HOPELESS: End.FAILED,
    },
}


def _applier(contract_type: ContractType, case: Case) -> Conclusion:
    if case.proposal is None:
        return _wrong_stage(contract_type, case)
    return review(case, case.proposal, guarded_apply(contract_type, case, case.proposal))


def _review_users_patch(
    contract_type: ContractType, case: Case, findings: Findings, patch: Json, by: str
) -> Conclusion:
    """Review a patch from `Gate.apply`. It has tier 2's authority, and must cure every issue."""
    if findings.fatal or not findings.readable:
        return hopeless(case, findings.fatal or Reason.UNREADABLE, findings.issues[0].message)
    if patch == [] and not findings.issues:
        return Conclusion(Signal.VALID, case)
    try:
        case = with_causes(contract_type, case)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        detail = f"the path finder raised {describe_error(error)}"
        return hopeless(case, Reason.INTERNAL_ERROR, detail)
    proposal = Proposal(Tier.MICRO_PATCH, (Repair(Tier.MICRO_PATCH, by, patch),), case.codes)
    applied = guarded_apply(contract_type, case, proposal)
    if isinstance(applied, Refused):
        result, reason, faults = Result.REFUSED, Reason.PATCH_REFUSED, applied.faults
    elif faults := applied.findings.issues:
        result, reason = Result.STILL_INVALID, applied.findings.fatal or Reason.INVALID
    else:
        return review(case, proposal, applied)
    case = replace(attempted(case, proposal, result, faults), issues=faults)
    return hopeless(case, reason, faults[0].message, faults)


def _to_confirm(contract_type: ContractType, case: Case) -> Conclusion:
    """Send a valid contract to the second model if it has `confirm` values left to check."""
    if issues := unconfirmed(contract_type, case):
        return Conclusion(Signal.NEEDS_CHECK, case.but(issues=issues, check=Check.CONFIRM))
    return Conclusion(Signal.VALID, case)


def _wrong_stage(contract_type: ContractType, case: Case) -> Conclusion:
    """Fail a case that reached the wrong stage, as can happen with a damaged Kafka message."""
    return hopeless(case, Reason.BAD_MESSAGE, f"this is no message for the {case.stage} stage")


# The stages in `_IN_CODE` never call a model. Those in `_WITH_A_MODEL` are generators, which yield
# each request and are resumed with its reply.
_IN_CODE: Mapping[Stage, Work] = {
    Stage.VALIDATOR: _wrong_stage,
    Stage.ROUTER: triage,
    Stage.DETERMINISTIC: deterministic,
    Stage.APPLIER: _applier,
}
_WITH_A_MODEL = {Stage.MICRO_PATCH: micro_patch, Stage.ESCALATION: escalation}
# These checks make only short model calls, like tier 2. So they run in the micro_patch stage, and
# on Kafka use that stage's topic.
_CHECKS = {Check.CONFIRM: confirm, Check.FINAL_ANSWER: final_answer}


class Flow:
    """Takes submissions through the stages, for a set of contract types and their models.

    `settings` gives the names of the caller's model options, for error messages. A caller that has
    no use for events can save their cost with `with_events=False`.
    """

    def __init__(
        self,
        types: Mapping[str, ContractType],
        patch_model: Model | None = None,
        primary_model: Model | None = None,
        second_model: Model | None = None,
        *,
        settings: Mapping[Role, OptionNames] = ARGUMENTS,
        with_events: bool = True,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self.types = types
        self.patch_model, self.primary_model = patch_model, primary_model
        self.second_model = second_model
        self._only = next(iter(types.values())) if len(types) == 1 else None
        by_role = {Role.PATCH: patch_model, Role.PRIMARY: primary_model, Role.SECOND: second_model}
        self._models = Models(types.values(), by_role, settings)
        self._with_events, self._clock = with_events, clock

    def type_of(self, name: str | None) -> ContractType | None:
        """The type with this name. If only one type is loaded, the name may be None."""
        if name is None:
            return self._only
        if (exact := self.types.get(name)) is not None:
            return exact
        meant = self.types.get(tool_named(name, self.types) or "")
        return meant if meant and meant.policy.mends_calls else None

    def refuse(self, submission: Submission, reason: Reason, issue: Issue) -> Step:
        """Fail a submission without validating it.

        If its type is unknown, its text is treated as private if any loaded type has private
        values.
        """
        named = self.type_of(submission.type)
        private = any(each.privacy for each in ([named] if named else self.types.values()))
        return refuse(submission, reason, issue, private=private)

    def admit(self, submission: Submission) -> Step:
        """Run the validator, which is the first stage of every submission."""
        start = self._clock()
        contract_type = self.type_of(submission.type)
        if contract_type is None:
            issue = unknown_type(submission.type, self.types)
            return self.refuse(submission, Reason.UNKNOWN_TYPE, issue)
        findings = examine(contract_type, submission)
        carried = submission.resubmission.repairs if submission.resubmission else ()
        call_repaired = submission.found_in or submission.type not in (None, contract_type.name)
        if not (findings.issues or carried or call_repaired or contract_type.spec.confirm):
            # Most contracts are valid, and building the outcome directly is faster than a case.
            privacy = contract_type.privacy
            return Step(
                Outcome(
                    id=submission.id,
                    type=contract_type.name,
                    input=submission,
                    text=submission.raw,
                    seconds={"none": round((self._clock() - start) * 1e6) / 1e6},
                    schema_hash=contract_type.schema_hash,
                    policy_hash=contract_type.policy_hash,
                    private=private_paths_in(privacy, submission.raw) if privacy else (),
                )
            )
        case = open_case(contract_type, submission, findings)
        if findings.fatal:
            conclusion = hopeless(case, findings.fatal, case.issues[0].message, case.issues)
        elif carried:
            conclusion = _run_safely(partial(take_answers, repairs=carried), contract_type, case)
        else:
            signal = Signal.INVALID if case.issues else Signal.VALID
            conclusion = Conclusion(signal, case, case.issues)
        return self._move(contract_type, case, conclusion, start)

    def step(self, case: Case) -> Step | Ask:
        contract_type = self.types.get(case.type)
        if contract_type is None:
            return fail(case, Reason.UNKNOWN_TYPE, unknown_type(case.type, self.types).message)
        hashes = contract_type.schema_hash, contract_type.policy_hash
        if hashes != (case.schema_hash, case.policy_hash):
            detail = f"the type `{case.type}` changed during this repair; submit the input again"
            return fail(case, Reason.TYPE_CHANGED, detail)
        start = self._clock()
        if stage := _IN_CODE.get(case.stage):
            return self._move(contract_type, case, _run_safely(stage, contract_type, case), start)
        calls = self._calls(contract_type, case, start)
        return self._resume(contract_type, case, start, calls, None)

    def apply(
        self, contract_type: ContractType, submission: Submission, patch: Json, by: str
    ) -> Step:
        """Send a user's own patch straight to the applier. Nothing else is repaired."""
        findings = examine(contract_type, submission)
        case = open_case(contract_type, submission, findings).but(stage=Stage.APPLIER)
        conclusion = _review_users_patch(contract_type, case, findings, patch, by)
        return self._move(contract_type, case, conclusion, None)

    def give_up(
        self, work: Submission | Case, reason: Reason, issue: Issue, seconds: float
    ) -> Step:
        """Fail work that the caller had to interrupt, as on a timeout, after `seconds`."""
        if isinstance(work, Case):
            case = work
        elif contract_type := self.type_of(work.type):
            case = open_case(contract_type, work, Findings((issue,)))
            case = case.but(private=EVERYTHING) if contract_type.privacy else case
        else:
            return self.refuse(work, reason, issue)
        return fail(case.but(seconds=_with_time_added(case, seconds)), reason, issue.message)

    def _calls(self, contract_type: ContractType, case: Case, start: float) -> Calls:
        offset = sum(case.seconds.values()) - start
        budget, tier = contract_type.policy.budget, TIER_OF[case.stage]
        caller = Caller(self._models, budget, lambda: self._clock() + offset, tier)
        work = _CHECKS[case.check] if case.check else _WITH_A_MODEL[case.stage]
        asks = case.check is Check.CONFIRM or (not case.check and self._models.of(ROLE_OF[tier]))
        if asks and (why := long_request(case)):
            return hopeless(case, Reason.TOO_LARGE, why)

        def stage(shown: Case) -> Calls:
            offering = with_options(contract_type, shown, for_model=True)
            return work(offering, shown.but(check=None), caller)

        if contract_type.privacy is None:
            return (yield from stage(case))
        return (yield from masked_stage(contract_type, case, stage))

    def _resume(
        self,
        contract_type: ContractType,
        case: Case,
        start: float,
        calls: Calls,
        reply: ModelReply | ModelUnavailable | None,
    ) -> Step | Ask:
        """Continue a model stage with `reply`, until it needs another call or is finished."""
        try:
            model, request = next(calls) if reply is None else calls.send(reply)
        except StopIteration as end:
            return self._move(contract_type, case, end.value, start)
        except BaseException as error:
            return self._move(contract_type, case, _crashed(case, error), start)
        return Ask(model, request, partial(self._resume, contract_type, case, start, calls))

    def _move(
        self, contract_type: ContractType, before: Case, conclusion: Conclusion, start: float | None
    ) -> Step:
        """Move the case to where `TRANSITIONS` sends it, and add the time since `start`."""
        is_valid = conclusion.signal is Signal.VALID
        if is_valid and contract_type.spec.confirm and before.stage is not Stage.MICRO_PATCH:
            conclusion = _run_safely(_to_confirm, contract_type, conclusion.case)
        if before.check and not before.seconds:
            # Only a case from `Flow.apply` has empty `seconds`. Leave them empty, because that is
            # how `replay` recognizes such an outcome.
            start = None
        conclusion = masked_conclusion(contract_type, before, conclusion)
        events: Sequence[Event] = ()
        if self._with_events:
            events = stage_events(contract_type, before, conclusion, self._models)
        seconds = before.seconds
        if start is not None:
            seconds = _with_time_added(before, self._clock() - start)
        to = TRANSITIONS[before.stage][conclusion.signal]
        if isinstance(to, Stage):
            return Step(conclusion.case.but(stage=to, seconds=seconds), events)
        reason = conclusion.reason or Reason.INTERNAL_ERROR if to is End.FAILED else None
        outcome = verdict(conclusion.case, reason, conclusion.detail)
        outcome.seconds = seconds
        if outcome.known_keys is None:
            # The inbox groups issues by path. It needs to know which keys in a path are the
            # schema's own, and which are data, such as the ids that key a map.
            keys = {key: None for issue in outcome.issues for key in split(issue.path)}
            outcome.known_keys = tuple(filter(contract_type.known_keys.__contains__, keys))
        return Step(outcome, events)


def _with_time_added(case: Case, seconds: float) -> dict[str, float]:
    """The case's seconds by tier, with `seconds` added to the tier that is at work."""
    tier = str(case.proposal.tier if case.proposal else TIER_OF.get(case.stage, "none"))
    tier = "none" if case.check else tier
    charged = dict(case.seconds)
    charged[tier] = round((charged.get(tier, 0.0) + seconds) * 1e6) / 1e6
    return charged


def _run_safely(stage: Work, contract_type: ContractType, case: Case) -> Conclusion:
    """Run a stage with the case's `choices` filled in. An exception fails only this case."""
    try:
        return stage(with_options(contract_type, case), case)
    except BaseException as error:
        return _crashed(case, error)


def _crashed(case: Case, error: BaseException) -> Conclusion:
    """Turn an exception into a failed record, so that a bug cannot crash the worker."""
    if isinstance(error, KeyboardInterrupt):
        raise error
    detail = f"the {case.stage} stage raised {describe_error(error)}"
    return hopeless(case, Reason.INTERNAL_ERROR, detail)
