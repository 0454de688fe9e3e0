"""What a new version of the types would do differently to one input."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

from ...router.applier.diff import changes
from ...schemas.contract_type import ContractType
from ...schemas.json.pointer import label, starred
from ...schemas.json.values import parse_trusted, show
from ...schemas.outcome import Outcome, Reason
from ...schemas.private.mask import starred_keys
from ...schemas.private.places import Privacy
from ...schemas.submission import Submission
from ..dry_run import ACCEPTED, NEEDS_MODEL, Ending, Rehearsal


class Change(StrEnum):
    NEWLY_FAILED = "newly_failed"
    CHANGED = "changed"
    NEWLY_ACCEPTED = "newly_accepted"
    NEEDS_MODEL = "needs_model"
    SAME = "same"


@dataclass(frozen=True, slots=True)
class Difference:
    """`cause` is alike for inputs that changed in the same way. `detail` is about this one."""

    change: Change
    type: str = ""
    before: str = ""
    after: str = ""
    cause: str = ""
    detail: str = ""
    spares_model: bool = False


SAME = Difference(Change.SAME)
_MAX_CAUSES = 3


class Comparison:
    def __init__(self, old: Mapping[str, ContractType], new: Mapping[str, ContractType]) -> None:
        self._old, self._new = Rehearsal(old), Rehearsal(new)

    def of(self, submission: Submission, recorded: Outcome | None = None) -> Difference | None:
        """None for an input of a type that neither version has."""
        if recorded and not (len(self._new.types) == 1 and [recorded.type] == [*self._old.types]):
            # An input that named no type must not be judged as another than it was.
            submission = replace(submission, type=recorded.type)
        if not (self._old.knows(submission.type) or self._new.knows(submission.type)):
            return None
        before, after = self._old.run(submission), self._new.run(submission)
        privacy = self._new.privacy(submission.type) or self._old.privacy(submission.type)
        if after.state == NEEDS_MODEL and after.text and before.state != ACCEPTED:
            # Compare them as they would be confirmed, or `confirm` would hide every other change.
            before, after = (replace(e, state=ACCEPTED) if e.text else e for e in (before, after))
        if before.state != NEEDS_MODEL or after.state == NEEDS_MODEL:
            return _difference(before, after, privacy)
        if recorded and self._tells(recorded):
            before = Ending.of(recorded)
        return replace(_difference(before, after, privacy), spares_model=after.state == ACCEPTED)

    def _tells(self, recorded: Outcome) -> bool:
        """Whether the record shows what a model made of this input under the old type."""
        old = self._old.types.get(recorded.type or "")
        hashes = recorded.schema_hash, recorded.policy_hash
        asked = recorded.usage.calls > 0 and recorded.reason is not Reason.MODEL_UNAVAILABLE
        return asked and old is not None and hashes == (old.schema_hash, old.policy_hash)


def _difference(before: Ending, after: Ending, privacy: Privacy | None) -> Difference:
    """If either version has private values there is no detail, since the other may show them."""
    place = partial(starred_keys, known_keys=privacy.known_keys) if privacy else starred
    found: list[tuple[str, str]]
    if after.state != ACCEPTED:
        if after.state == NEEDS_MODEL:
            change = Change.NEEDS_MODEL
        elif before.state in (ACCEPTED, NEEDS_MODEL):
            change = Change.NEWLY_FAILED
        else:
            return SAME
        found = [
            (_at(i.code, place(i.path)), f"{label(i.path)}: {i.message}") for i in after.issues
        ]
    elif before.state != ACCEPTED:
        change, found = Change.NEWLY_ACCEPTED, list(_repairs(after, place))
    elif before.text == after.text:
        return SAME
    else:
        old, new = (parse_trusted(each.text or b"") for each in (before, after))
        found = [
            (label(place(path)), f"{label(path)}: {show(was)} -> {show(value)}")
            for path, was, value in changes(old, new)
        ]
        if not found:
            return SAME
        change = Change.CHANGED
    causes = sorted({cause for cause, _ in found}) or ["valid as it came"]
    more = f" and {len(causes) - _MAX_CAUSES} more" if len(causes) > _MAX_CAUSES else ""
    cause = ", ".join(causes[:_MAX_CAUSES]) + more
    detail = "" if privacy else "; ".join(detail for _, detail in found[:_MAX_CAUSES])
    type = before.type if after.state == Reason.UNKNOWN_TYPE else after.type
    return Difference(change, type or "", before.state, after.state, cause, detail)


def _repairs(ending: Ending, place: Callable[[str], str]) -> Iterable[tuple[str, str]]:
    for repair in ending.repairs:
        if not repair.patch:
            yield repair.by, ", ".join(repair.notes) or repair.by
        for operation in repair.patch:
            path = operation["path"]
            value = f" = {show(operation['value'])}" if "value" in operation else ""
            yield _at(repair.by, place(path)), f"{operation['op']} {label(path)}{value}"


def _at(name: str, path: str) -> str:
    return f"{name} at {path}" if path else name
