"""Turning people's answers and audit marks into labelled cases for `eval`."""

from collections.abc import Callable, Iterable

from ..outcomes.evaluation.cases import VERSION
from ..schemas.json.values import Json, dumps
from ..schemas.outcome import Outcome
from ..schemas.patch import Repair, Tier
from ..schemas.review import Mark
from ..schemas.submission import is_answer
from .audit import Audit, corrected, repair_key
from .store import Store


def export_cases(
    store: Store, has_type: Callable[[str | None], bool], take: Callable[[bytes], object]
) -> None:
    """Call `take` with a line for each accepted answer and each marked repair of a wanted type."""
    audit = Audit(store)
    audit.refresh()
    marked_ids = {mark.id for mark in audit.marks.values()}

    def export(outcome: Outcome) -> None:
        if not (outcome.accepted and has_type(outcome.type)):
            return
        if any(map(is_answer, outcome.repairs)):
            take(_case_line(outcome, _label_from_answer(outcome)))
        # The mark is popped, so that an outcome which is stored twice gives one case.
        elif outcome.id in marked_ids and (mark := audit.marks.pop(repair_key(outcome), None)):
            take(_case_line(outcome, _label_from_mark(outcome, mark)))

    store.accepted(export)


def _label_from_answer(outcome: Outcome) -> dict[str, Json]:
    """Expect the contract that a person's answer led to.

    The person did not check the values that a model repaired, so any value is right at those paths.
    """
    answered = {"", *_paths(filter(is_answer, outcome.repairs))}
    chosen = _paths(repair for repair in outcome.repairs if repair.tier is not Tier.DETERMINISTIC)
    free = list(dict.fromkeys(path for path in chosen if path not in answered))
    return {"expected": outcome.contract, **({"free": free} if free else {})}


def _label_from_mark(outcome: Outcome, mark: Mark) -> dict[str, Json]:
    if mark.right:
        return {"expected": outcome.contract}
    expected = corrected(outcome, mark.values) if mark.values else None
    return {"expected": expected, "wrong": outcome.contract}


def _case_line(outcome: Outcome, label: dict[str, Json]) -> bytes:
    submission = outcome.input
    optional = {
        "context": submission.context,
        "finish_reason": submission.finish_reason,
        "parsed": not submission.is_as_written,
    }
    return dumps(
        {
            "version": VERSION,
            "id": outcome.id,
            "type": outcome.type,
            "raw": (submission.raw or b"").decode(errors="replace"),
            **{name: value for name, value in optional.items() if value},
            **label,
        }
    )


def _paths(repairs: Iterable[Repair]) -> list[str]:
    paths = (operation.get("path") for repair in repairs for operation in repair.patch)
    return [path for path in paths if isinstance(path, str)]
