"""What each author of a change may do to a contract.

Nothing may change unless `allow` covers it, and `locked` wins over `allow`. Losing content, whether
by removing it, blanking it or writing over it, also needs `remove`. These rules are checked twice:
on the paths that a patch names, and on the real difference that it made.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ...schemas import references
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.pointer import (
    child,
    covered,
    covers,
    find,
    get,
    label,
    leaves,
    lineage,
    members,
    overlaps,
    parent,
    related,
    rests,
    split,
)
from ...schemas.json.values import MISSING, Json, dumps, is_number, same
from ...schemas.patch import Operation, Tier
from ...schemas.private.places import Privacy
from .diff import changes, diff, is_lost, successors

_READS = {"copy": "from", "move": "from", "test": "path"}


class Authority(NamedTuple):
    """The permissions of one author, such as tier 2, for one contract.

    A pattern is a JSON Pointer with wildcards, and also covers everything below it.

    - `name`: the policy's key, for messages.
    - `allow`, `locked`, `remove`: the policy's patterns.
    - `reserved`: patterns of values that only code or a resolver may set. Unlike a locked value,
      such a value may be added or removed with the item that holds it.
    - `resolved`: the reserved patterns that belong to a resolver.
    - `failing`: the pointers that the issues name.
    - `cleared`: paths that a rule suspected but the path finder ruled out. They may not change.
    - `unknown`: the pointers of keys that the schema does not allow. Renaming one loses nothing.
    - `moves_levels`: whether an unknown key may also move one level up or down.
    - `failing_only`: whether changes are limited to the failing pointers.
    - `keeps_valid`: whether a change to a value that has no issue is refused (tier 3's default).
    - `private`: the values that this author may neither change nor read.
    """

    name: str
    allow: Sequence[str] = ()
    locked: Sequence[str] = ()
    reserved: Sequence[str] = ()
    resolved: Sequence[str] = ()
    remove: Sequence[str] = ()
    failing: Collection[str] = ()
    cleared: Collection[str] = ()
    unknown: Collection[str] = ()
    moves_levels: bool = True
    failing_only: bool = False
    keeps_valid: bool = False
    max_operations: int | None = None
    private: Privacy | None = None

    def denial(self, path: str) -> Issue | None:
        """Why `path` may not be changed, naming the rule that forbids it. None if it may."""
        for pattern in self.locked:
            if covers(pattern, path):
                return _locked(path, pattern)
        if covered(self.reserved, path):
            return _reserved(path)
        if not covered(self.allow, path):
            return Issue("not_allowed", path, f"{label(path)} is outside {self.name}.allow")
        if self.cleared and any(each in self.cleared for each in lineage(path)):
            message = f"{label(path)} is not the cause; changing it would hide it"
            return Issue("symptom", path, message)
        if self.failing_only and not any(each in self.failing for each in lineage(path)):
            return Issue("not_allowed", path, f"{label(path)} is not one of the failing paths")
        return None

    def reaches(self, path: str) -> bool:
        """Whether anything at or below `path` may be changed."""
        if covered((*self.locked, *self.reserved), path):
            return False
        return any(overlaps(pattern, path) for pattern in self.allow)

    def check_patch(self, patch: Sequence[Operation], before: Json = MISSING) -> Iterator[Issue]:
        """Yield a fault for each path that a well-formed patch names and may not change."""
        most = self.max_operations
        if most is not None and len(patch) > most and (count := self._count(patch, before)) > most:
            message = f"{count} operations, but {self.name} allows {most}"
            yield Issue("too_many_operations", "", message)
            return
        for operation in patch:
            for key in ("path", "from") if operation["op"] in ("move", "copy") else ("path",):
                if denial := self.denial(operation[key]):
                    yield denial
            # An unknown key may be removed here and added under another name. `check_result` makes
            # sure that its value does come back.
            removes = operation["op"] == "remove" and operation["path"] not in self.unknown
            if removes and not covered(self.remove, operation["path"]):
                yield self.removal(operation["path"])

    def _count(self, patch: Sequence[Operation], before: Json) -> int:
        """Count the operations. The same repair repeated at several paths counts only once."""
        distinct: set[object] = set()
        holders = {parent(each["path"]) for each in patch if each["op"] == "move"}
        for number, operation in enumerate(patch):
            op = operation["op"]
            path = operation["from" if op == "move" else "path"]
            if op in ("move", "remove") and path in self.unknown:
                distinct.add((op, split(path)[-1], split(operation["path"])[-1:]))
            elif op == "add" and path in holders and operation["value"] == {}:
                continue  # this only creates the object that a key moves into
            elif op == "replace" and path in self.failing:
                old = get(before, path)
                has_content = old and isinstance(old, str | list | dict)
                distinct.add(dumps([old, operation["value"]]) if has_content else number)
            else:
                distinct.add(number)
        return len(distinct)

    def check_reads(self, before: Json, patch: Sequence[Operation]) -> Iterator[Issue]:
        """Yield a fault for each operation that copies, moves or tests a private value."""
        if self.private and (read := [op[_READS[op["op"]]] for op in patch if op["op"] in _READS]):
            found = self.private.locate(before)
            # With a private pattern such as `/**/ssn`, any path could contain a private value, so
            # every rename would be refused. An unknown key that is only moved is therefore refused
            # only if it is private itself or really contains a private value. `check_result` also
            # catches any private value that moves.
            probed = {op[_READS[op["op"]]] for op in patch if op["op"] in ("copy", "test")}
            for path in read:
                only_moves = path in self.unknown and path not in probed
                declared = self.private.covers if only_moves else self.private.reaches
                if declared(path) or any(related(path, each) for each in found):
                    yield _private(path)

    def check_result(self, before: Json, after: Json) -> Iterator[Issue]:
        """Yield a fault for each real difference that is not allowed."""
        changed = changes(before, after)
        if self.private:
            for path in (*self.private.locate(before), *self.private.locate(after)):
                if not same(get(before, path), get(after, path)):
                    yield _private(path)
        for pattern in self.locked:
            for path, old, new in changed:
                yield from (
                    _locked(each, pattern) for each in _locked_changes(pattern, path, old, new)
                )
        for path, _, _ in changed:
            # Reserved values are checked below with `diff`, which lets list items shift position.
            if (denial := self.denial(path)) and not (
                denial.code == "reserved" and covered(self.allow, path)
            ):
                yield denial
        for operation in diff(before, after) if self.reserved else ():
            if covered(self.reserved, operation["path"]):
                yield _reserved(operation["path"])
            elif operation["op"] == "replace":
                yield from map(_reserved, self._new_identities(before, operation))
        only = changed[0][0] if len(changed) == 1 else None
        if only is not None and only in self.failing and covered(self.remove, only):
            return  # only one value changed, and it was invalid and may be removed
        arrived = [(path, new) for path, old, new in changed if old is MISSING]
        if self.moves_levels:
            arrived += [(child(at, k), v) for at, new in arrived for k, v in members(new)]
        else:
            holders = set(map(parent, self.unknown))
            arrived = [(at, new) for at, new in arrived if parent(at) in holders]
        for path, old, new in successors(before, after, self.failing, self.remove):
            if is_lost(old, new) and not (
                path in self.unknown and _claim_arrival(arrived, path, old)
            ):
                yield self.removal(path)

    def _new_identities(self, before: Json, operation: Operation) -> Iterator[str]:
        """Yield each path where a `replace` brings in a name that only a resolver may set.

        Replacing "a" by ["a"] only changes the shape. Replacing "a" by ["b"] brings in "b".
        """
        old = leaves(get(before, operation["path"]))
        names = {str(v) for _, v in old if is_number(v) or (isinstance(v, str) and v.strip())}
        for path, value in leaves(operation["value"], operation["path"]) if names else ():
            if isinstance(value, str) and value not in names and covered(self.resolved, path):
                yield path

    def removal(self, path: str) -> Issue:
        message = (
            f"the content of {label(path)} would be lost, and it is outside {self.name}.remove"
        )
        return Issue("removal", path, message)


def _claim_arrival(arrived: list[tuple[str, Json]], path: str, value: Json) -> bool:
    """Whether a removed unknown key's value reappears in `arrived`. If so, delete that entry.

    The value may be under any new key in the same object, or under the same key one level up or
    down. On the way up, a list does not count as a level.
    """
    here = parent(path)
    for index, (at, new) in enumerate(arrived):
        near = parent(parent(at)) == here or parent(at) in lineage(here)[1:3]
        if (parent(at) == here or (near and split(at)[-1:] == split(path)[-1:])) and same(
            value, new
        ):
            del arrived[index]
            return True
    return False


def _locked_changes(pattern: str, path: str, old: Json, new: Json) -> Iterator[str]:
    """The pointers at or below a changed `path` that match `pattern` and differ in value."""
    if not overlaps(pattern, path):
        return
    for below in [""] if covers(pattern, path) else rests(pattern, path):
        olds, news = dict(find(old, below)), dict(find(new, below))
        for inner in olds | news:
            if not same(olds.get(inner, MISSING), news.get(inner, MISSING)):
                yield path + inner


def _locked(path: str, pattern: str) -> Issue:
    return Issue("locked", path, f"{label(path)} is locked by {label(pattern)}")


def _private(path: str) -> Issue:
    return Issue("private", path, f"{label(path)} is private: no model may read or change it")


def _reserved(path: str) -> Issue:
    return Issue("reserved", path, f"{label(path)} is set by code or a resolver, never by a model")


# Building the Authority of a tier or a person


def authority_of(
    contract_type: ContractType, tier: Tier, issues: Sequence[Issue] = ()
) -> Authority:
    policy, locked = contract_type.policy, contract_type.spec.locked
    # Suspects come from rules and never from a path finder, so it cannot widen what is failing.
    failing = {path: None for issue in issues for path in issue.suspects or (issue.target,)}
    if not policy.enabled:
        return Authority("repair", locked=locked)
    if tier is Tier.DETERMINISTIC:
        rewritten = [*policy.enums, *policy.aliases, *policy.casts, *policy.resolvers]
        rewritten += [*contract_type.computed, *policy.drop, *policy.lossless, *policy.convert]
        added = [*policy.defaults, *policy.forced]
        for at, pairs in policy.key_aliases.items():
            rewritten += (child(at, alias) for alias in pairs)
            added += (child(at, key) for key in pairs.values())
        for items in policy.restore:
            added.append(child(references.Collection.of(items).path, "*"))
        return Authority("repair", rewritten + added, locked, remove=rewritten, failing=failing)
    name = "micro_patch" if tier is Tier.MICRO_PATCH else "reconsider"
    declared = getattr(policy, name)
    if declared is None:
        return Authority(name, locked=locked)
    # Tier 3 needs `remove` to rename a key, unless that key is a name under `choices`.
    movable = ("",) if tier is Tier.MICRO_PATCH else contract_type.spec.choices
    failing_only = getattr(declared, "failing_only", False)
    return Authority(
        name,
        declared.allow,
        (*locked, *declared.locked),
        reserved=(*policy.resolvers, *contract_type.computed),
        resolved=tuple(policy.resolvers),
        remove=declared.remove,
        failing=failing,
        cleared=_symptom_paths(issues),
        unknown={i.path for i in issues if i.unknown_key and covered(movable, i.path)},
        moves_levels=tier is Tier.MICRO_PATCH,
        failing_only=bool(failing_only),
        keeps_valid=failing_only is None,
        max_operations=getattr(declared, "max_operations", None),
        private=contract_type.privacy,
    )


def authority_of_person(contract_type: ContractType, asked: Sequence[str]) -> Authority:
    """The authority of a person who answers for the `asked` paths.

    A person may set reserved and private values, but the type's `locked` and `remove` still hold.
    """
    tiers = (Tier.MICRO_PATCH, Tier.RECONSIDERATION)
    return Authority(
        "repair",
        allow=("",),
        locked=contract_type.spec.locked,
        remove=[pattern for tier in tiers for pattern in authority_of(contract_type, tier).remove],
        failing=asked,
        failing_only=True,
    )


def _symptom_paths(issues: Sequence[Issue]) -> list[str]:
    """The paths that a rule suspected, but that turned out not to cause any issue."""
    suspects = dict.fromkeys(path for issue in issues for path in issue.suspects)
    causes = {path for issue in issues for path in issue.causes}
    return [path for path in suspects if not any(related(path, cause) for cause in causes)]
