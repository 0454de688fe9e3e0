"""The whole flow. Kafka, the command line and the library all take these steps.

    validator      valid -> accepted; beyond repair -> failed; otherwise -> router
    router         finds the causes; -> deterministic, micro-patch, escalation or failed
    deterministic  -> applier; unreadable -> failed
    micro-patch    -> applier; no usable answer -> router; no budget or provider -> failed
    escalation     as micro-patch; only a person can settle it -> failed
    applier        valid -> accepted; otherwise -> router

A step is a function of its message. None raises, and none calls a model: it returns an `Ask`.
The parts that a type may replace are listed in `loop.py`.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from ..schemas.case import Case, Proposal, Stage
from ..schemas.contract_type import ContractType
from ..schemas.errors import MicropatchError
from ..schemas.issue import Issue
from ..schemas.json.values import parse_checked
from ..schemas.model import Model
from ..schemas.outcome import Outcome, Reason
from ..schemas.patch import Repair, Tier
from ..schemas.submission import Submission
from . import events
from .applier.review import review
from .calls.consult import Consultation
from .calls.convergence import max_attempts, should_stop
from .calls.dialogue import Dialogue
from .causes.locate import located
from .deterministic.fixes import find_fixes
from .deterministic.framing import frame
from .escalation.answers import take_answers
from .escalation.reconsider import reconsider
from .loop import loop_of
from .micro_patch.propose import micro_patch
from .steps import Ask, Step, fail, forward, stopped
from .triage import open_issues, reconsiderable, triage
from .validator.admit import examine, open_case, refuse, unknown_type
from .validator.validate import Findings

_MODEL_TIERS = (Tier.MICRO_PATCH, Tier.RECONSIDERATION)
_TIER_OF = {
    Stage.DETERMINISTIC: Tier.DETERMINISTIC,
    Stage.MICRO_PATCH: Tier.MICRO_PATCH,
    Stage.ESCALATION: Tier.RECONSIDERATION,
}


class Flow:
    refuse = staticmethod(refuse)
    fail = staticmethod(fail)

    def __init__(
        self,
        types: Mapping[str, ContractType],
        patch_model: Model | None = None,
        primary_model: Model | None = None,
        *,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self.types = types
        self.patch_model, self.primary_model = patch_model, primary_model
        self._only = next(iter(types.values())) if len(types) == 1 else None
        self._models = {Tier.MICRO_PATCH: patch_model, Tier.RECONSIDERATION: primary_model}
        self._clock = clock
        self._check_prices()

    def type_of(self, name: str | None) -> ContractType | None:
        """The named type. A submission need not name one where only one is loaded."""
        return self._only if name is None else self.types.get(name)

    def admit(self, submission: Submission) -> Step:
        """The validator."""
        start = self._clock()
        kind = self.type_of(submission.type)
        if kind is None:
            return refuse(
                submission, Reason.UNKNOWN_TYPE, unknown_type(submission.type, self.types)
            )
        findings = examine(kind, submission)
        seconds = {"none": round(self._clock() - start, 6)}
        carried = submission.resubmission.repairs if submission.resubmission else ()
        if not findings.issues and not carried:
            return Step(
                Outcome(
                    id=submission.id,
                    type=kind.name,
                    input=submission,
                    text=submission.raw,
                    seconds=seconds,
                    schema_hash=kind.schema_hash,
                    policy_hash=kind.policy_hash,
                )
            )
        case = replace(open_case(kind, submission, findings), seconds=seconds)
        if carried and not findings.fatal:
            step = self._timed(case, self._clock(), lambda: take_answers(kind, case, carried))
            assert isinstance(step, Step)  # an answer needs no model
            return step
        violation = events.schema_violation(case, Tier.NONE, case.issues)
        if findings.fatal:
            return fail(case, findings.fatal, case.issues[0].message, violation)
        return Step(case, (violation,))

    def step(self, case: Case) -> Step | Ask:
        """Any stage after the validator: the one that the case names."""
        kind = self.types.get(case.type)
        if kind is None:
            return fail(case, Reason.UNKNOWN_TYPE, unknown_type(case.type, self.types).message)
        if (kind.schema_hash, kind.policy_hash) != (case.schema_hash, case.policy_hash):
            detail = f"the type `{kind.name}` changed during this repair; submit the input again"
            return fail(case, Reason.TYPE_CHANGED, detail)
        start = self._clock()
        return self._timed(case, start, lambda: self._run(kind, case, start))

    def give_up(
        self, work: Submission | Case, reason: Reason, issue: Issue, seconds: float
    ) -> Step:
        """The verdict where the caller had to break off `admit` or `step` after so many seconds."""
        if isinstance(work, Case):
            case = work
        elif kind := self.type_of(work.type):
            case = open_case(kind, work, Findings((issue,)))
        else:
            return refuse(work, reason, issue)
        step = self._timed(case, self._clock() - seconds, lambda: fail(case, reason, issue.message))
        assert isinstance(step, Step)
        return step

    def _run(self, kind: ContractType, case: Case, start: float) -> Step | Ask:
        match case.stage:
            case Stage.ROUTER:
                return self._route(kind, case)
            case Stage.DETERMINISTIC:
                return self._fix(kind, case)
            case Stage.MICRO_PATCH:
                return self._consult(kind, case, Tier.MICRO_PATCH, micro_patch(kind, case), start)
            case Stage.ESCALATION:
                return self._escalate(kind, case, start)
            case Stage.APPLIER if case.proposal is not None:
                return review(kind, case, case.proposal)
        return fail(case, Reason.BAD_MESSAGE, f"this is no message for the {case.stage} stage")

    def _route(self, kind: ContractType, case: Case) -> Step:
        abandoned = []
        for tier in _MODEL_TIERS:
            if not case.tries(tier) or case.stop(tier):
                continue
            if stop := should_stop(kind, case, tier, loop_of(kind).convergence):
                case = stopped(case, stop)
                if stop.reason is Reason.REPAIR_ABANDONED:
                    abandoned.append(events.repair_abandoned(case, stop))
        case = located(kind, case)
        route = triage(kind, case)
        if isinstance(route.to, Reason):
            return fail(case, route.to, route.why, *abandoned)
        if route.to is Stage.ESCALATION:
            case = replace(case, escalated=route.why)
        return forward(case, route.to, *abandoned)

    def _fix(self, kind: ContractType, case: Case) -> Step:
        tier, codes = Tier.DETERMINISTIC, tuple(dict.fromkeys(i.code for i in case.issues))
        if case.readable:
            fixes = find_fixes(kind, parse_checked(case.text), case.issues, case.input.context)
            proposal = Proposal(tier, tuple(fixes), codes)
        else:
            framed = frame(case.text.decode(), kind.outline, case.input.finish_reason)
            if isinstance(framed, Issue):
                return fail(replace(case, issues=(framed,)), Reason.UNREADABLE, framed.message)
            repair = Repair(tier, "framing", [], framed.notes)
            proposal = Proposal(tier, (repair,), codes, text=framed.text)
        return forward(replace(case, proposal=proposal), Stage.APPLIER)

    def _escalate(self, kind: ContractType, case: Case, start: float) -> Step | Ask:
        why = case.escalated or ""
        if any(issue.kind == "identity" for issue in case.issues):
            return fail(case, Reason.NEEDS_CLARIFICATION, why)
        reachable = reconsiderable(kind, case)
        authorized = all(issue in reachable for issue in open_issues(kind, case))
        gave_up = case.stop(Tier.MICRO_PATCH)
        if gave_up and not (authorized and self._models[Tier.RECONSIDERATION]):
            return fail(case, gave_up.reason, gave_up.detail)
        if not authorized:
            return fail(case, Reason.INVALID, f"repair.reconsider does not cover it all: {why}")
        return self._consult(kind, case, Tier.RECONSIDERATION, reconsider(kind, case), start)

    def _consult(
        self, kind: ContractType, case: Case, tier: Tier, dialogue: Dialogue, start: float
    ) -> Step | Ask:
        before = sum(case.seconds.values())
        return Consultation(
            kind, case, tier, self._models[tier], dialogue, lambda: before + self._clock() - start
        ).proceed()

    def _timed(self, case: Case, start: float, work: Callable[[], Step | Ask]) -> Step | Ask:
        """Do a step's work, through all its model calls, and charge the time to its tier."""
        try:
            step = work()
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a fault of ours must cost one record, not the worker
            step = fail(
                case, Reason.INTERNAL_ERROR, f"the {case.stage} stage raised {error!r:.300}"
            )
        if isinstance(step, Ask):
            resume = step.resume
            return replace(
                step, resume=lambda reply: self._timed(case, start, lambda: resume(reply))
            )
        tier = case.proposal.tier if case.proposal else _TIER_OF.get(case.stage, Tier.NONE)
        spent = round(case.seconds.get(tier, 0.0) + self._clock() - start, 6)
        return Step(replace(step.result, seconds={**case.seconds, tier.value: spent}), step.events)

    def _check_prices(self) -> None:
        for kind in self.types.values():
            for tier, model in self._models.items():
                capped = kind.policy.enabled and kind.policy.budget.usd is not None
                if capped and max_attempts(kind, tier) and model and model.price is None:
                    flag = "--patch-price" if tier is Tier.MICRO_PATCH else "--primary-price"
                    raise MicropatchError(
                        f"the type `{kind.name}` sets budget.usd, but the price of {model.name} "
                        f"is unknown; give it with {flag} IN,OUT (dollars for a million tokens)"
                    )
