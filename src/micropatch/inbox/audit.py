"""Audits: drawing a random sample of accepted repairs, which people mark as right or wrong.

To draw N repairs, we hash each repair's key together with a seed and keep the N lowest hashes. That
is a uniform sample which does not depend on the order of the records. The same seed always gives
the same sample, and a larger N extends a smaller one, so repairs that are already marked stay in
the sample.

Every drawn repair is stored before it is shown. That lets `report` count those that nobody marked.
`outcomes/report/audits.py` explains which draws may be added together.
"""

import hashlib
import heapq
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ..display import count, plain
from ..outcomes.evaluation.cases import check_valid
from ..outcomes.report.audits import current, set_aside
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
    """Return the hash that identifies a repair. Audits store it, so never change how it is made."""
    return digest_checked([fingerprint(accepted.input), accepted.contract])


def short_key(key: str) -> str:
    """Return the start of a key, as people give it to `--fingerprint`."""
    return key.removeprefix("sha256:")[:12]


@dataclass(frozen=True, slots=True)
class Draw:
    """A new sample. `replaced` counts the repairs of an earlier sample that this one leaves out."""

    keys: list[str]
    replaced: int

    @property
    def warning(self) -> str | None:
        if not self.replaced:
            return None
        return (
            f"There are new repairs since the last draw, so this draw replaces it: "
            f"{count(self.replaced, 'repair')} of it will be reported apart. "
            "To add to a sample instead, draw with --since."
        )


class _Sampler:
    """Keeps the `size` repairs with the lowest hashes, of those that pass the filters.

    `latest` is the time of the newest repair that passed the filters. `met_again` has the keys of
    those that passed and are also in `earlier`, the repairs that were drawn before.
    """

    def __init__(self, filters: Filters, size: int, seed: int, earlier: Container[str]) -> None:
        self.chosen: dict[str, Outcome] = {}
        self.latest = datetime.min.replace(tzinfo=UTC)
        self.met_again: set[str] = set()
        self.met_other_types = False
        self._filters, self._size, self._seed, self._earlier = filters, size, seed, earlier
        self._period = Selection(since=filters.since, until=filters.until)
        self._heap: list[tuple[int, str]] = []  # negated hashes, so the highest is popped first

    def consider(self, outcome: Outcome) -> None:
        types, tiers = self._filters.types, self._filters.tiers
        in_tier = not tiers or outcome.tier in tiers
        if not (is_auditable(outcome) and in_tier and self._period.wants(outcome)):
            return
        if types and outcome.type not in types:
            self.met_other_types = True
            return
        if (key := repair_key(outcome)) in self.chosen:
            return
        self.latest = max(self.latest, outcome.time or self.latest)
        if key in self._earlier:
            self.met_again.add(key)
        self.chosen[key] = outcome
        rank = int.from_bytes(hashlib.sha256(f"{self._seed}:{key}".encode()).digest())
        heapq.heappush(self._heap, (-rank, key))
        if len(self._heap) > self._size:
            del self.chosen[heapq.heappop(self._heap)[1]]

    def keys(self) -> list[str]:
        return [key for _, key in sorted(self._heap, reverse=True)]


class Audit:
    """A store's sampled repairs and their right/wrong marks. Call `refresh` to load them."""

    def __init__(self, store: Store) -> None:
        self.drawn: dict[str, Drawn] = {}
        self.marks: dict[str, Mark] = {}
        self._store = store
        self._entries: list[Drawn] = []
        self._outcomes: dict[str, Outcome | None] = {}

    def refresh(self) -> None:
        self.drawn, self.marks, self._entries = {}, {}, []
        self._store.audit_entries(self._remember)

    def unmarked(self) -> list[str]:
        return [key for key in self.drawn if key not in self.marks]

    def draw(self, filters: Filters, size: int, seed: int) -> Draw:
        """Draw up to `size` repairs, and store the draw."""
        sampler = _Sampler(filters, size, seed, self.drawn)
        self._store.accepted(sampler.consider)
        self._outcomes.update(sampler.chosen)
        # People also give --type just to load the type. So record it as a filter only if it
        # excluded a repair of another type.
        if not sampler.met_other_types:
            filters = replace(filters, types=())
        alike = [each for each in current(self._entries) if _same_filters(each.filters, filters)]

        # An earlier sample could not include repairs that were made after it. Combining the two
        # samples would give the older repairs too much weight, so the new sample replaces the old.
        replaced = []
        if alike and not filters.by_time and sampler.latest > max(each.time for each in alike):
            passed_over = sampler.met_again - sampler.chosen.keys()
            replaced = [set_aside(each) for each in alike if each.of in passed_over]

        keys, stored = sampler.keys(), {each.of for each in alike}
        new = [_drawn(key, sampler.chosen[key], filters, seed) for key in keys if key not in stored]
        self.add([*new, *replaced])
        return Draw(keys, len(replaced))

    def outcomes(self, keys: Sequence[str]) -> dict[str, Outcome]:
        """Return the outcomes with these keys, except those that have expired.

        Finding one means reading the whole store, so all drawn outcomes are loaded and cached.
        """
        if not self._outcomes.keys() >= set(keys):
            self._load({each.id for each in self.drawn.values()})
            self._outcomes = dict.fromkeys([*self.drawn, *keys]) | self._outcomes
        return {key: outcome for key in keys if (outcome := self._outcomes[key])}

    def find(self, ids: Sequence[str], which: str | None) -> list[Outcome]:
        """Return the accepted repair for each id. `which` is the value of `--fingerprint`.

        Where an id was used for several inputs, the repair that is in the audit's sample is
        preferred.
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
            self._entries.append(entry)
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


def _same_filters(one: Filters, other: Filters) -> bool:
    """Compare filters without their exact times, as `--since 1d` is a new time on each run."""
    return (one.types, one.tiers, one.by_time) == (other.types, other.tiers, other.by_time)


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
    those, `text` is what the model wrote. `paths` are those that the highest tier changed, where an
    auditor will most likely want to give the right value. `public_paths` are the `paths` that hold
    a scalar and are not private.
    """

    request: Json
    changes: list[RepairChange]
    readings: list[str]
    text: str | None
    contract: Json
    paths: list[str]
    public_paths: list[str]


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
    # Show the raw text only if the type has no private values. They cannot be masked reliably in
    # text that was not plain JSON.
    text = (accepted.input.raw or b"").decode(errors="replace") if readings and not mask else None
    paths = list(dict.fromkeys(change.path for tier, change in changes if tier is top))
    return RepairView(
        request=mask.value(accepted.input.context.get("request")),
        changes=[change for _, change in changes],
        readings=readings,
        text=text,
        contract=mask.contract,
        paths=paths,
        public_paths=[path for path in paths if not mask or _is_public(path, mask)],
    )


def _is_public(path: str, mask: Mask) -> bool:
    """Whether the value at `path` is a string, number, boolean or null, and is not private."""
    value = get(mask.document, path)
    is_scalar = value is not MISSING and not isinstance(value, dict | list)
    return is_scalar and not mask.covers(path) and same(mask.at(path), value)


def _change(operation: Operation, by: str, document: Json, mask: Mask) -> RepairChange:
    op, path = operation["op"], operation["path"]
    before = get(document, path) if op in ("replace", "remove") else MISSING
    if mask and before is not MISSING:
        # The mask knows only where private values are in the accepted contract. Before the repair,
        # a private value may have been elsewhere, such as under a misspelt key. So the old value is
        # hidden unless a scalar was replaced at the same path.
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
    """Return the accepted contract with an auditor's corrections, given by path, applied to it."""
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
    """Check an auditor's right/wrong decision, and return it as a Mark without storing it.

    `values` are the auditor's corrections. They are validated only if `contract_type` is given.
    """
    check_note(note)
    if values and right:
        raise MicropatchError("a right value goes with a wrong mark; clear it, or mark this wrong")
    if values:
        contract, context = corrected(accepted, values), accepted.input.context
        if accepted.private or (contract_type and contract_type.privacy):
            _refuse_private(values, mask_of(accepted))
        if same(contract, accepted.contract, loose_numbers=True):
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


def _refuse_private(values: Mapping[str, Json], mask: Mask) -> None:
    """Refuse a correction that may be private, because Kafka keeps audit marks for ever."""
    for path, value in values.items():
        if isinstance(value, dict | list) or not _is_public(path, mask):
            raise MicropatchError(
                f"the value for {label(path)} may be private, so it cannot be stored; "
                "mark the repair wrong without it"
            )
