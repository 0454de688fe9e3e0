"""Who may change what. Deny by default; a lock beats every allow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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
    overlaps,
    related,
    within,
)
from ...schemas.json.values import MISSING, Json, is_number, same
from ...schemas.patch import Operation, Tier
from ...schemas.references import Collection
from .diff import changes, diff, loses_words, losses


@dataclass(frozen=True, slots=True)
class Authority:
    """All fields are patterns except `failing`, the pointers that the issues name, and `cleared`,
    those of them that only show a fault whose cause is known to be elsewhere.

    `reserved` values belong to code or to a resolver. Unlike a locked one, such a value may arrive
    or leave with the item that holds it. `resolved` are those of them that are identities.
    `too_long` are the pointers of texts that must be shortened. `name` is the policy's key.
    """

    name: str
    allow: Sequence[str] = ()
    locked: Sequence[str] = ()
    reserved: Sequence[str] = ()
    resolved: Sequence[str] = ()
    remove: Sequence[str] = ()
    too_long: Sequence[str] = ()
    failing: Sequence[str] = ()
    cleared: Sequence[str] = ()
    failing_only: bool = False
    max_operations: int | None = None

    def denial(self, path: str) -> Issue | None:
        """Why `path` may not be changed, naming the rule that says so; None if it may."""
        for pattern in self.locked:
            if covers(pattern, path):
                return _locked(path, pattern)
        if covered(self.reserved, path):
            return _reserved(path)
        if not covered(self.allow, path):
            return Issue("not_allowed", path, f"{label(path)} is outside {self.name}.allow")
        if any(within(path, symptom) for symptom in self.cleared):
            return Issue(
                "symptom", path, f"{label(path)} is not the cause; changing it would hide it"
            )
        if self.failing_only and not any(within(path, wrong) for wrong in self.failing):
            return Issue("not_allowed", path, f"{label(path)} is not one of the failing paths")
        return None

    def reaches(self, path: str) -> bool:
        """Whether anything at or below `path` may be changed."""
        if covered((*self.locked, *self.reserved), path):
            return False
        return any(overlaps(pattern, path) for pattern in self.allow)

    def check_patch(self, patch: Sequence[Operation]) -> Iterator[Issue]:
        """What a well-formed patch claims to do and may not."""
        if self.max_operations is not None and len(patch) > self.max_operations:
            message = f"{len(patch)} operations, but {self.name} allows {self.max_operations}"
            yield Issue("too_many_operations", "", message)
            return
        for operation in patch:
            keys = ("path", "from") if operation["op"] in ("move", "copy") else ("path",)
            yield from filter(None, (self.denial(operation[key]) for key in keys))
            if operation["op"] == "remove" and not covered(self.remove, operation["path"]):
                yield self._removal(operation["path"])

    def check_result(self, before: Json, after: Json) -> Iterator[Issue]:
        """What really changed and may not have."""
        for pattern in self.locked:
            old, new = dict(find(before, pattern)), dict(find(after, pattern))
            for path in old | new:
                if not same(old.get(path, MISSING), new.get(path, MISSING)):
                    yield _locked(path, pattern)
        for path in changes(before, after):
            # Reserved values are judged below, on the aligned diff, so that they may shift.
            if (denial := self.denial(path)) and not (
                denial.code == "reserved" and covered(self.allow, path)
            ):
                yield denial
        if self.reserved:
            for operation in diff(before, after):
                if covered(self.reserved, operation["path"]):
                    yield _reserved(operation["path"])
                elif operation["op"] == "replace":
                    yield from map(_reserved, self._renamed(before, operation))
        cut = (p for p in self.too_long if loses_words(get(before, p), get(after, p)))
        for path in (*losses(before, after, self.failing), *cut):
            if not covered(self.remove, path):
                yield self._removal(path)

    def _renamed(self, before: Json, operation: Operation) -> Iterator[str]:
        """The identities that take a name's place as it changes shape, as "a" does in ["b"]."""
        old = leaves(get(before, operation["path"]))
        names = {str(v) for _, v in old if is_number(v) or (isinstance(v, str) and v.strip())}
        for path, value in leaves(operation["value"], operation["path"]) if names else ():
            if isinstance(value, str) and value not in names and covered(self.resolved, path):
                yield path

    def _removal(self, path: str) -> Issue:
        message = (
            f"the content of {label(path)} would be lost, and it is outside {self.name}.remove"
        )
        return Issue("removal", path, message)


def _locked(path: str, pattern: str) -> Issue:
    return Issue("locked", path, f"{label(path)} is locked by {label(pattern)}")


def _reserved(path: str) -> Issue:
    return Issue("reserved", path, f"{label(path)} is set by code or a resolver, never by a model")


def computed(kind: ContractType) -> tuple[str, ...]:
    """The patterns of the values that code works out from other values."""
    windows = kind.policy.time_windows.items()
    dates = (child(pattern, key) for pattern, keys in windows for key in (keys.start, keys.end))
    return (*kind.policy.derived, *dates)


def _cleared(issues: Sequence[Issue]) -> list[str]:
    suspects = dict.fromkeys(path for issue in issues for path in issue.suspects)
    causes = {path for issue in issues for path in issue.causes}
    return [path for path in suspects if not any(related(path, cause) for cause in causes)]


def _is_too_long(kind: ContractType, issue: Issue) -> bool:
    if issue.code not in ("any_of", "one_of"):
        return issue.code == "max_length"
    return any("maxLength" in form for form in kind.outline.at(issue.path).get("anyOf", ()))


def authority_of(kind: ContractType, tier: Tier, issues: Sequence[Issue] = ()) -> Authority:
    """What a tier may do to a contract with these issues."""
    policy, locked = kind.policy, kind.spec.locked
    # A path finder sets `cause` and never `suspects`, so it cannot move what counts as failing.
    failing = tuple(dict.fromkeys(p for issue in issues for p in issue.suspects or (issue.target,)))
    if not policy.enabled:
        return Authority("repair", locked=locked)
    if tier is Tier.DETERMINISTIC:
        rewritten = (*policy.enums, *policy.aliases, *policy.casts, *policy.resolvers)
        rewritten += computed(kind)
        rewritten += tuple(policy.drop)
        restored = (child(Collection.of(items).path, "*") for items in policy.restore)
        allow = (*rewritten, *policy.defaults, *policy.forced, *restored)
        return Authority("repair", allow, locked, remove=rewritten, failing=failing)
    name = "micro_patch" if tier is Tier.MICRO_PATCH else "reconsider"
    declared = getattr(policy, name)
    if declared is None:
        return Authority(name, locked=locked)
    return Authority(
        name,
        declared.allow,
        (*locked, *declared.locked),
        reserved=(*policy.resolvers, *computed(kind)),
        resolved=tuple(policy.resolvers),
        remove=declared.remove,
        too_long=[issue.path for issue in issues if _is_too_long(kind, issue)],
        failing=failing,
        cleared=_cleared(issues),
        failing_only=getattr(declared, "failing_only", False),
        max_operations=getattr(declared, "max_operations", None),
    )
