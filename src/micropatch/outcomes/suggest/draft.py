"""Drafting the narrowest tier 1 policy that would have repaired past failures.

Each failed input is first repaired with every safe fix turned on. Each fix that changed something
is then limited to the paths that it changed. These limited fixes go into the draft only if they
give the same contract without the others.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice

from ...router.deterministic import EMPTY_ARGUMENTS
from ...router.deterministic.fixes.lossless import NAMES
from ...router.history import documents
from ...schemas.contract_type import ContractType, find_faults
from ...schemas.json.pointer import covered, covers, get, parent, split, starred
from ...schemas.json.values import MISSING, Json, dumps, parse_trusted
from ...schemas.json_schema.index import fields
from ...schemas.patch import Repair
from ...schemas.submission import Submission
from ...schemas.text.words import fold_name
from ..diff.permission_diff import diff_permissions
from ..dry_run import ACCEPTED, DryRun, DryRunResult
from .aliases import Replacements


@dataclass(frozen=True, slots=True)
class Declaration:
    """One entry under a key of `repair`. `value` is JSON text.

    For example, `framing` needs only `key`, `casts` also needs `pattern`, and `aliases` needs every
    field.
    """

    key: str
    pattern: str | None = None
    name: str | None = None
    value: str | None = None


SETTLE_NAMES = Declaration("settle_names")
"""The policy entry that lets an alias replace a name which a resolver could not resolve."""


def with_declarations(base: ContractType, declarations: Iterable[Declaration]) -> ContractType:
    """A copy of a type with repair turned on and these entries added. Existing entries win."""
    policy: dict[str, Json] = {"enabled": True}
    for each in declarations:
        held = policy.get(each.key, getattr(base.policy, each.key))
        if each.pattern is None:
            policy[each.key] = True
        elif each.value is None:
            policy[each.key] = (*held, each.pattern)
        elif each.name is None:
            policy[each.key] = {each.pattern: parse_trusted(each.value), **held}
        else:
            table = {each.name: parse_trusted(each.value), **held.get(each.pattern, {})}
            policy[each.key] = {**held, each.pattern: table}
    spec = base.spec.model_copy(update={"repair": base.policy.model_copy(update=policy)})
    tried = replace(base, spec=spec)
    vars(tried)["schema_hash"] = base.schema_hash  # cached, and slow for a large schema
    return tried


MAX_DECLARATIONS = 2000
MAX_ISSUES = 10_000
_MAX_FIELDS = 2000
_BY_PATTERN = {"enum_case": "enums", "cast": "casts", "forced": "forced"}
_ALL = (Declaration("framing"), Declaration("lossless", ""), Declaration("forced", ""))


@dataclass(slots=True)
class PolicyDraft:
    """A drafted policy. `needed` counts the failures that each declaration helped to repair.

    `repaired` and `left` come from trying the whole draft. `left` counts the remaining issues by
    code and path.
    """

    failures: int = 0
    accepted_already: int = 0
    repaired: int = 0
    needed: Counter[Declaration] = field(default_factory=Counter)
    left: Counter[tuple[str, str]] = field(default_factory=Counter)
    unused_aliases: set[Declaration] = field(default_factory=set)
    full: bool = False


class PolicyDrafter:
    """Call `learn` with every input, then `choose`, then `try_draft` with every failure."""

    def __init__(self, base: ContractType, aliases: Iterable[Declaration]) -> None:
        self.draft = PolicyDraft(unused_aliases=set(aliases))
        self._base, self._as_it_is = base, DryRun({base.name: base})
        self._on = with_declarations(replace(base, resolvers={}), ())  # skip long name tables
        self._under: Callable[[frozenset[Declaration]], DryRun] = lru_cache(256)(self._dry_run)
        self._is_valid: Callable[[Declaration], bool] = lru_cache(10_000)(self._passes_type_check)
        self._is_new: Callable[[Declaration], bool] = lru_cache(10_000)(self._widens)
        self._offered: dict[tuple[str, str | None], list[Declaration]] = {}
        offered = [
            each for each in (*self.draft.unused_aliases, *_defaults(base)) if self._is_valid(each)
        ]
        for each in offered:
            self._offered.setdefault((each.key, each.name and fold_name(each.name)), []).append(
                each
            )
        self._widest = self._dry_run(frozenset((*offered, *_ALL, SETTLE_NAMES)))
        self._whole = self._as_it_is
        switched_off = not base.policy.enabled and "repair" in base.spec.model_fields_set
        self._always = {Declaration("enabled")} if switched_off else set()

    def learn(self, submission: Submission, *, failed: bool) -> None:
        """Count the policy entries that would repair an input.

        An input that did not fail is used only to see which of the proposed aliases apply.
        """
        draft = self.draft
        if failed and self._as_it_is.run(submission).state == ACCEPTED:
            draft.accepted_already += 1
            return
        ending = self._widest.run(submission)
        used = set(self._used(submission, ending))
        draft.unused_aliases -= used
        if failed and ending.state == ACCEPTED:
            for each in self._narrowest(submission, ending, used):
                if each in draft.needed or len(draft.needed) < MAX_DECLARATIONS:
                    draft.needed[each] += 1
                else:
                    draft.full = True

    def choose(self, min_count: int) -> None:
        """Keep the entries that repaired `min_count` inputs, unless a wider entry includes them."""
        needed = self.draft.needed
        wide = [each for each in needed if each.key == "lossless" and needed[each] >= min_count]
        for each in list(needed):
            included = each.key in ("enums", "casts", "lossless") and any(
                other != each and covers(other.pattern or "", each.pattern or "") for other in wide
            )
            if included or (needed[each] < min_count and each.key != "aliases"):
                del needed[each]
        aliases = [each for found in self._offered.values() for each in found if each.name]
        needed.update({each: 0 for each in aliases if each not in self.draft.unused_aliases})
        if any(self._settles(each.pattern or "") for each in needed if each.key == "aliases"):
            needed.update({SETTLE_NAMES: 0})
        self._whole = self._dry_run(frozenset(needed)) if needed else self._as_it_is

    def try_draft(self, submission: Submission) -> None:
        draft, ending = self.draft, self._whole.run(submission)
        draft.failures += 1
        if ending.state == ACCEPTED:
            draft.repaired += 1
            return
        for key in {(issue.code, starred(issue.path)[:200]) for issue in ending.issues}:
            if key in draft.left or len(draft.left) < MAX_ISSUES:
                draft.left[key] += 1

    def _narrowest(
        self, submission: Submission, widest: DryRunResult, used: set[Declaration]
    ) -> frozenset[Declaration]:
        """The narrowest policy entries that give the same contract as turning on every fix.

        A `lossless` fix may need permission for the enclosing object, so each failed try moves its
        pattern up one level.
        """
        while True:
            new = frozenset(filter(self._is_new, used)) | self._always
            if (
                all(map(self._is_valid, new))
                and self._under(new).run(submission).text == widest.text
            ):
                return new
            wider = {_widened(each) for each in used}
            if wider == used:
                return frozenset()
            used = wider

    def _used(self, submission: Submission, ending: DryRunResult) -> Iterator[Declaration]:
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
            return starred(self._base.schema_index.masked(path, document))

        for operation in repair.patch:
            path = operation["path"]
            if repair.by in _BY_PATTERN:
                yield Declaration(_BY_PATTERN[repair.by], pattern(path))
            elif repair.by == "alias":
                said = get(document, path)
                yield from self._offered_at(
                    "aliases", fold_name(said) if isinstance(said, str) else "", path
                )
                yield from [SETTLE_NAMES] * self._settles(path)
            elif repair.by == "default":
                yield from self._offered_at("defaults", None, path)
            elif repair.by == "key_spelling" and operation["op"] == "move":
                said, meant = split(operation["from"])[-1], dumps(split(path)[-1]).decode()
                yield Declaration("key_aliases", pattern(parent(path)), said, meant)
            elif repair.by == "key_alias":
                old = operation.get("from") or path
                yield from self._offered_at("key_aliases", fold_name(split(old)[-1]), parent(old))
            elif repair.by in NAMES:
                moved = operation["op"] == "move" or repair.by == "flattened_keys"
                yield Declaration("lossless", pattern(parent(path) if moved else path))

    def _settles(self, place: str) -> bool:
        return not self._base.policy.settle_names and covered(self._base.resolvers, place)

    def _offered_at(self, key: str, name: str | None, path: str) -> Sequence[Declaration]:
        offered = self._offered.get((key, name), ())
        return [each for each in offered if covers(each.pattern or "", path)]

    def _dry_run(self, declarations: frozenset[Declaration]) -> DryRun:
        return DryRun(
            {self._base.name: with_declarations(self._base, sorted(declarations, key=repr))}
        )

    def _passes_type_check(self, declaration: Declaration) -> bool:
        return not find_faults(with_declarations(self._base, [declaration]))

    def _widens(self, declaration: Declaration) -> bool:
        return bool(
            diff_permissions({"": self._on}, {"": with_declarations(self._on, [declaration])}).wider
        )


def _widened(each: Declaration) -> Declaration:
    if each.key in ("enums", "casts", "key_aliases"):
        return Declaration("lossless", each.pattern)
    return Declaration("lossless", parent(each.pattern or "")) if each.key == "lossless" else each


def _defaults(contract_type: ContractType) -> Iterator[Declaration]:
    """Offer the defaults that the schema itself gives. Any other default would be invented."""
    index = contract_type.schema_index
    for place, _ in islice(fields(index), _MAX_FIELDS):
        given = {dumps(value).decode() for value in index.place(place).keywords("default")}
        if len(given) == 1:
            yield Declaration("defaults", place, None, given.pop())


def proposed_aliases(
    frequent: Sequence[Replacements], min_count: int
) -> dict[Declaration, Replacements]:
    meanings = ((seen, seen.meaning(min_count)) for seen in frequent)
    return {
        Declaration(
            "key_aliases" if seen.is_key else "aliases", seen.pattern, seen.value, meaning
        ): seen
        for seen, meaning in meanings
        if meaning is not None
    }
