"""The `second_question` guard: a model that has not seen the answer must give the same one.

That *checking model* sees the request, each field's description and options, and a few short values
that identify the item. It does not see the contract's free text, so an instruction planted there
cannot steer both models.

`disagreements` decides which values to ask about, and what the reader may see for each. The rest,
from `read_blind` on, builds the prompt and reads the reply. `confirm` uses that part too.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.json.pointer import (
    child,
    covered,
    get,
    label,
    leaves,
    lineage,
    member,
    members,
    parent,
    split,
)
from ...schemas.json.values import MISSING, Json, dumps, same
from ...schemas.json_schema.normal_form import Schema, rewrite
from ...schemas.model import CLOSEST, ModelRequest, Target
from ...schemas.text.claims import agrees, claim_of
from ...schemas.text.passage import Passage, passage_cache
from ..model_repair.dialogue import ANY_OBJECT, Talk, cut, object_of, read_reply, size_of
from ..model_repair.micro_patch import prompt
from ..model_repair.micro_patch.narrowing import entries
from ..model_repair.micro_patch.prompt import (
    SYSTEM,
    as_text,
    excerpt,
    key_options,
    key_question,
    one_line,
    options,
    reply_key,
    reply_schema,
    sketch,
)
from .change import Doubt, ModelChange, Written, key_of
from .options import MOST_OPTIONS

_MAX_BYTES = 32_000  # the largest call at tier 3; tier 2 uses `prompt.MAX_BYTES`
_REQUEST_BYTES = 400  # the bytes that we try to reserve for the user's request
_DESCRIPTION_BYTES = 160
_REPLY_TOKENS = 200  # for each target
_MOST_CALLS = 4  # if the targets do not fit in one call, up to this many get a call each
_MOST_LABELS = 3
_LABEL_WORDS, _LABEL_BYTES = 4, 60
_BOUND = re.compile("(?:m|exclusiveM)(?:in|ax)imum|multipleOf|maxLength|maxItems")


def disagreements(change: ModelChange) -> Talk[list[Doubt]]:
    """Ask a model that has not seen the answer. Doubt each value that it does not also give."""
    if not change.gets_second_question:
        return []
    ctx = change.ctx
    targets, answers = _questions(change)
    limit = prompt.MAX_BYTES if ctx.is_micro_patch else _MAX_BYTES
    readings = yield from _read_targets(ctx.contract_type, ctx.case, targets, answers, limit)
    doubts = []
    for target, answer in zip(targets, answers, strict=True):
        reading = readings[target.path]
        # A null from the checking model means that no value was requested. That agrees with an
        # answer that drops the key.
        dropped = answer == prompt.DROP and not target.unknown and reading is None
        if not (dropped or agrees(answer, reading, target.choices)):
            unsettled = reading is None or reading is MISSING
            what = "could not settle" if unsettled else "gave another value for"
            why = f"a blind reading {what} {label(target.path)}"
            doubts.append(Doubt.of("second_question", target.path, why))
    return doubts


def _questions(change: ModelChange) -> tuple[list[Target], list[Json]]:
    """Return the targets to ask the checking model about, and the first model's answers."""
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

    # Two models tend to guess the same new name for an unknown key. So if the request states the
    # renamed key's value, ask the second model for that value instead, and hide the old key.
    for source, path in moves.items() if ctx.has_second else ():
        if is_short(value := get(change.after, path)) and _is_requested(change, path, value):
            targets = [target for target in targets if target.path != source]
            others[path] = value

    targets += _targets_at(ctx.contract_type, ctx.case, list(others), targets)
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
    if change.schema_index.offered(path, change.before):
        return False  # these options come from the contract itself, and not from the request
    values = [leaf for _, leaf in leaves([answer, get(change.before, path)])]
    values += change.options(path, answer)[:MOST_OPTIONS]
    claims = [claim for value in values if (claim := claim_of(value, change.passage))]
    return any(claim.found_in(text) for claim in claims for text in change.request)


def _blind(change: ModelChange, target: Target, answer: Json) -> Target:
    """Return the target with only the facts that the checking model may see.

    A rule's evidence is always shown. Without evidence, if the request states a value for the
    field, the request is shown alone. Otherwise the faulty value is usually shown too. If there is
    none of these, the contract's own text is the only source. That text is shown only when the
    model is checking its own answer, and so has seen it anyway.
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
        elif isinstance(fact, dict) and fact != old:  # an item that the target refers to
            facts.setdefault(name, {k: v for k, v in fact.items() if is_short(v)})
    hide_old = old in (MISSING, None, "", [], {}) or change.yields_to_request(old, answer)
    if not (hide_old or (facts and change.case.shaped)):
        misworded = isinstance(old, str) and not change.case.shaped
        facts[f"{target.name} ({'in other words' if misworded else 'rejected'})"] = old
    if not (facts or change.ctx.has_second or change.request):
        facts = target.facts
    return replace(target, facts=facts, issues=issues)


def _with_closest_options(target: Target, blind: Target) -> Target:
    """If the first model saw a shortlist of options, show the checking model the list reversed."""
    listed = target.facts.get(CLOSEST)
    options = {CLOSEST: listed[::-1]} if isinstance(listed, list) else {}
    return replace(blind, facts=blind.facts | options)


def read_blind(
    contract_type: ContractType, case: Case, paths: Sequence[str]
) -> Talk[dict[str, Json]]:
    """Ask a model for the values at these paths, without showing it the contract's values.

    This makes one call. A value is None if the model cannot tell, and MISSING if its reply is
    unusable. The whole request is sent, since any sentence in it could correct another.
    """
    targets = _targets_at(contract_type, case, paths)
    request = _model_request(contract_type, case, targets, (), sys.maxsize)
    return (yield from _ask(case, targets, request))


def _targets_at(
    contract_type: ContractType, case: Case, paths: Sequence[str], beside: Sequence[Target] = ()
) -> list[Target]:
    """Make a target with no facts for each path. Its name differs from those in `beside`."""
    schema_index, contract = contract_type.schema_index, case.contract
    names, targets = {target.name for target in beside}, []
    for path in paths:
        name, number = key_of(path), len(names)
        while name in names:
            name = f"{key_of(path)}_{(number := number + 1)}"
        names.add(name)
        schema = schema_index.at(path, contract)
        in_list = isinstance(get(contract, parent(path)), list)
        about = schema_index.at(parent(path), contract) if in_list else {}
        note = str(schema.get("description") or about.get("description") or "")
        choices = schema_index.choices(path, contract)
        targets.append(Target(name, path, (), schema, choices, {}, description=note))
    return targets


def _read_targets(
    contract_type: ContractType,
    case: Case,
    targets: Sequence[Target],
    answers: Sequence[Json],
    limit: int,
) -> Talk[dict[str, Json]]:
    """Like `read_blind`, but show each target's facts, and keep each call within `limit` bytes.

    `answers` are the first model's values, which the prompt must not give away. As at tier 2,
    unknown keys are asked about in a separate call. If a few targets do not fit into one call, each
    gets its own.
    """
    read: dict[str, Json] = {}
    for unknown in (True, False):
        group = [target for target in targets if target.unknown == unknown]
        request = _model_request(contract_type, case, group, answers, limit)
        if request or len(group) > _MOST_CALLS:
            read |= yield from _ask(case, group, request)
            continue
        for target in group:
            request = _model_request(contract_type, case, [target], answers, limit)
            read |= yield from _ask(case, [target], request)
    return read


def _ask(
    case: Case, targets: Sequence[Target], request: ModelRequest | None
) -> Talk[dict[str, Json]]:
    """Make the call, and return the model's value by path. All are MISSING if `request` is None."""
    given = read_reply((yield request), ANY_OBJECT) if request else None
    if len(targets) == 1 and isinstance(given, str | int | float | list):
        return {targets[0].path: given}  # asked for one value, a model may omit the object
    named = given if isinstance(given, dict) else {}
    read = {}
    for target in targets:
        # Asked what an unknown key meant, a model may instead put the value under the right key.
        old = get(case.contract, target.path)
        meant = next((k for k in target.absent if k in named and same(named[k], old)), MISSING)
        # Asked for a missing field's value, a model may instead name the key that holds it.
        for key in (k.removeprefix("field_for_") for k, v in named.items() if v == target.name):
            meant = get(case.contract, child(parent(target.path), key)) if old is MISSING else meant
        read[target.path] = named.get(reply_key(target), named.get(target.name, meant))
        if target.gains and isinstance(new := read[target.path], dict):
            # Only the new keys were asked for, but a model may repeat the existing ones.
            read[target.path] = {k: v for k, v in new.items() if not same(v, old.get(k, MISSING))}
    return read


def is_short(value: Json) -> bool:
    """Whether a value is short enough to be a name or a label, and so cannot be free text."""
    if isinstance(value, dict | list) or value in (None, "") or size_of(value) > _LABEL_BYTES:
        return False
    return not isinstance(value, str) or Passage(value, None).length <= _LABEL_WORDS


def _model_request(
    contract_type: ContractType,
    case: Case,
    targets: Sequence[Target],
    answers: Sequence[Json],
    limit: int,
) -> ModelRequest | None:
    """Build the checking model's call. None if there are no targets or they exceed `limit`."""
    if not targets:
        return None
    said = as_text(case.input.context.get("request"))
    labels = _Labels(contract_type, case, targets, answers, said)
    lines: list[str] = []
    for target in targets:
        # A rule's own question replaces the default one, which says where the field is. So add
        # facts that name the map entry which holds the field.
        if any(issue.question for issue in target.issues):
            held_in = entries(contract_type.schema_index, case.contract, target.path)
            lines += _fact_lines({k: v for k, v in held_in.items() if k not in target.facts})
        lines += _question_lines(target, labels, several=len(targets) > 1)
        if len(lines) > limit // 20:
            return None
    shapes = ", ".join(f"{dumps(reply_key(t)).decode()}: {_shape(t)} | null" for t in targets)
    prompt = "\n".join(lines) + f" Reply as {{{shapes}}}"
    heading = f"Fields of {one_line(case.type or '', 80)}:\n" if said else ""
    schema = object_of({reply_key(target): _reply_schema(target) for target in targets})
    room = limit - size_of([SYSTEM, heading + prompt])
    wanted = _REQUEST_BYTES * bool(said)
    # If room is short, leave out the reply's schema. The prompt describes the reply as well.
    if room - (for_schema := size_of(schema) * 3 // 2) >= wanted:
        room -= for_schema
    else:
        schema = {"type": "object"}
    if room < wanted // 4:
        return None
    values = answers or [get(case.contract, target.path) for target in targets]
    longest = [size_of(value) for value in values if value is not MISSING]
    tokens = min(max(_REPLY_TOKENS * len(targets), sum(longest)), 4096)
    bare = ModelRequest(
        system=SYSTEM, prompt=prompt, schema=schema, max_tokens=tokens, for_second=True
    )
    if not said:
        return bare
    clues = [(line, 1.0) for line in lines] + [(target.name, 3.0) for target in targets]
    shown = dumps(excerpt(said, clues, room - 20, shapes)).decode()
    return replace(bare, prompt=f"Request: {shown}\n{heading}{prompt}")


def _fact_lines(facts: dict[str, Json]) -> list[str]:
    return [f"{_name(name)}: {dumps(value).decode()}" for name, value in reversed(facts.items())]


def _question_lines(target: Target, labels: "_Labels", *, several: bool) -> Iterator[str]:
    yield from _fact_lines(target.facts)
    if target.unknown:
        for key, note in reversed(list(target.absent.items())):
            if note and len(target.absent) <= 8:
                yield f"Empty field {_name(key)}: {one_line(note, 80)}"
        yield key_question(target)
        return
    if target.description:
        yield f"About {_name(target.name)}: {one_line(target.description, _DESCRIPTION_BYTES)}"
    if asks := dict.fromkeys(issue.question for issue in target.issues if issue.question):
        yield f"{_name(target.name)}: " * several + one_line(" ".join(asks), 400)
    else:
        yield f"What is the {_name(target.name)}{labels.of(target)}?"


class _Labels:
    """Tells the model which item a field belongs to, as in ` (item 2 of 3, sku: "nuts")`."""

    def __init__(
        self,
        contract_type: ContractType,
        case: Case,
        targets: Sequence[Target],
        answers: Sequence[Json],
        request: str,
    ) -> None:
        locale = contract_type.locale(case.input.context)
        self._passage = passage_cache(locale)
        self._contract, self._said = case.contract, self._passage(request)
        self._index, self._answers = contract_type.schema_index, answers[:200]
        self._asked = {at for target in targets for at in lineage(target.path)}
        hidden = [*answers, *(get(case.contract, target.path) for target in targets)]
        found = (leaf for each in hidden if each is not MISSING for _, leaf in leaves(each))
        values = list(islice(found, 200))
        self._hidden = [self._passage(str(value)) for value in values]
        self._claims = [claim for value in values if (claim := claim_of(value, self._passage))]
        self._names = {claim.fact for claim in self._claims if claim.kind == "text"}

    def of(self, target: Target) -> str:
        keys, holder = split(target.path), self._contract
        places: list[str] = []
        beside: list[tuple[str, Json]] = []
        for depth, key in enumerate(keys):
            if isinstance(holder, list):
                places.append(f"item {int(key) + 1} of {max(len(holder), int(key) + 1)}")
                beside = self._in_tuple(target.path) if depth == len(keys) - 1 else []
            elif isinstance(holder, dict):
                here = "/".join(target.path.split("/")[: depth + 1])
                own = ((str(k), v) for k, v in islice(members(holder), 50))
                beside = [(k, v) for k, v in own if child(here, k) not in self._asked] + beside
                if depth < len(keys) - 1 and not isinstance(holder.get(key), list):
                    places.append(f"in {_name(cut(key, _LABEL_BYTES))}")
            holder = member(holder, key)
        short = [(k, v) for k, v in beside if k not in target.facts and is_short(k) and is_short(v)]
        short = [(k, v) for k, v in short if not any(same(v, each) for each in self._answers)]
        stated = [pair for pair in short if self._is_stated(pair[1])]
        # A sibling value that is not in the request may still identify the item, as a synonym.
        # Showing it is worth the tokens only inside a list, or if there is no request.
        if not self._said.letters or any(key.isdigit() for key in keys):
            stated += [pair for pair in short if pair not in stated and self._is_neutral(pair)]
        places += [f"{_name(k)}: {dumps(v).decode()}" for k, v in stated[:_MOST_LABELS]]
        return f" ({', '.join(places)})" if places else ""

    def _in_tuple(self, path: str) -> list[tuple[str, Json]]:
        """Return the other members of a fixed-length list, to use like sibling fields."""
        holder = get(self._contract, parent(path))
        place = self._index.place(parent(path), self._contract)
        fixed = max(map(len, place.keywords("prefixItems")), default=0)
        return [
            (min(place.member(str(index), holder).titles, default=f"item {index + 1}"), value)
            for index, value in enumerate(holder[:fixed])
            if child(parent(path), index) not in self._asked
        ]

    def _is_stated(self, value: Json) -> bool:
        """Whether the request states this value, and it is not one of the names being asked for."""
        claim = claim_of(value, self._passage)
        return bool(claim and claim.fact not in self._names and claim.found_in(self._said))

    def _is_neutral(self, pair: tuple[str, Json]) -> bool:
        """Whether showing this key and value would give away none of the values being asked for."""
        texts = [self._passage(str(each)) for each in pair]
        quoted = any(text.quotes(hidden) for text in texts for hidden in self._hidden)
        return not (quoted or any(claim.found_in(texts[1]) for claim in self._claims))


def _shape(target: Target) -> str:
    """Describe the expected value.

    The options are in reverse order, so that two models that guess by position will disagree.
    """
    if target.unknown:
        return options(key_options(target)[::-1])
    if target.choices:
        return options(list(target.choices), reverse=True)
    return sketch(target.schema, reverse=True).replace("true | false", "false | true")


def _reply_schema(target: Target) -> Schema:
    if target.unknown:
        return reply_schema({"enum": key_options(target)[::-1]}, listed=True)
    return reply_schema(_unbounded(target.schema), listed=False)


def _unbounded(schema: Schema) -> Schema:
    """Remove the bounds. A model limited to "at most 10" would have to agree with a clamped 10."""
    return rewrite(schema, lambda each: {k: v for k, v in each.items() if not _BOUND.fullmatch(k)})


def _name(key: str) -> str:
    """Quote a key unless it is plain words, since a model-written key could hold instructions."""
    return key if re.fullmatch(r"[\w ()-]+", key) else dumps(key).decode()
