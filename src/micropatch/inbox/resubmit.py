"""From a fail-closed record to the new submission that takes it up.

A failure may be taken up once, and each submission gets one verdict. So the submissions that stem
from one input form a chain, of which only the last can be accepted. Whoever stores the outcomes
must keep the first half of that: see `streams/files/outcome_file.py` and
`streams/kafka/client/ledger.py`.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

from ..router.applier.rfc6902 import set_value
from ..router.receipts.history import last_document
from ..schemas.dismissal import Dismissal
from ..schemas.envelope import UNREAD
from ..schemas.issue import UNCONFIRMED
from ..schemas.json.pointer import get, split
from ..schemas.json.values import MISSING, Json, digest_checked, same
from ..schemas.outcome import Outcome, Reason
from ..schemas.patch import Repair
from ..schemas.private.mask import real_path
from ..schemas.resubmission import Resubmission, answer_by, is_answer
from ..schemas.submission import Submission


def fingerprint(submission: Submission) -> str:
    """What tells one submission from another, since a producer may use an id twice.

    It is stored, so it must never change: failures would be taken up a second time.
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
    """Why the record's input is not what was meant to be judged; None if it may be resubmitted."""
    if failed.input.raw is None:
        return "the record does not hold its input"
    if failed.input.envelope == UNREAD:  # it may only have been looked for in the wrong place
        return None
    if failed.schema_hash is None and failed.reason is not Reason.UNKNOWN_TYPE:
        return "it was never read as a whole submission; correct the original and submit that"
    if failed.schema_hash and not failed.seconds:  # the flow times its work, and `apply` does not
        return "it came with a patch, which the record does not hold; run `apply` again"
    return None


def redriven(failed: Outcome) -> Submission:
    """The same input once more. What a person has already settled is not asked again."""
    answers = [number for number, repair in enumerate(failed.repairs, 1) if is_answer(repair)]
    return _linked(failed, failed.repairs[: max(answers, default=0)])


def answered(failed: Outcome, values: Mapping[str, Json], person: str) -> Submission:
    """The same input, with the repairs so far and then a value for each of these paths."""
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
        confirmed = [""]  # the reader has confirmed all the others, and need not be asked again
    for operation in patch:
        # With no document to look at, `add` suits any key, but at an index it would insert.
        if document is MISSING and "".join(split(operation["path"])[-1:]).isdecimal():
            operation["op"] = "replace"
    return _linked(failed, (*failed.repairs, answer_by(person, patch, confirmed)))


def dismissed(failed: Outcome, person: str, note: str) -> Dismissal:
    """It takes the place of the one resubmission that the record may have."""
    of = fingerprint(failed.input)
    return Dismissal(of=of, id=failed.id, type=failed.type, by=person, note=note)


def _linked(failed: Outcome, repairs: tuple[Repair, ...]) -> Submission:
    before = failed.input
    source = before.resubmission.source if before.resubmission else before.source
    link = Resubmission(fingerprint(before), source, repairs)
    # An input that named no type must not be judged as another, just because that one is loaded.
    return replace(before, type=before.type or failed.type, resubmission=link)
