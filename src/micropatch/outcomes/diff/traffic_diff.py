"""What a new version of the types would do differently to past inputs.

Each input gets a dry run under both versions. The differences are counted in groups, so memory does
not grow with the traffic.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial

from ...inbox.resubmit import obstacle
from ...router.applier.diff import changes
from ...schemas.contract_type import ContractType
from ...schemas.json.pointer import label, starred
from ...schemas.json.values import Json, parse_trusted, show
from ...schemas.outcome import Outcome, Reason
from ...schemas.private.mask import starred_keys
from ...schemas.private.places import Privacy
from ...schemas.submission import Submission
from ...streams.files import Damaged, Rejected
from ..dry_run import ACCEPTED, NEEDS_MODEL, DryRun, DryRunResult
from ..traffic import Past
from .permission_diff import PermissionDiff


class Change(StrEnum):
    NEWLY_FAILED = "newly_failed"
    CHANGED = "changed"
    NEWLY_ACCEPTED = "newly_accepted"
    NEEDS_MODEL = "needs_model"
    SAME = "same"


@dataclass(frozen=True, slots=True)
class Difference:
    """How one input's result changes. Inputs with the same `cause` are grouped together."""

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
        self._old, self._new = DryRun(old), DryRun(new)

    def of(self, submission: Submission, recorded: Outcome | None = None) -> Difference | None:
        """Compare the two results of one input. Returns None if neither version has its type."""
        if recorded and not (len(self._new.types) == 1 and [recorded.type] == [*self._old.types]):
            # An input that named no type must be judged as the type that it had at the time.
            submission = replace(submission, type=recorded.type)
        if not (self._old.knows(submission.type) or self._new.knows(submission.type)):
            return None
        before, after = self._old.run(submission), self._new.run(submission)
        privacy = self._new.privacy(submission.type) or self._old.privacy(submission.type)
        if after.state == NEEDS_MODEL and after.text and before.state != ACCEPTED:
            # A dry run stops before the second model's `confirm` check. Assume that the check
            # passes, or every such input would show as "needs a model" and hide the real changes.
            before, after = (replace(e, state=ACCEPTED) if e.text else e for e in (before, after))
        if before.state != NEEDS_MODEL or after.state == NEEDS_MODEL:
            return _difference(before, after, privacy)
        if recorded and self._shows_old_result(recorded):
            before = DryRunResult.of(recorded)
        return replace(_difference(before, after, privacy), spares_model=after.state == ACCEPTED)

    def _shows_old_result(self, recorded: Outcome) -> bool:
        """Whether a stored outcome shows what a model did with this input under the old type."""
        old = self._old.types.get(recorded.type or "")
        hashes = recorded.schema_hash, recorded.policy_hash
        asked = recorded.usage.calls > 0 and recorded.reason is not Reason.MODEL_UNAVAILABLE
        return asked and old is not None and hashes == (old.schema_hash, old.policy_hash)


def _difference(before: DryRunResult, after: DryRunResult, privacy: Privacy | None) -> Difference:
    """Describe how two results differ. Values are left out if either version has private ones."""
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


def _repairs(ending: DryRunResult, place: Callable[[str], str]) -> Iterable[tuple[str, str]]:
    for repair in ending.repairs:
        if not repair.patch:
            yield repair.by, ", ".join(repair.notes) or repair.by
        for operation in repair.patch:
            path = operation["path"]
            value = f" = {show(operation['value'])}" if "value" in operation else ""
            yield _at(repair.by, place(path)), f"{operation['op']} {label(path)}{value}"


def _at(name: str, path: str) -> str:
    return f"{name} at {path}" if path else name


VERSION = 1
MAX_GROUPS = 1000
MAX_COMPLAINTS = 20
OTHER = "(other)"
_MAX_TEXT = 400


@dataclass(slots=True)
class ChangeGroup:
    change: Change
    type: str
    before: str
    after: str
    cause: str
    count: int = 0
    examples: list[dict[str, str | None]] = field(default_factory=list)


class DiffSummary:
    """The result of `diff`. `skipped` counts the records that were not compared, by reason."""

    def __init__(self, permissions: PermissionDiff, examples: int) -> None:
        self.permissions = permissions
        self.damaged = self.model_spared = 0
        self.skipped: Counter[str] = Counter()
        self.counts: Counter[Change] = Counter()
        self._examples = examples
        self._groups: dict[tuple[Change, str, str, str, str], ChangeGroup] = {}

    def add(self, difference: Difference, id: str, source: str | None) -> None:
        change = difference.change
        self.counts[change] += 1
        self.model_spared += difference.spares_model
        if change is Change.SAME:
            return
        states = difference.before, difference.after
        key = (change, difference.type[:_MAX_TEXT], *states, difference.cause[:_MAX_TEXT])
        if key not in self._groups and len(self._groups) >= MAX_GROUPS:
            key = (change, OTHER, *states, OTHER)
        group = self._groups.get(key) or self._groups.setdefault(key, ChangeGroup(*key))
        group.count += 1
        if len(group.examples) < self._examples:
            detail = difference.detail[:_MAX_TEXT]
            group.examples.append({"id": id[:1024], "source": source, "detail": detail})

    @property
    def groups(self) -> list[ChangeGroup]:
        """The groups, with the most serious kind of change first and then the largest."""
        order = list(Change)
        return sorted(self._groups.values(), key=lambda g: (order.index(g.change), -g.count))

    def objections(self) -> list[str]:
        """The reasons why a person should review the new version. Any of them means exit 1."""
        found = {
            "authority widens": self.permissions.wider,
            # Past inputs can reveal new permissions that comparing the two types missed.
            "inputs are newly accepted": (
                self.counts[Change.NEWLY_ACCEPTED] and not self.permissions.wider
            ),
            "inputs newly fail": self.counts[Change.NEWLY_FAILED],
            "accepted contracts change": self.counts[Change.CHANGED],
            "some records could not be read": self.damaged,
            "no record could be compared": self.skipped and not self.counts,
        }
        return [objection for objection, holds in found.items() if holds]

    def figures(self) -> Json:
        return {
            "version": VERSION,
            "inputs": self.counts.total(),
            **{change.value: self.counts[change] for change in Change},
            "model_spared": self.model_spared,
            "skipped": dict(self.skipped),
            "damaged": self.damaged,
            "wider": self.permissions.wider,
            "narrower": self.permissions.narrower,
            "other": self.permissions.other,
            "groups": self.groups,
        }


class TrafficRun:
    """Feeds past records through a comparison into a summary.

    `base` supplies the context and the finish reason for inputs that have none.
    """

    def __init__(
        self,
        comparison: Comparison,
        summary: DiffSummary,
        warn: Callable[[str], None],
        base: Submission,
    ) -> None:
        self._comparison, self._summary, self._warn = comparison, summary, warn
        self._base = base
        self.complaints = 0

    def take(self, past: Past) -> None:
        summary = self._summary
        if isinstance(past, Damaged):
            summary.damaged += 1
            self._complain(str(past))
            return
        if isinstance(past, Rejected):
            summary.skipped["no_input"] += 1
            self._complain(f"{past.submission.source}: {past.issue.message}")
            return
        recorded, submission = (past, past.input) if isinstance(past, Outcome) else (None, past)
        if submission.resubmission:
            summary.skipped["resubmitted"] += 1
        elif submission.raw is None or (
            recorded and not submission.envelope and obstacle(recorded)
        ):
            summary.skipped["no_input"] += 1
        elif difference := self._comparison.of(self._filled(submission), recorded):
            summary.add(difference, submission.id, submission.source)
        else:
            summary.skipped["unknown_type"] += 1

    def _complain(self, message: str) -> None:
        self.complaints += 1
        if self.complaints <= MAX_COMPLAINTS:
            self._warn(message)

    def _filled(self, submission: Submission) -> Submission:
        base = self._base
        if not (base.context or base.finish_reason):
            return submission
        finish_reason = submission.finish_reason or base.finish_reason
        return replace(
            submission, context=base.context | submission.context, finish_reason=finish_reason
        )
