"""Audits: drawing a sample of accepted repairs, and storing people's marks on them.

To draw N repairs, we hash each repair's key together with a seed and keep the N lowest hashes. That
is a uniform sample which does not depend on the order of the records. The same seed always gives
the same sample, and a larger N extends a smaller one, so no mark is wasted.

Every drawn repair is stored before it is shown. That lets `report` count those that nobody marked.
"""

import hashlib
import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..display import plain
from ..outcomes.evaluation.cases import check_valid
from ..outcomes.traffic import Selection
from ..router.applier.apply import recompute
from ..router.applier.rfc6902 import patched, set_value
from ..router.history import history
from ..router.private import mask_of
from ..schemas.contract_type import ContractType
from ..schemas.errors import FormatError, MicropatchError
from ..schemas.issue import Issue
from ..schemas.json.pointer import get, is_pointer, label
from ..schemas.json.values import MISSING, Json, digest_checked, dumps, same, show
from ..schemas.outcome import Outcome
from ..schemas.patch import Operation, Tier
from ..schemas.private.mask import REDACTED, Mask, real_path
from ..schemas.review import AuditEntry, Drawn, Filters, Mark
from ..schemas.submission import is_answer
from .decisions import check_note
from .questions import read_value
from .resubmit import fingerprint
from .store import Store

MAX_SAMPLE = 10_000


def is_auditable(outcome: Outcome) -> bool:
    """Whether the gate repaired and accepted the contract without a person's answer."""
    return outcome.accepted and bool(outcome.repairs) and not any(map(is_answer, outcome.repairs))


def repair_key(accepted: Outcome) -> str:
    """Return the hash under which draws and marks of this repair are stored. Never change it."""
    return digest_checked([fingerprint(accepted.input), accepted.contract])


def short_key(key: str) -> str:
    """Return the start of a key, as people give it to `--fingerprint`."""
    return key.removeprefix("sha256:")[:12]


class Audit:
    """The draws and marks in a store, by repair key. Call `refresh` to read them."""

    def __init__(self, store: Store) -> None:
        self.drawn: dict[str, Drawn] = {}
        self.marks: dict[str, Mark] = {}
        self._store = store
        self._draws: set[tuple[object, ...]] = set()
        self._outcomes: dict[str, Outcome | None] = {}

    def refresh(self) -> None:
        self.drawn, self.marks, self._draws = {}, {}, set()
        self._store.audit_entries(self._remember)

    def unmarked(self) -> list[str]:
        return [key for key in self.drawn if key not in self.marks]

    def draw(self, filters: Filters, size: int, seed: int) -> list[str]:
        """Draw up to `size` repairs, store the draw, and return their keys."""
        selection = Selection(types=filters.types, since=filters.since, until=filters.until)
        chosen: dict[str, Outcome] = {}
        heap: list[tuple[int, str]] = []  # negated hashes, so that the highest is popped first

        def consider(outcome: Outcome) -> None:
            in_tier = not filters.tiers or outcome.tier in filters.tiers
            if not (is_auditable(outcome) and in_tier and selection.wants(outcome)):
                return
            if (key := repair_key(outcome)) in chosen:
                return
            chosen[key] = outcome
            rank = int.from_bytes(hashlib.sha256(f"{seed}:{key}".encode()).digest())
            heapq.heappush(heap, (-rank, key))
            if len(heap) > size:
                del chosen[heapq.heappop(heap)[1]]

        self._store.accepted(consider)
        self._outcomes.update(chosen)
        keys = [key for _, key in sorted(heap, reverse=True)]
        entries = (_drawn(key, chosen[key], filters, seed) for key in keys)
        self.add([entry for entry in entries if _draw_of(entry) not in self._draws])
        return keys

    def outcomes(self, keys: Sequence[str]) -> dict[str, Outcome]:
        """Return the outcomes with these keys, except those that have expired.

        Finding one means reading the whole store, so all drawn outcomes are loaded and cached.
        """
        if not self._outcomes.keys() >= set(keys):
            self._load({each.id for each in self.drawn.values()})
            self._outcomes = dict.fromkeys([*self.drawn, *keys]) | self._outcomes
        return {key: outcome for key in keys if (outcome := self._outcomes[key])}

    def find(self, ids: Sequence[str], which: str | None) -> list[Outcome]:
        """Return the accepted repair for each id. `which` is the start of a key.

        Where an id was used for several inputs, one that was drawn is preferred.
        """
        self._load(set(ids))
        by_id: dict[str, dict[str, Outcome]] = {id: {} for id in ids}
        for key, outcome in self._outcomes.items():
            if outcome and outcome.id in by_id and key.startswith(f"sha256:{which or ''}"):
                by_id[outcome.id][key] = outcome
        return [self._only_one(id, by_id[id], which) for id in ids]

    def add(self, entries: Sequence[AuditEntry]) -> None:
        if entries:
            self._store.add_audit_entries(entries)
        for entry in entries:
            self._remember(entry)

    def _remember(self, entry: AuditEntry) -> None:
        if isinstance(entry, Drawn):
            self.drawn.setdefault(entry.of, entry)
            self._draws.add(_draw_of(entry))
        elif entry.replaces(self.marks.get(entry.of)):
            self.marks[entry.of] = entry

    def _load(self, ids: set[str]) -> None:
        def keep(outcome: Outcome) -> None:
            if outcome.id in ids and is_auditable(outcome):
                self._outcomes[repair_key(outcome)] = outcome

        self._store.accepted(keep)

    def _only_one(self, id: str, found: Mapping[str, Outcome], which: str | None) -> Outcome:
        keys = [key for key in found if key in self.drawn] or list(found)
        if not keys:
            also = " and that fingerprint" if which else ""
            raise MicropatchError(
                f"there is no accepted repair with the id {show(id)}{also}, so nothing was marked. "
                "Valid inputs, failures and people's answers are not audited"
            )
        if len(keys) > 1:
            lines = [f"the id {show(id)} was used for more than one repair; say which you mean:"]
            lines += [
                f"  --fingerprint {short_key(k)}  {found[k].input.source or ''}" for k in keys
            ]
            raise MicropatchError("\n".join(map(plain, lines)))
        return found[keys[0]]


def _drawn(key: str, outcome: Outcome, filters: Filters, seed: int) -> Drawn:
    return Drawn(
        of=key,
        id=outcome.id,
        type=outcome.type,
        authors=tuple(dict.fromkeys(repair.by for repair in outcome.repairs)),
        accepted_at=outcome.time,
        filters=filters,
        seed=seed,
    )


def _draw_of(entry: Drawn) -> tuple[object, ...]:
    """Two entries with the same result mean the same to `report`, so only the first is stored."""
    return entry.of, entry.filters.types, entry.filters.tiers, entry.filters.by_time


@dataclass(frozen=True, slots=True)
class RepairChange:
    """One operation of a repair, with private values masked.

    `before` and `after` are MISSING where there was or is no value. `moved_from` is the path that
    the value was moved or copied from.
    """

    path: str
    by: str
    before: Json
    after: Json
    moved_from: str | None = None

    def to_dict(self) -> dict[str, Json]:
        values = {"before": self.before, "after": self.after, "from": self.moved_from or MISSING}
        known = {name: value for name, value in values.items() if value is not MISSING}
        return {"path": self.path, **known, "by": self.by}


@dataclass(frozen=True, slots=True)
class RepairView:
    """All that an auditor is shown of one repair, with private values masked.

    `readings` describes the repairs that changed no value, such as removing a code fence. For
    those, `text` is what the model wrote. `paths` are those that the highest tier changed, where
    an auditor will most likely want to give the right value.
    """

    request: Json
    changes: list[RepairChange]
    readings: list[str]
    text: str | None
    contract: Json
    paths: list[str]


def view_of(accepted: Outcome) -> RepairView:
    mask = mask_of(accepted)
    documents = {id(repair): before for repair, before in history(accepted)}
    changes = [
        (repair.tier, _change(operation, repair.by, documents.get(id(repair), MISSING), mask))
        for repair in accepted.repairs
        for operation in repair.patch
        if operation["op"] != "test"
    ]
    readings = [
        f"{repair.by}: {', '.join(repair.notes)}" if repair.notes else repair.by
        for repair in accepted.repairs
        if not repair.patch
    ]
    top = max((tier for tier, _ in changes), key=list(Tier).index, default=None)
    # Private values cannot be found reliably in a text that needed framing.
    text = (accepted.input.raw or b"").decode(errors="replace") if readings and not mask else None
    return RepairView(
        request=mask.value(accepted.input.context.get("request")),
        changes=[change for _, change in changes],
        readings=readings,
        text=text,
        contract=mask.contract,
        paths=list(dict.fromkeys(change.path for tier, change in changes if tier is top)),
    )


def _change(operation: Operation, by: str, document: Json, mask: Mask) -> RepairChange:
    op, path = operation["op"], operation["path"]
    before = get(document, path) if op in ("replace", "remove") else MISSING
    if mask and before is not MISSING:
        # The mask knows where private values are in the accepted contract. One may have stood
        # elsewhere before, such as under a misspelt key, so show only a scalar replaced in place.
        now = get(mask.document, path)
        in_place = op == "replace" and not any(isinstance(v, dict | list) for v in (before, now))
        before = mask.value(before, path) if in_place and now is not MISSING else REDACTED
    shown = mask.operation(operation)
    if op in ("move", "copy"):
        source = mask.path(operation["from"])
        return RepairChange(shown["path"], by, before, mask.at(path), source)
    return RepairChange(shown["path"], by, before, shown.get("value", MISSING))


def read_right_values(accepted: Outcome, typed: Iterable[str]) -> dict[str, Json]:
    """Read arguments of the form PATH=VALUE, or a bare VALUE if only one path was repaired."""
    paths = view_of(accepted).paths
    values: dict[str, Json] = {}
    for text in typed:
        # A repaired path is matched first, since its keys may contain "=".
        path = max((each for each in paths if text.startswith(each + "=")), key=len, default=None)
        if path is None and text.startswith("/") and "=" in text:
            path = text.partition("=")[0]
        if path is not None:
            text = text[len(path) + 1 :]
        elif len(paths) == 1:
            (path,) = paths
        else:
            changed = f"; the repair changed {', '.join(map(label, paths))}" if paths else ""
            raise MicropatchError(plain(f"say what the value is for, as PATH=VALUE{changed}"))
        if path in values:
            raise MicropatchError(f"{label(path)} is given twice; give it one value")
        values[path] = read_value(text, path)
    return values


def corrected(accepted: Outcome, values: Mapping[str, Json]) -> Json:
    """Return the accepted contract with an auditor's right values in it."""
    contract = accepted.contract
    for shown, value in values.items():
        if not is_pointer(shown):
            raise MicropatchError(f"{show(shown)} is not a JSON Pointer, such as /lines/0/qty")
        contract = patched(contract, [set_value(contract, real_path(shown, contract), value)])
        if isinstance(contract, Issue):
            raise MicropatchError(f"the contract has no place {label(shown)}")
    return contract


def new_mark(
    accepted: Outcome,
    right: bool,
    values: Mapping[str, Json],
    person: str,
    note: str = "",
    contract_type: ContractType | None = None,
) -> Mark:
    """Check what a person gave, and return the mark without storing it.

    The right values are validated only if `contract_type` is given.
    """
    check_note(note)
    if values and right:
        raise MicropatchError("a right value goes with a wrong mark; clear it, or mark this wrong")
    if values:
        contract, context = corrected(accepted, values), accepted.input.context
        # This check would let someone test guesses of a private value, so it skips those.
        private = any(map(mask_of(accepted).covers, values))
        if not private and same(contract, accepted.contract, loose_numbers=True):
            raise MicropatchError("the contract already has that value; if it is right, mark it so")
        if contract_type:
            contract, _ = recompute(contract_type, contract, context)
            try:
                check_valid(contract_type, dumps(contract), context, "the corrected contract")
            except FormatError as error:  # the fault is in what was typed, not in a stored record
                raise MicropatchError(str(error)) from None
    return Mark(
        of=repair_key(accepted),
        id=accepted.id,
        type=accepted.type,
        right=right,
        values=dict(values),
        by=person,
        note=note,
    )
