"""One thing that code can do, and the repairs that record several of them."""

from collections.abc import Iterable
from dataclasses import dataclass

from ....schemas.outcome import Reason
from ....schemas.patch import Operation, Repair, Tier


@dataclass(slots=True, eq=False)
class Fix:
    """Its operations are made together or not at all, and only once the fix `after` is made."""

    by: str
    patch: list[Operation]
    after: "Fix | None" = None

    @property
    def paths(self) -> list[str]:
        return [op[key] for op in self.patch for key in ("path", "from") if key in op]

    @property
    def depth(self) -> int:
        return 0 if self.after is None else self.after.depth + 1


class CannotFix(Exception):
    """The user's own function or context is at fault, so the contract fails closed."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def as_repairs(fixes: Iterable[Fix]) -> tuple[Repair, ...]:
    """One repair for each name, and a further one only where a fix must wait for another."""
    patches: dict[tuple[int, str], list[Operation]] = {}
    for fix in fixes:
        patches.setdefault((fix.depth, fix.by), []).extend(fix.patch)
    in_order = sorted(patches, key=lambda key: key[0])
    return tuple(Repair(Tier.DETERMINISTIC, by, patches[depth, by]) for depth, by in in_order)
