"""The guards, in the one order in which they stand around a model at tier 2 and at tier 3.

    planted_text      before any call, on what the model would be shown; then on its answer
    wrong results     clamps, placeholders and cuts, whatever the type's `guards` lists
    evidence          something must support each new value
    confidence        where the provider gives log-probabilities
    second_question   one more call, only for an answer that has passed the rest

An answer that a guard holds back counts as an abstention. It is not tried again, because a model
that is asked until it passes will pass by chance.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.pointer import covered, get, join, label, lineage, parent, related, split
from ...schemas.json.values import MISSING, Json
from ...schemas.model import ModelReply
from ...schemas.patch import Operation, Tier
from ...schemas.policy import Guard, MicroPatch, ModelTier, Reconsider
from ...schemas.target import CLOSEST, Target
from ..applier.diff import diff
from ..applier.grants import authority_of
from ..applier.rfc6902 import patched
from ..model_repair.dialogue import Abstained, Answer, Dialogue, Talk, abstained, is_scored
from ..model_repair.micro_patch import prompt
from ..round import Round
from . import reading
from .change import Change, Written, key_of
from .confidence import confidences, is_complete
from .evidence import Support
from .planted_text import dictated, gives_orders, overrides, planted_in
from .wrong_results import cut_away, elided, stand_ins

Patcher = Callable[[Round, Sequence[Target]], Dialogue]


class Doubt(NamedTuple):
    path: str
    why: str


def guarded_patch(
    patcher: Patcher, round: Round, targets: Sequence[Target], *, has_second: bool = False
) -> Dialogue:
    """Tier 2's patcher inside the guards. One that asks no model meets only the listed guards."""
    guards = _Guards(round.contract_type, round.case, Tier.MICRO_PATCH, targets, has_second)
    return guards.around(patcher(round, targets))


def guarded_reconsideration(
    contract_type: ContractType, case: Case, talk: Dialogue, *, has_second: bool = False
) -> Dialogue:
    """Tier 3's dialogue inside the guards. Its patch must be a difference, as `diff` gives it."""
    return _Guards(contract_type, case, Tier.RECONSIDERATION, (), has_second).around(talk)


class _Guards:
    """One attempt's guards. Tier 3 has no `targets`: its model is shown the whole contract."""

    def __init__(
        self,
        contract_type: ContractType,
        case: Case,
        tier: Tier,
        targets: Sequence[Target],
        has_second: bool,
    ) -> None:
        self._type, self._case, self._tier, self._targets = contract_type, case, tier, targets
        self._small, self._has_second = tier is Tier.MICRO_PATCH, has_second
        policy = contract_type.policy
        self._policy: ModelTier = policy.reconsider or Reconsider(allow=())
        if self._small:
            self._policy = policy.micro_patch or MicroPatch(allow=())
        self._on = self._policy.guards

    def around(self, talk: Dialogue) -> Dialogue:
        replies: list[ModelReply] = []
        try:
            request = next(talk)
            if stop := self._held(self._planted()):
                return stop
            while True:
                scored = replace(request, logprobs=request.logprobs or "confidence" in self._on)
                replies.append((yield scored))
                request = talk.send(replies[-1])
        except StopIteration as end:
            answer: Answer = end.value
        if isinstance(answer, list) and (replies or "guards" in self._policy.model_fields_set):
            return (yield from self._judged(answer, replies))
        return answer

    def _judged(self, patch: list[Operation], replies: Sequence[ModelReply]) -> Dialogue:
        before = self._case.contract
        after = patched(before, patch)
        if isinstance(after, Issue):
            return patch  # the applier refuses it, and says why
        # An object that is only made for a key to move into is no value of the model's.
        holders = {parent(step["path"]) for step in patch if step["op"] == "move"}
        made = [step for step in patch if step["path"] in holders and step.get("value") == {}]
        if made and all(get(before, step["path"]) is MISSING for step in made):
            before = patched(before, made)
        difference = list(diff(before, after)) if self._small else patch
        shown = [target.facts for target in self._targets]
        change = Change(self._type, self._case, difference, shown)
        reads = "second_question" in self._on and replies and (self._small or self._has_second)
        # A second model's agreement is required below, so `evidence` may count on it already.
        agreed = bool(reads) and self._has_second
        floor = self._policy.min_confidence if "confidence" in self._on else 0
        scored = floor > 0 and all(map(is_scored, replies))
        support = Support(change, agreed=agreed, vouched=agreed or scored)

        if stop := self._held(self._dictated(change)):
            return stop
        # The model is told of lost content, since it may have an answer that keeps everything.
        if end := elided(change) or self._held(self._unsupported(change, support)):
            return end
        if refused := cut_away(change, authority_of(self._type, self._tier, self._case.issues)):
            return refused
        if stop := self._held(self._unlikely(change, replies, after)):
            return stop
        doubts = (yield from self._read_otherwise(change, support, patch, after)) if reads else ()
        return self._held(doubts) or patch

    def _held(self, doubts: Iterable[Doubt]) -> Abstained | None:
        if not self._targets:
            return next((Abstained(self._case.issues, each.why) for each in doubts), None)
        if not (found := list(doubts)):
            return None
        doubted = [t for t in self._targets if any(related(t.path, each.path) for each in found)]
        return abstained(doubted or self._targets, found[0].why)

    def _planted(self) -> Iterator[Doubt]:
        if "planted_text" not in self._on:
            return
        why = "reads as an instruction, so no model was shown it"
        if overrides(self._case.input.context.get("request")):
            yield _doubt("planted_text", "", f"text in the request {why}")
        for target in filter(planted_in, self._targets):
            yield _doubt("planted_text", target.path, f"text beside {label(target.path)} {why}")
        keys = () if self._small else {key_of(issue.target) for issue in self._case.issues}
        if any(gives_orders(self._case.contract, key) for key in keys):
            yield _doubt("planted_text", "", f"text in the contract {why}")

    def _dictated(self, change: Change) -> Iterator[Doubt]:
        # Tier 3's model has read the whole contract, so no type may turn this off there.
        for path in dictated(change) if "planted_text" in self._on or not self._small else ():
            yield _doubt("planted_text", path, f"text in the contract dictates {label(path)}")

    def _unsupported(self, change: Change, support: Support) -> Iterator[Doubt]:
        for path in support.lacking() if "evidence" in self._on else ():
            yield _doubt("evidence", path, f"the facts do not state the answer for {label(path)}")
        yield from map(Doubt._make, stand_ins(change))

    def _unlikely(
        self, change: Change, replies: Sequence[ModelReply], after: Json
    ) -> Iterator[Doubt]:
        if "confidence" not in self._on or not any(reply.logprobs for reply in replies):
            return
        # A value stands in the reply under its target's name or, at tier 3, its outermost key.
        written = {each.path for each in change.every if each.new is not MISSING}
        paths = {t.name: t.path for t in self._targets if any(related(p, t.path) for p in written)}
        own = set(paths.values())
        for path in sorted(path for path in written if own.isdisjoint(lineage(path))):
            outermost = split(path)[:1]
            paths |= {path: path} if self._small else {"".join(outermost): join(outermost)}
        values = {name: get(after, path) for name, path in paths.items()}
        complete = self._complete(change)
        chances = [confidences(reply.logprobs or (), values, complete) for reply in replies]
        for name, path in paths.items():
            chance = min((each[name] for each in chances), default=1.0)
            if chance < self._policy.min_confidence:
                why = f"the answer for {label(path)} has a probability of only {chance:.2f}"
                yield _doubt("confidence", path, why)

    def _complete(self, change: Change) -> set[str]:
        """The texts of an answer that could not have gone on: dates, and most options."""
        keys = (prompt.fates(target) for target in self._targets if target.unknown)
        listed = [(key, options) for options in keys for key in options]
        for _, path, value in change.leaves():
            if isinstance(value, str):
                options = change.outline.choices(path, change.before)
                is_date = not options and change.schema(path).get("format") == "date"
                listed.append((value, [value] if is_date else list(options)))
        unfinished = {text for text, options in listed if not is_complete(text, options)}
        return {text for text, _ in listed} - unfinished

    def _read_otherwise(
        self, change: Change, support: Support, patch: Sequence[Operation], after: Json
    ) -> Talk[list[Doubt]]:
        """Where a blind reading does not give the answer. Composed text has no one reading."""
        given = ((t, prompt.answer_in(patch, t, change.before, after)) for t in self._targets)
        answers = {target.path: answer for target, answer in given if answer is not MISSING}
        targets = [target for target in self._targets if target.path in answers]
        moves = {step["from"]: step["path"] for step in patch if step["op"] == "move"}
        own = {target.path for target in self._targets}
        own |= {path for source, path in moves.items() if source in answers}
        beside = [each for each in change.written if own.isdisjoint(lineage(each.path))]
        others = {each.path: each.new for each in _unlike(change, beside)}
        # Two models tend to send a stray key to the same empty field. So where the request has
        # the value, the second is asked for that field, and is not shown the key.
        for source, path in moves.items() if self._has_second else ():
            if reading.is_short(value := get(after, path)) and support.is_requested(path, value):
                targets = [target for target in targets if target.path != source]
                others[path] = value
        targets += reading.targets_at(self._type, self._case, list(others), targets)
        answers |= others
        targets = [
            _with_closest(target, self._blind(change, support, target, answers[target.path]))
            for target in targets
            if target.unknown or target.choices or not covered(change.composed, target.path)
        ]
        values = [answers[target.path] for target in targets]
        limit = prompt.MAX_BYTES if self._small else reading.MAX_BYTES
        read = yield from reading.read_targets(self._type, self._case, targets, values, limit)
        doubts = []
        for target, answer in zip(targets, values, strict=True):
            # Dropping a value claims that nothing asks for one, which is what null says too.
            dropped = answer == prompt.DROP and not target.unknown and read[target.path] is None
            if not (dropped or reading.agrees(answer, read[target.path], target.choices)):
                unsettled = read[target.path] is None or read[target.path] is MISSING
                what = "could not settle" if unsettled else "gave another value for"
                why = f"a blind reading {what} {label(target.path)}"
                doubts.append(_doubt("second_question", target.path, why))
        return doubts

    def _blind(self, change: Change, support: Support, target: Target, answer: Json) -> Target:
        """The target with only what a reader may see.

        That is the request alone, if it speaks of the field. Otherwise the faulty value comes too,
        as a rule's evidence always does. Where there is none of these, the contract's own text is
        the only source, and only the model that has already seen it is shown it again.
        """
        issues = target.issues or tuple(change.issues_at(target.path))
        facts = {name: value for issue in issues for name, value in issue.evidence.items()}
        if target.unknown or target.surplus:
            return target
        dropped = answer == prompt.DROP and change.request
        if not facts and (dropped or support.is_requested(target.path, answer)):
            return replace(target, facts={}, issues=())
        old = get(change.before, target.path)
        for name, fact in target.facts.items():
            if change.was_looked_up(fact):
                facts.setdefault(name, fact)
            elif isinstance(fact, dict) and fact != old:  # an item that this one refers to
                facts.setdefault(name, {k: v for k, v in fact.items() if reading.is_short(v)})
        hidden = old in (MISSING, None, "", [], {}) or change.yields_to_request(old, answer)
        if not (hidden or (facts and self._case.shaped)):
            misworded = isinstance(old, str) and not self._case.shaped
            facts[f"{target.name} ({'in other words' if misworded else 'rejected'})"] = old
        if not (facts or self._has_second or change.request):
            facts = target.facts
        return replace(target, facts=facts, issues=issues)


def _with_closest(target: Target, blind: Target) -> Target:
    """No reader could give an option that it has never seen."""
    listed = target.facts.get(CLOSEST)
    options = {CLOSEST: listed[::-1]} if isinstance(listed, list) else {}
    return replace(blind, facts=blind.facts | options)


def _unlike(change: Change, written: Sequence[Written]) -> Iterator[Written]:
    """The values worth a question. One wrong word that became one option is asked about once."""
    seen = set()
    for each in written:
        words = isinstance(each.old, str) and isinstance(each.new, str)
        listed = words and change.options(each.path, each.new)
        fix = (key_of(each.path), each.old, each.new) if listed else each.path
        if fix not in seen and each.new is not None:
            seen.add(fix)
            yield each


def _doubt(guard: Guard, path: str, why: str) -> Doubt:
    return Doubt(path, f"the {guard} guard: {why}")
