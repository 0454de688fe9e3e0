"""People's answers as cases for `eval`."""

from collections.abc import Iterable

from ..outcomes.evaluation.cases import VERSION
from ..schemas.json.values import dumps
from ..schemas.outcome import Outcome
from ..schemas.patch import Repair, Tier
from ..schemas.resubmission import is_answer


def case_line(outcome: Outcome) -> bytes | None:
    """None unless it was accepted after an answer. What only a model chose is left `free`."""
    answers = [repair for repair in outcome.repairs if is_answer(repair)]
    if not (outcome.accepted and answers):
        return None
    given = {"", *_paths(answers)}
    chosen = _paths(repair for repair in outcome.repairs if repair.tier is not Tier.DETERMINISTIC)
    unchecked = dict.fromkeys(path for path in chosen if path not in given)
    submission = outcome.input
    known = {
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
            **{name: value for name, value in known.items() if value},
            "expected": outcome.contract,
            **({"free": list(unchecked)} if unchecked else {}),
        }
    )


def _paths(repairs: Iterable[Repair]) -> list[str]:
    paths = (operation.get("path") for repair in repairs for operation in repair.patch)
    return [path for path in paths if isinstance(path, str)]
