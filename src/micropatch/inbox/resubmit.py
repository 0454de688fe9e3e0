"""Builds the record that closes a failure: a new submission (answer or redrive) or a dismissal.

A failure can be closed only once, and each submission gets one verdict. So the submissions that
stem from one input form a chain, in which only the last can be accepted. This module only builds
the links of that chain. The stores enforce "only once": see `file_store.py` and `ledger.py`.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from ..router.applier.rfc6902 import set_value
from ..router.history import last_document
from ..router.private import mask_of
from ..schemas.issue import UNCONFIRMED
from ..schemas.json.pointer import get, label, split
from ..schemas.json.values import MISSING, Json, digest_checked, same, show
from ..schemas.outcome import Outcome, Reason
from ..schemas.patch import Repair
from ..schemas.private.mask import real_path
from ..schemas.review import Dismissal
from ..schemas.submission import PERSON, UNREAD, Resubmission, Submission, answer_by, is_answer


@dataclass(frozen=True, slots=True)
class Decision:
    """How a failure was closed, in a form that is safe to show to anyone who may see the inbox.

    `values` has each answer by its path, as short text with private values masked. It is empty if
    the person only confirmed the contract as it stood. The action is "resubmitted" if an earlier
    release wrote the ledger entry, which did not say whether it was an answer or a redrive.
    """

    action: Literal["answered", "redriven", "resubmitted", "dismissed"]
    time: datetime | None = None
    by: str | None = None
    values: Mapping[str, str] = field(default_factory=dict)
    note: str = ""

    def __str__(self) -> str:
        """A phrase such as `ana answered /unit = "kg"`."""
        if self.action == "dismissed":
            return f"{self.by} dismissed it" + f": {self.note}" * bool(self.note)
        if self.action != "answered":
            return f"it was {self.action}"
        if not self.values:
            return f"{self.by} confirmed it as it was"
        given = (f"{label(path)} = {value}" for path, value in self.values.items())
        return f"{self.by} answered {', '.join(given)}"

    @classmethod
    def to_dismiss(cls, dismissal: Dismissal) -> "Decision":
        return cls("dismissed", dismissal.time, dismissal.by, note=dismissal.note)

    @classmethod
    def to_resubmit(cls, failed: Outcome, again: Submission, time: datetime | None) -> "Decision":
        """Work out from the new submission `again` whether `failed` was answered or redriven."""
        repairs = again.resubmission.repairs if again.resubmission else ()
        if len(repairs) <= len(failed.repairs):
            return cls("redriven", time)
        answer, mask, values = repairs[-1], mask_of(failed), {}
        for operation in answer.patch:
            path, value = operation.get("path"), operation.get("value")
            if isinstance(path, str):
                # A new object or list might hold a private value that the mask has never seen.
                is_container = isinstance(value, dict | list)
                values[mask.path(path)] = (
                    "..." if is_container else show(mask.value(value, path), 200)
                )
        return cls("answered", time, answer.by.removeprefix(PERSON), values)


def fingerprint(submission: Submission) -> str:
    """A hash that identifies a submission. Ids are not enough, as a producer may reuse them.

    Fingerprints are stored, so this function must never change. If it did, failures that were
    already closed would look open, and could be accepted a second time.
    """
    link = submission.resubmission
    return digest_checked(
        [
            submission.id,
            submission.source,
            submission.type,
            hashlib.sha256(submission.raw or b"").hexdigest(),
            submission.context,
            submission.finish_reason,
            link.of if link else None,
            *([submission.envelope] if submission.envelope else ()),
        ]
    )


def obstacle(failed: Outcome) -> str | None:
    """Say why a failure cannot be resubmitted, or return None if it can.

    Resubmitting needs a record that holds everything that the producer sent.
    """
    if failed.input.raw is None:
        return "the record does not hold its input"
    if failed.input.envelope == UNREAD:
        return None  # the whole event is stored, so other layout flags may find the contract
    if failed.schema_hash is None and failed.reason is not Reason.UNKNOWN_TYPE:
        return "it was never read as a whole submission; correct the original and submit that"
    if failed.schema_hash and not failed.seconds:  # only outcomes of `apply` have no timings
        return "it came with a patch, which the record does not hold; run `apply` again"
    return None


def redriven(failed: Outcome) -> Submission:
    """Build a submission of the same input. It keeps earlier answers, so nobody is asked twice."""
    answers = [number for number, repair in enumerate(failed.repairs, 1) if is_answer(repair)]
    return _linked(failed, failed.repairs[: max(answers, default=0)])


def answered(failed: Outcome, values: Mapping[str, Json], person: str) -> Submission:
    """Build a submission of the same input, with its repairs so far and then the person's values.

    `values` is keyed by the paths in the record's issues, in which private keys are masked.
    """
    document = last_document(failed)
    to_confirm = {issue.path for issue in failed.issues if issue.code == UNCONFIRMED}
    patch, confirmed = [], []
    for shown, value in values.items():
        path = real_path(shown, document)
        now = None if (found := get(document, path)) is MISSING else found
        if shown in to_confirm and document is not MISSING and same(now, value, loose_numbers=True):
            confirmed.append(shown)
        else:
            patch.append(set_value(document, path, value))
    if to_confirm and to_confirm <= values.keys():
        # The person has answered for every path that the second model doubted. So mark the whole
        # contract (the path "") as confirmed, which saves calling that model again.
        confirmed = [""]
    for operation in patch:
        # If the contract could not be rebuilt, `set_value` chooses `add`. At a list index, `add`
        # would insert an item instead of replacing one.
        if document is MISSING and "".join(split(operation["path"])[-1:]).isdecimal():
            operation["op"] = "replace"
    return _linked(failed, (*failed.repairs, answer_by(person, patch, confirmed)))


def kept_answer(verdict: Outcome) -> bool:
    """Whether the gate applied the answer that led to this verdict.

    The contract can fail again even so, because another of its values is still wrong.
    """
    link = verdict.input.resubmission
    sent = sum(map(is_answer, link.repairs)) if link else 0
    return 0 < sent <= sum(map(is_answer, verdict.repairs))


def dismissed(failed: Outcome, person: str, note: str) -> Dismissal:
    of = fingerprint(failed.input)
    return Dismissal(of=of, id=failed.id, type=failed.type, by=person, note=note)


def _linked(failed: Outcome, repairs: tuple[Repair, ...]) -> Submission:
    before = failed.input
    source = before.resubmission.source if before.resubmission else before.source
    link = Resubmission(fingerprint(before), source, repairs)
    # Name the type that first judged the input. Otherwise an input with no type would be judged
    # as whichever type happens to be loaded now.
    return replace(before, type=before.type or failed.type, resubmission=link)
