"""Which suspects could be the cause, found by trying each value that the schema lists for them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from ....schemas.case import Case
from ....schemas.contract_type import ContractType
from ....schemas.issue import Issue
from ....schemas.json.pointer import get, parent, split
from ....schemas.json.values import MISSING, Json, dumps, parse_trusted, same
from ...validator.validate import validate

# Each trial validates the whole contract, so both their number and their bytes are bounded.
MAX_TRIALS = 400
MAX_TRIAL_BYTES = 32 * 1024 * 1024
_MAX_CHOICES = 32
_MARK = orjson.Fragment(b"\0")  # no JSON text holds this byte

Key = tuple[str, str]


class OutOfTrials(Exception):
    """The round's trials are used up."""


@dataclass(frozen=True, slots=True)
class Explanation:
    """`values` for `path` cure an issue and raise no other; the best cure `symptoms` in all.

    Where the schema lists no values to try, `values` is empty and `symptoms` is the most possible.
    """

    path: str
    values: tuple[Json, ...]
    symptoms: frozenset[Key]


class Trials:
    def __init__(self, contract_type: ContractType, case: Case) -> None:
        self._type, self._case = contract_type, case
        self._contract = parse_trusted(case.text)  # a copy, since a trial edits it
        self._open = frozenset(issue.key for issue in case.issues)
        self._left = min(MAX_TRIALS, MAX_TRIAL_BYTES // len(case.text))
        self._cures: dict[str, list[tuple[Json, frozenset[Key]]] | None] = {}
        self._named = Counter(path for issue in case.issues for path in issue.suspects)

    def explanations(self, issue: Issue) -> list[Explanation]:
        """The suspects that are left: one, where the constraints settle it.

        One change that cures several symptoms beats changes that each cure only some of them.
        """
        left: list[Explanation] = []
        for path in sorted(dict.fromkeys(issue.suspects), key=lambda p: -self._named[p]):
            best = next((each for each in left if each.values), None)
            # The rest can cure no more than this one symptom, so they need not be tried.
            if best and len(best.symptoms) > 1 and self._named[path] == 1:
                break
            if found := self._explanation(issue, path):
                left.append(found)
        for best in left:
            if best.values and all(o is best or o.symptoms < best.symptoms for o in left):
                return [best]
        return left

    def _explanation(self, issue: Issue, path: str) -> Explanation | None:
        if path not in self._cures:
            self._cures[path] = self._try(path)
        if (cures := self._cures[path]) is None:
            naming = (other.key for other in self._case.issues if path in other.suspects)
            return Explanation(path, (), frozenset(naming))
        helpful = [(value, cured) for value, cured in cures if issue.key in cured]
        if not helpful:
            return None
        most = max((cured for _, cured in helpful), key=len)
        return Explanation(path, tuple(v for v, cured in helpful if not cured < most), most)

    def _try(self, path: str) -> list[tuple[Json, frozenset[Key]]] | None:
        """Each other value that raises no new issue, with what it cures; None if none is listed."""
        current = get(self._contract, path)
        values = self._listed(path)
        if current is MISSING or not path or not 0 < len(values) <= _MAX_CHOICES:
            return None
        others = [value for value in values if not same(value, current)]
        if len(others) > self._left:
            raise OutOfTrials
        self._left -= len(others)
        holder, key = get(self._contract, parent(path)), split(path)[-1]
        place = int(key) if isinstance(holder, list) else key
        holder[place] = _MARK
        head, _, tail = dumps(self._contract).partition(b"\0")
        holder[place] = current
        cures = []
        for value in others:
            findings = validate(self._type, head + dumps(value) + tail, self._case.input.context)
            remaining = {issue.key for issue in findings.issues}
            if findings.shaped and not findings.fatal and remaining <= self._open:
                cures.append((value, self._open - remaining))
        return cures

    def _listed(self, path: str) -> Sequence[Json]:
        outline = self._type.outline
        if outline.types(path, self._contract) == {"boolean"}:
            return outline.choices(path, self._contract) or (False, True)
        return outline.choices(path, self._contract)
