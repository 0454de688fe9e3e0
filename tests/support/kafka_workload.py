"""Numbered inputs of the `analysis` type, each with the verdict that it must get.

Every contract holds its own number, so a verdict with another input's content is caught.
"""

import json
import random
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from micropatch.demo import CONTEXT, METRIC, ROUTE, TIME, UNRESOLVED, analysis
from micropatch.schemas.model import ModelRequest
from support.kafka_client import Topics

MIX = {
    "none": 80,
    "deterministic": 8,
    "micro_patch": 5,
    "reconsideration": 2,
    "needs_clarification": 2,
    "unreadable": 2,
    "bad_input": 1,
}
"""Percent of inputs, by the tier that must accept them or the reason that must fail them."""

_MARK = b"#0000000"


def _text(changes: dict) -> bytes:
    step = f"File the answer under request {_MARK.decode()}"
    padding = "." * (1024 - len(json.dumps(analysis({"/analysis_plan/steps/3": step}))))
    return json.dumps(analysis({"/analysis_plan/steps/3": step + padding, **changes})).encode()


_VALID = _text({})
_RAW = {
    "none": _VALID,
    "deterministic": b"```json\n" + _text({METRIC: "sales"}) + b"\n```",
    "micro_patch": _text({TIME: {"current_phrase": "month to date", **UNRESOLVED}}),
    "reconsideration": _text({ROUTE: "LOOKUP"}),
    "needs_clarification": _text({METRIC: "margin"}),
    "unreadable": _VALID[:-40],
    "bad_input": None,
}
_CONTEXT = json.dumps(CONTEXT).encode()


def _numbered(text: bytes | None, number: int) -> bytes | None:
    return text and text.replace(_MARK, b"#%07d" % number)


def record(number: int, kind: str = "none") -> dict:
    """What to give `Topics.send`."""
    headers = [("micropatch-id", b"%d" % number), ("micropatch-context", _CONTEXT)]
    return {"key": b"key-%d" % number, "value": _numbered(_RAW[kind], number), "headers": headers}


def mixed(count: int, seed: int = 0, mix: Mapping[str, int] = MIX) -> list[str]:
    return random.Random(seed).choices(list(mix), list(mix.values()), k=count)


def scripted_reply(request: ModelRequest) -> str:
    """The script for both models. Only the primary one is shown a contract, and so its number."""
    if found := re.search(r"request #(\d{7})", request.prompt):
        return _numbered(_VALID, int(found[1])).decode()
    return '{"canonical_scope": "CURRENT_MONTH_TO_DATE"}'


@dataclass
class Audit:
    """The numbers of the inputs that went astray."""

    lost: list[int] = field(default_factory=list)
    duplicated: list[int] = field(default_factory=list)
    wrong: list[int] = field(default_factory=list)

    @property
    def clean(self) -> bool:
        return not (self.lost or self.duplicated or self.wrong)


def audit(topics: Topics, kinds: Iterable[str]) -> Audit:
    """Check every verdict, and every repair's receipt, as a `read_committed` consumer sees them."""
    kinds = dict(enumerate(kinds))
    found = topics.read("accepted", "failed", "receipts", seconds=180)
    verdicts = Counter(int(each.id) for each in found["accepted"] + found["failed"])
    receipts = Counter(int(each.id) for each in found["receipts"])
    wrong = {n for n in verdicts if n not in kinds}
    for name in ("accepted", "failed"):
        for each in found[name]:
            number = int(each.id)
            kind = kinds.get(number)
            repaired = name == "accepted" and kind != "none"
            if not _is_right(name, each, number, kind) or bool(receipts[number]) != repaired:
                wrong.add(number)
    return Audit(
        lost=[n for n in kinds if not verdicts[n]],
        duplicated=[n for n in kinds if verdicts[n] > 1 or receipts[n] > 1],
        wrong=sorted(wrong),
    )


def _is_right(topic: str, verdict, number: int, kind: str | None) -> bool:
    if kind is None or verdict.key != b"key-%d" % number:
        return False
    if topic == "failed":
        outcome, raw = json.loads(verdict.value), _numbered(_RAW[kind], number)
        return outcome["reason"] == kind and outcome["input"]["raw"] == (raw and raw.decode())
    # A repaired contract may be spaced differently, but its keys must keep their order.
    text = verdict.value if kind == "none" else json.dumps(json.loads(verdict.value)).encode()
    return verdict.headers["micropatch-tier"] == kind.encode() and text == _numbered(_VALID, number)
