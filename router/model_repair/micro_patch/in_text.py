"""A wrong name inside a text. The model gives the name alone, and code puts it into the text.

The name is asked for as the only field of a small contract of its own. So the prompt and the guards
treat it as they do any short value, and the length of the text makes no difference.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from ....schemas.contract_type import ContractType
from ....schemas.issue import Issue, Refused
from ....schemas.json.pointer import get, label
from ....schemas.json.values import Json, dumps, show
from ....schemas.json_schema.schema_shape import JsonSchemaShape
from ....schemas.patch import Operation
from ....schemas.policy import RepairPolicy, TypeSpec
from ....schemas.private.mask import ANY_MASK
from ....schemas.text.parts import Part, find_part, part_named_by, spliced
from ...round import Round
from ..dialogue import Abstained, Dialogue
from ..size import cut

_AROUND = 80  # characters that are shown on each side of the name
_FOR_MESSAGE = 300
_PATH = "/name"

Faults = Sequence[tuple[Issue, Part]]


def wrong_names(round: Round) -> dict[str, Faults]:
    """By path, each text whose every issue is about one name in it."""
    issues: dict[str, list[Issue]] = {}
    for issue in round.issues if round.case.shaped else ():
        issues.setdefault(issue.target, []).append(issue)
    found: dict[str, Faults] = {}
    for path, own in issues.items():
        if isinstance(text := get(round.case.contract, path), str):
            faults = [(issue, part) for issue in own if (part := _part(issue, text))]
            if len(faults) == len(own):
                found[path] = list({part.spans[0]: (i, part) for i, part in faults}.values())
    return found


def _part(issue: Issue, text: str) -> Part | None:
    part = None
    if issue.part:
        part = find_part(text, issue.part)
    elif not issue.candidates:
        part = part_named_by(issue.message, text)
    masks = [mask.span() for mask in ANY_MASK.finditer(text)]
    spans = part.spans if part else ()
    return None if any(a < end and start < b for a, b in masks for start, end in spans) else part


def mend_text(
    round: Round, path: str, faults: Faults, ask: Callable[[Round], Dialogue]
) -> Dialogue:
    """Asks for each wrong name in one text, and gives the operation that puts them all in."""
    text, changes = get(round.case.contract, path), []
    for issue, part in faults:
        answer = yield from ask(_alone(round, issue, part, text))
        if isinstance(answer, Abstained):
            question = issue.question or f"What should {label(path)} be? {issue.message}"
            why = answer.why and answer.why.replace(_PATH, f"{show(part.name)} in {label(path)}")
            return Abstained((replace(issue, question=question),), why)
        if isinstance(answer, Refused):
            return Refused(tuple(replace(f, path=f.path and path) for f in answer.faults))
        name: Json = answer[0].get("value")
        if not (name in issue.replacements or _is_like(part.name, name)):
            message = f"expected only the name that is to replace {show(part.name)}"
            return Refused((Issue("bad_value", path, message),))
        changes.append((part, name))
    operation: Operation = {"op": "replace", "path": path, "value": spliced(text, changes)}
    return [operation]


def _is_like(old: str, new: Json) -> bool:
    """A name brings no new punctuation, such as the braces that already stand around it."""
    return isinstance(new, str) and set(re.sub(r"[\w.-]", "", new)) <= set(old)


def _alone(round: Round, issue: Issue, part: Part, text: str) -> Round:
    """A round whose contract is `{"name": the wrong name}`, under the same guards."""
    start, end = part.spans[0]
    around = text[max(start - _AROUND, 0) : end + _AROUND]
    evidence = {**issue.evidence, "text": around, "fault": cut(issue.message, _FOR_MESSAGE)}
    question = issue.question or f"Which name should the text have in place of {show(part.name)}?"
    own = Issue(issue.code, _PATH, issue.message, evidence=evidence, question=question)

    options = list(dict.fromkeys(issue.replacements))
    name = {"enum": options} if options else {"type": "string", "minLength": 1}
    shape = JsonSchemaShape({"type": "object", "properties": {"name": name}, "required": ["name"]})
    spec, tier = round.contract_type.spec, round.contract_type.policy.micro_patch
    assert tier is not None
    tier = tier.model_copy(update={"allow": (_PATH,), "locked": (), "remove": (_PATH,)})
    policy = RepairPolicy(micro_patch=tier)
    spec = TypeSpec(name=spec.name, schema="", locale=spec.locale, repair=policy)
    case = round.case.but(repaired=dumps({"name": part.name}), issues=(own,), parsed=[])
    return Round(ContractType(spec, shape), case.but(unmasked=None))
