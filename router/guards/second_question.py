"""The `second_question` guard: a model that has not seen the answer must give the same one.

This file decides which values to ask about and what the reader may see for each. `reading.py`
builds the prompt and compares the values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...schemas.json.pointer import covered, get, label, leaves, lineage
from ...schemas.json.values import MISSING, Json
from ...schemas.model import CLOSEST, Target
from ...schemas.text.claims import claim_of
from ..model_repair.dialogue import Talk
from ..model_repair.micro_patch import prompt
from .change import Doubt, ModelChange, Written, key_of
from .options import MOST_OPTIONS
from .reading import agrees, is_short, read_targets, targets_at

_MAX_BYTES = 32_000  # the most that one call sends at tier 3; tier 2 keeps to its own limit


def disagreements(change: ModelChange) -> Talk[list[Doubt]]:
    """Doubt each value for which a blind reading gives a different one, or none."""
    if not change.gets_second_question:
        return []
    ctx = change.ctx
    targets, answers = _questions(change)
    limit = prompt.MAX_BYTES if ctx.is_micro_patch else _MAX_BYTES
    readings = yield from read_targets(ctx.contract_type, ctx.case, targets, answers, limit)
    doubts = []
    for target, answer in zip(targets, answers, strict=True):
        reading = readings[target.path]
        # The reader's null means that nothing asks for a value, which agrees with dropping it.
        dropped = answer == prompt.DROP and not target.unknown and reading is None
        if not (dropped or agrees(answer, reading, target.choices)):
            unsettled = reading is None or reading is MISSING
            what = "could not settle" if unsettled else "gave another value for"
            why = f"a blind reading {what} {label(target.path)}"
            doubts.append(Doubt.of("second_question", target.path, why))
    return doubts


def _questions(change: ModelChange) -> tuple[list[Target], list[Json]]:
    """Return the targets to ask the reader about, and the first model's answer for each."""
    ctx, patch = change.ctx, change.patch
    given = ((t, prompt.answer_in(patch, t, change.before, change.after)) for t in ctx.targets)
    answers = {target.path: answer for target, answer in given if answer is not MISSING}
    targets = [target for target in ctx.targets if target.path in answers]

    # Also ask about values that were written outside any target. At tier 3 that is all of them.
    moves = {step["from"]: step["path"] for step in patch if step["op"] == "move"}
    own = {target.path for target in ctx.targets}
    own |= {path for source, path in moves.items() if source in answers}
    outside = [each for each in change.written if own.isdisjoint(lineage(each.path))]
    others = {each.path: each.new for each in _distinct(change, outside)}

    # Two models tend to guess the same new name for an unknown key. So if the request has the
    # moved value, ask the second model for the new field's value and do not show it the old key.
    for source, path in moves.items() if ctx.has_second else ():
        if is_short(value := get(change.after, path)) and _is_requested(change, path, value):
            targets = [target for target in targets if target.path != source]
            others[path] = value

    targets += targets_at(ctx.contract_type, ctx.case, list(others), targets)
    answers |= others
    # Skip the texts that a model may compose freely, since no two models would word them alike.
    targets = [
        _with_closest_options(target, _blind(change, target, answers[target.path]))
        for target in targets
        if target.unknown or target.choices or not covered(change.composed, target.path)
    ]
    return targets, [answers[target.path] for target in targets]


def _distinct(change: ModelChange, written: Sequence[Written]) -> Iterator[Written]:
    """Skip nulls and repeats. If one wrong word became the same option many times, ask once."""
    seen = set()
    for each in written:
        are_words = isinstance(each.old, str) and isinstance(each.new, str)
        is_option = are_words and change.options(each.path, each.new)
        fix = (key_of(each.path), each.old, each.new) if is_option else each.path
        if fix not in seen and each.new is not None:
            seen.add(fix)
            yield each


def _is_requested(change: ModelChange, path: str, answer: Json) -> bool:
    """Whether the request states a value for this field: the new one, the old one or any option."""
    if change.schema_index.offered(
        path, change.before
    ):  # these options come from the contract itself
        return False
    values = [leaf for _, leaf in leaves([answer, get(change.before, path)])]
    values += change.options(path, answer)[:MOST_OPTIONS]
    claims = [claim for value in values if (claim := claim_of(value, change.passage))]
    return any(claim.found_in(text) for claim in claims for text in change.request)


def _blind(change: ModelChange, target: Target, answer: Json) -> Target:
    """Return the target with only the facts that the reader may see.

    If the request states a value for the field, the reader gets the request alone. Otherwise it
    also gets the faulty value. It always gets a rule's evidence. If there is none of these, the
    contract's own text is the only source. We show that only when the reader is the first model,
    which has seen it anyway.
    """
    if target.unknown or target.surplus:
        return target
    issues = target.issues or tuple(change.issues_at(target.path))
    facts = {name: value for issue in issues for name, value in issue.evidence.items()}
    dropped = answer == prompt.DROP and change.request
    if not facts and (dropped or _is_requested(change, target.path, answer)):
        return replace(target, facts={}, issues=())
    old = get(change.before, target.path)
    for name, fact in target.facts.items():
        if change.was_looked_up(fact):
            facts.setdefault(name, fact)
        elif isinstance(fact, dict) and fact != old:  # another item, which this one refers to
            facts.setdefault(name, {k: v for k, v in fact.items() if is_short(v)})
    hide_old = old in (MISSING, None, "", [], {}) or change.yields_to_request(old, answer)
    if not (hide_old or (facts and change.case.shaped)):
        misworded = isinstance(old, str) and not change.case.shaped
        facts[f"{target.name} ({'in other words' if misworded else 'rejected'})"] = old
    if not (facts or change.ctx.has_second or change.request):
        facts = target.facts
    return replace(target, facts=facts, issues=issues)


def _with_closest_options(target: Target, blind: Target) -> Target:
    """If the first model saw a shortlist of options, give the reader the same list in reverse."""
    listed = target.facts.get(CLOSEST)
    options = {CLOSEST: listed[::-1]} if isinstance(listed, list) else {}
    return replace(blind, facts=blind.facts | options)
