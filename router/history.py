"""A stored outcome's contract, as it stood before each of its repairs."""

from collections.abc import Iterator, Sequence
from itertools import islice

from ..schemas.contract_type import ContractType
from ..schemas.issue import Issue
from ..schemas.json.values import MISSING, Json, parse_exact
from ..schemas.json_schema.schema_index import Outline
from ..schemas.outcome import Outcome
from ..schemas.patch import Repair
from ..schemas.submission import Submission
from .applier.rfc6902 import malformed, patched
from .deterministic.framing import find_document, reread_yaml
from .deterministic.propose import EMPTY_ARGUMENTS, READINGS
from .validator.tool_names import CALL_REPAIRS

_USUAL_ROOTS = (Outline({"type": "object"}), Outline({"type": "array"}), Outline({}))


def history(
    outcome: Outcome, contract_type: ContractType | None = None
) -> Iterator[tuple[Repair, Json]]:
    """Each repair but framing, with the document as it stood before it. No authority is checked.

    It ends early where the record does not hold together. Without a type that includes the rare
    framing that only the schema could justify.
    """
    stages = documents(outcome.input, outcome.repairs, contract_type)
    before = next(stages, MISSING)
    for repair, after in zip(_patches(outcome.repairs), stages, strict=False):
        yield repair, before
        before = after


def last_document(outcome: Outcome) -> Json:
    """A failed outcome's contract as it stood in the end; MISSING where `history` ends early."""
    stages = documents(outcome.input, outcome.repairs, None)
    return next(islice(stages, len(_patches(outcome.repairs)), None), MISSING)


def _patches(repairs: Sequence[Repair]) -> list[Repair]:
    return [
        repair for repair in repairs if repair.by not in (*READINGS, *CALL_REPAIRS) or repair.patch
    ]


def documents(
    submission: Submission, repairs: Sequence[Repair], contract_type: ContractType | None
) -> Iterator[Json]:
    """The document as it was first read, and then after each repair that has a patch."""
    repairs = [repair for repair in repairs if repair.by not in CALL_REPAIRS or repair.patch]
    raw, patches = submission.raw or b"", _patches(repairs)
    try:
        if repairs and repairs[0].by == EMPTY_ARGUMENTS:
            raw = b"{}"
        elif repairs and repairs[0].by in READINGS and "yaml" in repairs[0].notes:
            raw = reread_yaml(raw.decode())
        elif len(patches) < len(repairs):
            # The prose is not judged again: an earlier release may have accepted more of it.
            outlines = (contract_type.outline,) if contract_type else _USUAL_ROOTS
            readings = (
                find_document(raw.decode(), each, submission.finish_reason) for each in outlines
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
