"""Rebuilding a stored outcome's contract as it stood before and after each repair.

This only carries out the recorded patches, for reports and for the inbox. `replay.py` is what
checks that they were allowed.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from ..schemas.contract_type import ContractType
from ..schemas.issue import Issue
from ..schemas.json.values import MISSING, Json, parse_exact
from ..schemas.json_schema.index import SchemaIndex
from ..schemas.outcome import Outcome
from ..schemas.patch import Repair
from ..schemas.submission import Submission
from .applier.rfc6902 import malformed, patched
from .deterministic import EMPTY_ARGUMENTS, READINGS
from .deterministic.framing import find_document, reread_yaml
from .validator.validate import CALL_REPAIRS

_USUAL_ROOTS = (SchemaIndex({"type": "object"}), SchemaIndex({"type": "array"}), SchemaIndex({}))


def history(outcome: Outcome) -> Iterator[tuple[Repair, Json]]:
    """Yield each repair other than framing, with the document as it stood before that repair.

    It ends early if a recorded repair cannot be applied. That includes the rare framing repair that
    depends on the schema, since the contract's type is not known here.
    """
    stages = documents(outcome.input, outcome.repairs, None)
    before = next(stages, MISSING)
    for repair, after in zip(_patches(outcome.repairs), stages, strict=False):
        yield repair, before
        before = after


def last_document(outcome: Outcome) -> Json:
    """A failed outcome's contract after its last repair, or MISSING if it can't be rebuilt."""
    stages = documents(outcome.input, outcome.repairs, None)
    return next(islice(stages, len(_patches(outcome.repairs)), None), MISSING)


def _patches(repairs: Sequence[Repair]) -> list[Repair]:
    """The repairs that edit the document, without those that only read it or rename its tool."""
    return [
        repair for repair in repairs if repair.by not in (*READINGS, *CALL_REPAIRS) or repair.patch
    ]


def documents(
    submission: Submission, repairs: Sequence[Repair], contract_type: ContractType | None
) -> Iterator[Json]:
    """Yield the document as it was first read, and again after each repair that has a patch."""
    repairs = [repair for repair in repairs if repair.by not in CALL_REPAIRS or repair.patch]
    raw, patches = submission.raw or b"", _patches(repairs)
    try:
        if repairs and repairs[0].by == EMPTY_ARGUMENTS:
            raw = b"{}"
        elif repairs and repairs[0].by in READINGS and "yaml" in repairs[0].notes:
            raw = reread_yaml(raw.decode())
        elif len(patches) < len(repairs):
            # The text around the document is not checked again, because the release that wrote this
            # outcome may have accepted more than this one does.
            indexes = (contract_type.schema_index,) if contract_type else _USUAL_ROOTS
            readings = (
                find_document(raw.decode(), each, submission.finish_reason) for each in indexes
            )
            raw = next((each.text for each in readings if not isinstance(each, Issue)), b"")
        document = parse_exact(raw)
        yield document
        for repair in patches:
            document = malformed(repair.patch) or patched(document, repair.patch)
            if isinstance(document, Issue):
                return
            yield document
    except ValueError:  # the input is not JSON, or not text
        return
