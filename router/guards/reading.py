"""The blind reading: a model says what the request gives for a field, without seeing our value.

The `second_question` guard compares that with a model's repair, and `confirm` with a valid value.
The reader sees the request, each field's description and options, and a few short values that say
which item is meant. It does not see the contract's free text, so a note cannot steer both models.
"""

import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice

from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.json.pointer import child, get, leaves, lineage, member, members, parent, split
from ...schemas.json.values import MISSING, Json, dumps, same
from ...schemas.json_schema.dialect import Schema, map_subschemas
from ...schemas.model import ModelRequest
from ...schemas.target import Target
from ...schemas.text.claims import claim_of
from ...schemas.text.codes import symbols_differ
from ...schemas.text.passage import Passage, passage_cache
from ...schemas.text.spelling import respells
from ...schemas.text.words import caseless, fold
from ..model_repair.dialogue import ANY_OBJECT, Talk, read_reply
from ..model_repair.micro_patch.form import options, reply_schema, sketch
from ..model_repair.micro_patch.narrowing import entries
from ..model_repair.micro_patch.passages import as_text, excerpt
from ..model_repair.micro_patch.prompt import SYSTEM, fates, reply_key
from ..model_repair.size import cut, size_of
from .change import key_of

MAX_BYTES = 32_000
"""The most that a repair's reading sends. Of a longer request it gets what matters most."""
_LEAST_FOR_REQUEST = 400
_FOR_DESCRIPTION = 160
_REPLY_TOKENS = 200
_MOST_CALLS = 4
_MOST_LABELS = 3
_LABEL_WORDS, _LABEL_BYTES = 4, 60
_BOUND = re.compile("(?:m|exclusiveM)(?:in|ax)imum|multipleOf|maxLength|maxItems")
# In a path, an address, a figure or a formula, every mark and capital may matter.
_EXACT = re.compile(r"[/\\@*^=<>~+#%$|\u2212]|(?<!\w)[-.]\w|\d[-.,:]\d|\w\.\w\w|\w-(?!\w)")
_CODE = re.compile(r"(?=.*[\d_-])[!-~]+")


def read_blind(
    contract_type: ContractType, case: Case, paths: Sequence[str]
) -> Talk[dict[str, Json]]:
    """What a reader gives for each path: None where it cannot tell, MISSING for no usable reply.

    This takes one call. It has the whole request, since any passage could correct the others.
    """
    targets = targets_at(contract_type, case, paths)
    return (
        yield from _read(case, targets, _request(contract_type, case, targets, (), sys.maxsize))
    )


def targets_at(
    contract_type: ContractType, case: Case, paths: Sequence[str], beside: Sequence[Target] = ()
) -> list[Target]:
    """A target without facts for each path, named as tier 2 would and unlike those `beside`."""
    outline, contract = contract_type.outline, case.contract
    names, targets = {target.name for target in beside}, []
    for path in paths:
        name, number = key_of(path), len(names)
        while name in names:
            name = f"{key_of(path)}_{(number := number + 1)}"
        names.add(name)
        schema = outline.at(path, contract)
        in_list = isinstance(get(contract, parent(path)), list)
        about = outline.at(parent(path), contract) if in_list else {}
        note = str(schema.get("description") or about.get("description") or "")
        choices = outline.choices(path, contract)
        targets.append(Target(name, path, (), schema, choices, {}, description=note))
    return targets


def read_targets(
    contract_type: ContractType,
    case: Case,
    targets: Sequence[Target],
    answers: Sequence[Json],
    limit: int,
) -> Talk[dict[str, Json]]:
    """As `read_blind`, for a model's `answers`. The reader is shown each target's facts too.

    As at tier 2, wrong keys are a question of their own, and a few targets that do not fit
    together in `limit` bytes are asked about one by one.
    """
    read: dict[str, Json] = {}
    for unknown in (True, False):
        group = [target for target in targets if target.unknown == unknown]
        request = _request(contract_type, case, group, answers, limit)
        if request or len(group) > _MOST_CALLS:
            read |= yield from _read(case, group, request)
            continue
        for target in group:
            request = _request(contract_type, case, [target], answers, limit)
            read |= yield from _read(case, [target], request)
    return read


def _read(
    case: Case, targets: Sequence[Target], request: ModelRequest | None
) -> Talk[dict[str, Json]]:
    given = read_reply((yield request), ANY_OBJECT) if request else None
    if len(targets) == 1 and isinstance(given, str | int | float | list):
        return {targets[0].path: given}  # a model that is asked for one value may give it bare
    named = given if isinstance(given, dict) else {}
    read = {}
    for target in targets:
        # For a wrong key, a model may also put its value under the key that it means.
        old = get(case.contract, target.path)
        meant = next((k for k in target.absent if k in named and same(named[k], old)), MISSING)
        # Asked for the field that a value moved to, it may say which key belongs there.
        for key in (k.removeprefix("field_for_") for k, v in named.items() if v == target.name):
            meant = get(case.contract, child(parent(target.path), key)) if old is MISSING else meant
        read[target.path] = named.get(reply_key(target), named.get(target.name, meant))
        if target.gains and isinstance(new := read[target.path], dict):  # it may repeat the rest
            read[target.path] = {k: v for k, v in new.items() if not same(v, old.get(k, MISSING))}
    return read


def agrees(value: Json, reading: Json, choices: Sequence[Json] = ()) -> bool:
    """Whether a reading is the same value. Words may differ in capitals and punctuation.

    `choices` are the field's options. The reader is not held to their spelling.
    """
    if isinstance(value, dict) and isinstance(reading, dict):
        keys = value.keys() | reading.keys()
        return all(agrees(value.get(key), reading.get(key)) for key in keys)
    if isinstance(value, list) and isinstance(reading, list):
        return len(value) == len(reading) and all(map(agrees, value, reading))
    if not (isinstance(value, str) and isinstance(reading, str)) or value == reading:
        return same(value, reading, loose_numbers=True)
    if symbols_differ(value, reading):
        return False
    if choices:
        names = [choice for choice in choices if isinstance(choice, str)]
        return reading not in names and respells(reading, value, names)
    if _EXACT.search(value) or _EXACT.search(reading) or _CODE.fullmatch(value + reading):
        return value.strip() == reading.strip()
    return _same_words(value, reading)


def _same_words(one: str, other: str) -> bool:
    """One may leave out the other's accents or spaces, but may not have different ones."""
    plain = one.isascii() or other.isascii()
    words = [_words(each, plain=plain) for each in (one, other)]
    ends = sorted((set(accumulate(map(len, each))) for each in words), key=len)
    same_figures = re.findall(r"\d+", one) == re.findall(r"\d+", other)
    same_letters = "".join(words[0]) == "".join(words[1]) != ""
    return same_letters and same_figures and ends[0] <= ends[1]


def _words(text: str, *, plain: bool) -> list[str]:
    """Without capitals and punctuation. A sign, such as € or an emoji, stays."""
    text = fold(text) if plain else caseless(text)
    return "".join(" " if unicodedata.category(c)[0] == "P" else c for c in text).split()


def is_short(value: Json) -> bool:
    """Whether a value can say which item is meant, and is too short to be free text."""
    if isinstance(value, dict | list) or value in (None, "") or size_of(value) > _LABEL_BYTES:
        return False
    return not isinstance(value, str) or Passage(value, None).length <= _LABEL_WORDS


def _request(
    contract_type: ContractType,
    case: Case,
    targets: Sequence[Target],
    answers: Sequence[Json],
    limit: int,
) -> ModelRequest | None:
    """None if there is nothing to ask, or too much."""
    if not targets:
        return None
    said = as_text(case.input.context.get("request"))
    labels = _Labels(contract_type, case, targets, answers, said)
    lines: list[str] = []
    for target in targets:
        # A rule's own question stands in place of the labels, which would name the entry.
        if any(issue.question for issue in target.issues):
            held_in = entries(contract_type.outline, case.contract, target.path)
            lines += _lines({k: v for k, v in held_in.items() if k not in target.facts})
        lines += _about(target, labels, several=len(targets) > 1)
        if len(lines) > limit // 20:
            return None
    shapes = ", ".join(f"{dumps(reply_key(t)).decode()}: {_shape(t)} | null" for t in targets)
    prompt = "\n".join(lines) + f" Reply as {{{shapes}}}"
    heading = f"Fields of {_line(case.type or '', 80)}:\n" if said else ""
    schema: Json = {
        "type": "object",
        "properties": {reply_key(target): _reply_schema(target) for target in targets},
        "required": list(map(reply_key, targets)),
        "additionalProperties": False,
    }
    room = limit - size_of([SYSTEM, heading + prompt])
    wanted = _LEAST_FOR_REQUEST * bool(said)
    # The prompt sketches the reply too, so its schema is the part to spare.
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
    figures = bool(re.search("integer|number|YYYY|time", shapes))
    shown = dumps(excerpt(said, clues, room - 20, figures=figures)).decode()
    return replace(bare, prompt=f"Request: {shown}\n{heading}{prompt}")


def _lines(facts: dict[str, Json]) -> list[str]:
    return [f"{_name(name)}: {dumps(value).decode()}" for name, value in reversed(facts.items())]


def _about(target: Target, labels: "_Labels", *, several: bool) -> Iterator[str]:
    yield from _lines(target.facts)
    if target.unknown:
        for key, note in reversed(list(target.absent.items())):
            if note and len(target.absent) <= 8:
                yield f"Empty field {_name(key)}: {_line(note, 80)}"
        ask = "Which field did it mean?" + " Drop it if it meant none of them." * target.removable
        ask = ask if target.absent or target.elsewhere else "No field can take its value. Drop it?"
        yield f"The key {dumps(target.name).decode()} is wrong. {ask}"
        return
    if target.description:
        yield f"About {_name(target.name)}: {_line(target.description, _FOR_DESCRIPTION)}"
    if asks := dict.fromkeys(issue.question for issue in target.issues if issue.question):
        yield f"{_name(target.name)}: " * several + _line(" ".join(asks), 400)
    else:
        yield f"What is the {_name(target.name)}{labels.of(target)}?"


class _Labels:
    """Says which item a field belongs to, as in ` (item 2 of 3, sku: "nuts")`."""

    def __init__(
        self,
        contract_type: ContractType,
        case: Case,
        targets: Sequence[Target],
        answers: Sequence[Json],
        request: str,
    ) -> None:
        locale = contract_type.locale(case.input.context)
        self._read = passage_cache(locale)
        self._contract, self._request = case.contract, self._read(request)
        self._outline, self._answers = contract_type.outline, answers[:200]
        self._asked = {at for target in targets for at in lineage(target.path)}
        hidden = [*answers, *(get(case.contract, target.path) for target in targets)]
        found = (leaf for each in hidden if each is not MISSING for _, leaf in leaves(each))
        values = list(islice(found, 200))
        self._hidden = [self._read(str(value)) for value in values]
        self._claims = [claim for value in values if (claim := claim_of(value, self._read))]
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
        # What the request does not have cannot say which of its items is meant, unless it is a
        # name in other words. That is worth its tokens only in a list.
        if not self._request.letters or any(key.isdigit() for key in keys):
            stated += [pair for pair in short if pair not in stated and self._is_neutral(pair)]
        places += [f"{_name(k)}: {dumps(v).decode()}" for k, v in stated[:_MOST_LABELS]]
        return f" ({', '.join(places)})" if places else ""

    def _in_tuple(self, path: str) -> list[tuple[str, Json]]:
        """The other members of a tuple, which say what it is about as an object's fields would."""
        holder = get(self._contract, parent(path))
        place = self._outline.place(parent(path), self._contract)
        fixed = max(map(len, place.keywords("prefixItems")), default=0)
        return [
            (min(place.member(str(index), holder).titles, default=f"item {index + 1}"), value)
            for index, value in enumerate(holder[:fixed])
            if child(parent(path), index) not in self._asked
        ]

    def _is_stated(self, value: Json) -> bool:
        """A copy of a name in question would tell the reader which of the request's to give."""
        claim = claim_of(value, self._read)
        return bool(claim and claim.fact not in self._names and claim.found_in(self._request))

    def _is_neutral(self, pair: tuple[str, Json]) -> bool:
        """Whether the key and its value do not give away a value in question."""
        texts = [self._read(str(each)) for each in pair]
        quoted = any(text.quotes(hidden) for text in texts for hidden in self._hidden)
        return not (quoted or any(claim.found_in(texts[1]) for claim in self._claims))


def _shape(target: Target) -> str:
    """Options come in reverse, because a model's guess tends to follow their order."""
    if target.unknown:
        return options(_fates(target))
    if target.choices:
        return options(list(target.choices), reverse=True)
    return sketch(target.schema, reverse=True).replace("true | false", "false | true")


def _fates(target: Target) -> list[Json]:
    return fates(target)[::-1]


def _reply_schema(target: Target) -> Schema:
    if target.unknown:
        return reply_schema({"enum": _fates(target)}, listed=True)
    return reply_schema(_unbounded(target.schema), listed=False)


def _unbounded(schema: Schema) -> Schema:
    """A reader that is held to "at most 10" would have to agree with a repair that clamps to 10."""
    if isinstance(schema, bool):
        return schema
    own = map_subschemas(schema, _unbounded)
    return {key: value for key, value in own.items() if not _BOUND.fullmatch(key)}


def _name(key: str) -> str:
    """A key may come from the contract, so one that is more than words is quoted."""
    return key if re.fullmatch(r"[\w ()-]+", key) else dumps(key).decode()


def _line(text: str, size: int) -> str:
    return " ".join(cut(text, size).split())
