"""The narrowest tier 1 declarations under which failed inputs would have been accepted.

Each input is first repaired under all that is safe to offer. What that used is then narrowed to
the places where it acted, and counts only if it gives the same contract by itself.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice

from ...router.deterministic.fixes.lossless.search import NAMES
from ...router.deterministic.propose import EMPTY_ARGUMENTS
from ...router.receipts.history import documents
from ...schemas.contract_type import ContractType
from ...schemas.identity import fold
from ...schemas.json.pointer import covered, covers, get, parent, split, starred
from ...schemas.json.values import MISSING, Json, dumps
from ...schemas.json_schema.schema_index.fields import fields
from ...schemas.json_schema.type_check import find_faults
from ...schemas.patch import Repair
from ...schemas.submission import Submission
from ..diff.permission_diff import shifts
from ..dry_run import ACCEPTED, Ending, Rehearsal
from .declaration import SETTLE_NAMES, Declaration, with_declarations

MAX_DECLARATIONS = 2000
MAX_ISSUES = 10_000
_MAX_FIELDS = 2000
_BY_PATTERN = {"enum_case": "enums", "cast": "casts", "forced": "forced"}
_ALL = (Declaration("framing"), Declaration("lossless", ""), Declaration("forced", ""))


@dataclass(slots=True)
class Draft:
    """`needed` counts, for each declaration, the failures that were repaired with its help.

    `repaired` and `left` come from running the whole draft. `left` is by code and path.
    `idle` are the aliases that were offered and changed nothing.
    """

    failures: int = 0
    accepted_already: int = 0
    repaired: int = 0
    needed: Counter[Declaration] = field(default_factory=Counter)
    left: Counter[tuple[str, str]] = field(default_factory=Counter)
    idle: set[Declaration] = field(default_factory=set)
    full: bool = False


class Drafter:
    """Give it every input through `learn`, call `settle`, then every failure through `confirm`."""

    def __init__(self, base: ContractType, aliases: Iterable[Declaration]) -> None:
        self.draft = Draft(idle=set(aliases))
        self._base, self._as_it_is = base, Rehearsal({base.name: base})
        self._on = with_declarations(replace(base, resolvers={}), ())  # a table may be long
        self._under: Callable[[frozenset[Declaration]], Rehearsal] = lru_cache(256)(self._rehearsal)
        self._is_sound: Callable[[Declaration], bool] = lru_cache(10_000)(self._loads)
        self._is_new: Callable[[Declaration], bool] = lru_cache(10_000)(self._adds)
        self._offered: dict[tuple[str, str | None], list[Declaration]] = {}
        offered = [each for each in (*self.draft.idle, *_defaults(base)) if self._is_sound(each)]
        for each in offered:
            self._offered.setdefault((each.key, each.name and fold(each.name)), []).append(each)
        self._widest = self._rehearsal(frozenset((*offered, *_ALL, SETTLE_NAMES)))
        self._whole = self._as_it_is
        switched_off = not base.policy.enabled and "repair" in base.spec.model_fields_set
        self._always = {Declaration("enabled")} if switched_off else set()

    def learn(self, submission: Submission, *, failed: bool) -> None:
        """An input that did not fail only shows whether an alias would have acted."""
        draft = self.draft
        if failed and self._as_it_is.run(submission).state == ACCEPTED:
            draft.accepted_already += 1
            return
        ending = self._widest.run(submission)
        used = set(self._used(submission, ending))
        draft.idle -= used
        if failed and ending.state == ACCEPTED:
            for each in self._narrowest(submission, ending, used):
                if each in draft.needed or len(draft.needed) < MAX_DECLARATIONS:
                    draft.needed[each] += 1
                else:
                    draft.full = True

    def settle(self, least: int) -> None:
        """Keep what helped so often, less what another declaration includes."""
        needed = self.draft.needed
        wide = [each for each in needed if each.key == "lossless" and needed[each] >= least]
        for each in list(needed):
            included = each.key in ("enums", "casts", "lossless") and any(
                other != each and covers(other.pattern or "", each.pattern or "") for other in wide
            )
            if included or (needed[each] < least and each.key != "aliases"):
                del needed[each]
        aliases = [each for found in self._offered.values() for each in found if each.name]
        needed.update({each: 0 for each in aliases if each not in self.draft.idle})
        if any(self._settles(each.pattern or "") for each in needed if each.key == "aliases"):
            needed.update({SETTLE_NAMES: 0})
        self._whole = self._rehearsal(frozenset(needed)) if needed else self._as_it_is

    def confirm(self, submission: Submission) -> None:
        draft, ending = self.draft, self._whole.run(submission)
        draft.failures += 1
        if ending.state == ACCEPTED:
            draft.repaired += 1
            return
        for key in {(issue.code, starred(issue.path)[:200]) for issue in ending.issues}:
            if key in draft.left or len(draft.left) < MAX_ISSUES:
                draft.left[key] += 1

    def _narrowest(
        self, submission: Submission, widest: Ending, used: set[Declaration]
    ) -> frozenset[Declaration]:
        """A change of form may need the object around it too, so that is tried next."""
        while True:
            new = frozenset(filter(self._is_new, used)) | self._always
            if (
                all(map(self._is_sound, new))
                and self._under(new).run(submission).text == widest.text
            ):
                return new
            wider = {_one_step_out(each) for each in used}
            if wider == used:
                return frozenset()
            used = wider

    def _used(self, submission: Submission, ending: Ending) -> Iterator[Declaration]:
        before = documents(submission, ending.repairs, self._base)
        for repair in ending.repairs:
            if repair.by == "framing":
                yield Declaration("framing")
            elif repair.by == EMPTY_ARGUMENTS:
                yield Declaration("lossless", "")
            else:
                yield from self._used_by(repair, next(before, MISSING))

    def _used_by(self, repair: Repair, document: Json) -> Iterator[Declaration]:
        def pattern(path: str) -> str:
            return starred(self._base.outline.masked(path, document))

        for operation in repair.patch:
            path = operation["path"]
            if repair.by in _BY_PATTERN:
                yield Declaration(_BY_PATTERN[repair.by], pattern(path))
            elif repair.by == "alias":
                said = get(document, path)
                yield from self._among("aliases", fold(said) if isinstance(said, str) else "", path)
                yield from [SETTLE_NAMES] * self._settles(path)
            elif repair.by == "default":
                yield from self._among("defaults", None, path)
            elif repair.by == "key_spelling" and operation["op"] == "move":
                said, meant = split(operation["from"])[-1], dumps(split(path)[-1]).decode()
                yield Declaration("key_aliases", pattern(parent(path)), said, meant)
            elif repair.by == "key_alias":
                old = operation.get("from") or path
                yield from self._among("key_aliases", fold(split(old)[-1]), parent(old))
            elif repair.by in NAMES:
                moved = operation["op"] == "move" or repair.by == "flattened_keys"
                yield Declaration("lossless", pattern(parent(path) if moved else path))

    def _settles(self, place: str) -> bool:
        return not self._base.policy.settle_names and covered(self._base.resolvers, place)

    def _among(self, key: str, name: str | None, path: str) -> Sequence[Declaration]:
        offered = self._offered.get((key, name), ())
        return [each for each in offered if covers(each.pattern or "", path)]

    def _rehearsal(self, declarations: frozenset[Declaration]) -> Rehearsal:
        return Rehearsal(
            {self._base.name: with_declarations(self._base, sorted(declarations, key=repr))}
        )

    def _loads(self, declaration: Declaration) -> bool:
        return not find_faults(with_declarations(self._base, [declaration]))

    def _adds(self, declaration: Declaration) -> bool:
        return bool(shifts({"": self._on}, {"": with_declarations(self._on, [declaration])}).wider)


def _one_step_out(each: Declaration) -> Declaration:
    if each.key in ("enums", "casts", "key_aliases"):
        return Declaration("lossless", each.pattern)
    return Declaration("lossless", parent(each.pattern or "")) if each.key == "lossless" else each


def _defaults(contract_type: ContractType) -> Iterator[Declaration]:
    """Only those that the schema itself gives: any other would be made up."""
    outline = contract_type.outline
    for place, _ in islice(fields(outline), _MAX_FIELDS):
        given = {dumps(value).decode() for value in outline.place(place).keywords("default")}
        if len(given) == 1:
            yield Declaration("defaults", place, None, given.pop())
